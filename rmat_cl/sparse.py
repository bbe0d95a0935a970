"""Sparse tensors in coordinate form, as far as models use them to build or apply a matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

from .conversions import Size, as_shape
from .ops.copying import arange, stack
from .tensor import DeviceSpec, DType, Tensor, as_tensor, dense_strides, int64

__all__ = ["FloatTensor", "SparseTensor", "mm"]


class SparseTensor:
    """Values at given positions, and zeros elsewhere. Values at one position add up.

    Ops do not take it: use `to_dense` or `rc.sparse.mm`. Gradients reach the values.

    Args:
        indices: [axes, count]. One out of range raises at the next read after its use.
        values: [count].
        size: The shape; by default the smallest that fits, for which the indices are read back.
        dtype: That of the values.
        device: By default that of the values.
    """

    def __init__(
        self,
        indices: Any,
        values: Any,
        size: Sequence[int] | None = None,
        *,
        dtype: DType | None = None,
        device: DeviceSpec = None,
    ) -> None:
        self._terms = as_tensor(values, dtype, device)
        self._positions = as_tensor(indices, int64, self._terms.device)
        self.shape = as_shape((self._positions.amax(-1) + 1).tolist() if size is None else size)
        if self._terms.ndim != 1 or self._positions.shape != (len(self.shape), len(self._terms)):
            raise ValueError(
                f"expected indices of shape [{len(self.shape)}, count] and values of [count], "
                f"got {self._positions.shape} and {self._terms.shape}"
            )

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a sparse tensor has no {name}; use its to_dense() or rc.sparse.mm")

    def size(self, dim: int | None = None) -> Any:
        """The size of the axis `dim`, or by default the shape."""
        return Size(self.shape) if dim is None else self.shape[dim]

    def indices(self) -> Tensor:
        return self._positions

    def values(self) -> Tensor:
        return self._terms

    _indices = indices
    _values = values

    def _flat_positions(self) -> Tensor:
        flat = self._positions.new_zeros(self._terms.shape)
        for size, along in zip(self.shape, self._positions, strict=True):
            flat = flat * size + arange(size, device=flat.device).index_select(0, along)  # checked
        return flat

    def coalesce(self) -> SparseTensor:
        """The same with each position once, in order. How many these are is read back."""
        flat, places = self._flat_positions().unique(return_inverse=True)
        steps = zip(self.shape, dense_strides(self.shape), strict=True)
        indices = stack([flat // stride % size for size, stride in steps])
        values = self._terms.new_zeros(flat.shape).index_add(0, places, self._terms)
        return SparseTensor(indices, values, self.shape)

    def to_dense(self) -> Tensor:
        zeros = self._terms.new_zeros(math.prod(self.shape))
        return zeros.index_add(0, self._flat_positions(), self._terms).reshape(self.shape)


FloatTensor = SparseTensor  # PyTorch's older way to make one


def mm(sparse: SparseTensor, dense: Tensor) -> Tensor:
    """The product of a sparse matrix and a dense one."""
    if not isinstance(sparse, SparseTensor):
        raise TypeError(f"expected a sparse tensor first, got {type(sparse).__name__}; use rc.mm")
    if len(sparse.shape) != 2 or dense.ndim != 2 or sparse.shape[1] != dense.shape[0]:
        raise ValueError(
            f"matrices of shapes {sparse.shape} and {dense.shape} cannot be multiplied"
        )
    rows, columns = sparse.indices()
    terms = sparse.values().unsqueeze(1) * dense.index_select(0, columns)
    return dense.new_zeros(sparse.shape[0], dense.shape[1]).index_add(0, rows, terms)
