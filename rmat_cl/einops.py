"""Lets einops take our tensors. `Rearrange` and `Reduce` stand for `einops.layers.torch`'s."""

from collections.abc import Sequence
from typing import Any

from einops._backends import AbstractBackend
from einops.layers import RearrangeMixin, ReduceMixin

from . import functions
from .nn.module import Module
from .tensor import Tensor

__all__ = ["Rearrange", "Reduce"]


class _Backend(AbstractBackend):
    """einops finds it among the subclasses."""

    framework_name = "rmat_cl"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: Tensor) -> bool:
        return x.dtype.kind in "fc"

    def to_numpy(self, x: Tensor) -> Any:
        return x.numpy()

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return x.permute(axes)

    def reduce(self, x: Tensor, operation: str, axes: Sequence[int]) -> Any:
        if operation != "prod":
            return getattr(x, {"min": "amin", "max": "amax"}.get(operation, operation))(axes)
        for axis in sorted(axes, reverse=True):
            x = x.prod(axis)
        return x

    def add_axes(self, x: Tensor, n_axes: int, pos2len: dict[int, int]) -> Tensor:
        for axis in sorted(pos2len):
            x = x.unsqueeze(axis)
        return x.expand([pos2len.get(axis, -1) for axis in range(n_axes)])

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return x.unsqueeze(new_position)

    def stack_on_zeroth_dimension(self, tensors: list[Tensor]) -> Tensor:
        return functions.stack(tensors)

    def concat(self, tensors: list[Tensor], axis: int) -> Tensor:
        return functions.cat(tensors, axis)

    def einsum(self, pattern: str, *x: Tensor) -> Tensor:
        return functions.einsum(pattern, *x)


class Rearrange(RearrangeMixin, Module):
    """`einops.rearrange` as a layer, with its pattern and its axes' lengths."""

    def forward(self, input: Tensor) -> Any:
        return self._apply_recipe(input)  # type: ignore[no-untyped-call]


class Reduce(ReduceMixin, Module):
    """`einops.reduce` as a layer, with its pattern, its reduction and its axes' lengths."""

    def forward(self, input: Tensor) -> Any:
        return self._apply_recipe(input)  # type: ignore[no-untyped-call]
