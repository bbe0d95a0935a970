"""Sizing a grid of work-groups."""

CPU_LANES = 16  # floats in a vector of the CPU schedules
GPU_LANES = 4  # floats in a GPU's widest load
WARP = 32  # work-items that a GPU runs in step


def ceil_div(count: int, size: int) -> int:
    """How many pieces of `size` it takes to cover `count`."""
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    """The smallest multiple of `size` that is at least `count`."""
    return ceil_div(count, size) * size
