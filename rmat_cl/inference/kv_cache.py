"""The KV cache, and attention of one new token over it. It has no gradient."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..launch.cached_attention import MAX_CACHED_HEAD, SOFTMAX_FLOATS, attend_to_cache
from ..ops.copying import empty
from ..ops.linear import dense_rows
from ..ops.registry import op
from ..tensor import DeviceSpec, Tensor


class Cache(NamedTuple):
    """A KV cache: the history once per series, and each sampled path's own tokens.

    Args:
        past_keys: [series, past, heads, dim].
        past_values: Of the same shape and strides.
        own_keys: [series, paths, slots, heads, dim].
        own_values: Of the same shape and strides.
    """

    past_keys: Tensor
    past_values: Tensor
    own_keys: Tensor
    own_values: Tensor

    @classmethod
    def empty(
        cls,
        series: int,
        past: int,
        paths: int,
        slots: int,
        heads: int,
        dim: int,
        device: DeviceSpec = None,
    ) -> Cache:
        """Room for `past` tokens of history per series, and for `slots` tokens per path."""
        # A head's tokens lie together, to stream well.
        past_keys = empty(series, heads, past, dim, device=device).transpose(1, 2)
        past_values = empty(series, heads, past, dim, device=device).transpose(1, 2)
        own = empty(2, series, paths, heads, slots, dim, device=device).transpose(3, 4)
        return cls(past_keys, past_values, *own)

    def fill(self, keys: Tensor, values: Tensor) -> None:
        """Store the history's keys and values, each [series, past, heads, dim]."""
        self.past_keys.copy_(keys.detach())
        self.past_values.copy_(values.detach())


class SplitAttention(NamedTuple):
    """Attention's result, in parts that each cover some of the keys.

    `nn.project_onto` merges them in its own launch.

    Args:
        parts: [rows, splits, heads, dim + 4]: weighted values, then their row maximum and row sum.
        shape: Of the result.
    """

    parts: Tensor
    shape: tuple[int, ...]

    def reshape(self, shape: tuple[int, ...]) -> SplitAttention:
        """The same numbers in another shape."""
        return self._replace(shape=tuple(shape))

    def flatten(self, start: int) -> SplitAttention:
        """With the axes from `start` on as one."""
        return self.reshape((*self.shape[:start], math.prod(self.shape[start:])))

    def merged(self) -> Tensor:
        """The result itself."""
        dim = self.parts.shape[-1] - SOFTMAX_FLOATS
        mixed, row_max, row_sum, _ = self.parts.split([dim, 1, 1, SOFTMAX_FLOATS - 2], -1)
        shares = row_max.softmax(1)
        return ((shares * mixed).sum(1) / (shares * row_sum).sum(1)).reshape(self.shape)


def _check(q: Tensor, cache: Cache, new: tuple[Tensor, ...]) -> None:
    series, paths, heads, dim = q.shape
    past = series, cache.past_keys.shape[1], heads, dim
    own = series, paths, cache.own_keys.shape[2], heads, dim
    expected = [past, past, own, own, *[q.shape] * len(new)]
    tensors = *cache, *new
    found = [x.shape for x in tensors]
    if found != expected:
        raise ValueError(
            f"queries of shape {q.shape} expect keys and values of shapes {expected}, got {found}"
        )
    for keys, values in zip(tensors[::2], tensors[1::2], strict=True):
        is_dense = keys.strides[-1] == 1 or not keys.numel()
        if dim > MAX_CACHED_HEAD or keys.strides != values.strides or not is_dense:
            raise ValueError(
                "expected keys and values in one layout, "
                f"with dense heads of at most {MAX_CACHED_HEAD}"
            )


@op()
def cached_attention(
    q: Tensor, cache: Cache, step: Tensor | None = None, new: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """softmax(q·kᵀ / sqrt(dim))·v over the history and a path's own tokens.

    Args:
        q: One query per path, [series, paths, heads, dim]. The result has this shape.
        cache: The keys and values.
        step: An int32 on the device: how many of a path's slots are filled. By default all are.
        new: One more key and value, shaped like q. They are attended to, and stored in the next
            slot.
    """
    return _attend(q, cache, step, new or (), may_split=False)


@op()
def split_attention(
    q: Tensor, cache: Cache, step: Tensor | None = None, new: tuple[Tensor, Tensor] | None = None
) -> Tensor | SplitAttention:
    """As `cached_attention`, but where few queries would leave a GPU idle, it shares out the keys.

    Give the result to `nn.project_onto`, or return it from the `attend` of `decoding`.
    """
    out = _attend(q, cache, step, new or (), may_split=True)
    return out if out.ndim == q.ndim else SplitAttention(out.flatten(0, 1), q.shape)


def _attend(
    q: Tensor, cache: Cache, step: Tensor | None, new: tuple[Tensor, ...], may_split: bool
) -> Tensor:
    _check(q, cache, new)
    series, paths, heads, dim = q.shape
    q, *rows = (x.detach().reshape(series * paths, heads * dim) for x in (q, *new))
    return attend_to_cache(dense_rows(q), cache, rows, step, may_split)
