"""Refusing at once the work that cannot fit, instead of filling memory first."""

import rmat_cl as rc


def check_memory(least_bytes: int, work: str, remedy: str, device: rc.Device | None = None) -> None:
    """Refuse work that needs more memory than the device has.

    Args:
        least_bytes: A lower bound of what it needs, so that nothing that would fit is refused.
        work: What it is, as in "a batch of 8,192".
        remedy: What the user can do, as in "use a smaller batch".
        device: By default, the current one.
    """
    device = device or rc.current_device()
    if least_bytes > device.memory:
        raise ValueError(
            f"{work} needs at least {least_bytes / 2**30:,.1f} GB of memory, and {device.name} "
            f"has {device.memory / 2**30:,.1f} GB; {remedy}"
        )
