"""The fewest axes along which strided tensors can be walked together."""

from ..tensor import Shape

Axes = list[tuple[int, Shape]]  # each axis's size, and the tensors' strides along it


def merge_axes(shape: Shape, all_strides: list[Shape]) -> Axes:
    """Join the neighbouring axes that every operand walks as one.

    Returns each remaining axis's size, and the operands' strides along it.
    """
    axes: Axes = []
    for size, strides in zip(shape, zip(*all_strides, strict=True), strict=True):
        if size == 1:
            continue
        if axes and axes[-1][1] == tuple(size * stride for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return axes
