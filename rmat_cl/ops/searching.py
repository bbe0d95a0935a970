"""Finding values among sorted ones, and the distinct values of a tensor."""

from __future__ import annotations

from typing import Any

from ..launch.elementwise import Operand
from ..launch.indexing import put, runs_of, search
from ..launch.sort import radix_sort, suits_radix_sort
from ..tensor import Tensor, boolean, int32
from .copying import arange, cat, empty_like, full
from .elementwise import common_dtype
from .extremes import Extremes
from .registry import export, op


@op(name="searchsorted")
def _search(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    return search(rows, values, right)


@export("rc")
def searchsorted(
    sorted_sequence: Tensor,
    x: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
) -> Tensor:
    """Where each value would go, to keep its row sorted.

    Args:
        sorted_sequence: Ascending along the last axis: one row for all values, or one for each row.
        x: The values.
        out_int32: Give int32, not int64.
        right: A value goes after its equals, not before them.
        side: "left" or "right", in place of `right`.
    """
    rows = sorted_sequence
    dtype = common_dtype([rows, x])
    values = x.to(dtype) if isinstance(x, Tensor) else full((), x, dtype, device=rows.device)
    if rows.ndim == 0 or (rows.ndim > 1 and rows.shape[:-1] != values.shape[:-1]):
        raise ValueError(
            f"expected one sorted row, or one for each of {values.shape}, got {rows.shape}"
        )
    if side not in (None, "right") and (side != "left" or right):
        raise ValueError(f"expected the side 'left' or 'right', got {side!r} with right={right}")
    found = _search(rows.to(dtype), values, right or side == "right")
    return found.to(int32) if out_int32 else found


@export("rc")
def bucketize(
    x: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The bucket of each value, between ascending `boundaries`. See `searchsorted`."""
    return searchsorted(boundaries, x, out_int32=out_int32, right=right)


@op(name="unique")
def _unique(x: Tensor, with_inverse: bool, with_counts: bool) -> tuple[Tensor, ...]:
    flat = x.flatten()
    if suits_radix_sort(flat, len(flat)) and not with_inverse:
        (ordered,) = radix_sort(flat, descending=False, with_order=False)
    else:
        ordered, order = flat.sort()
    values, starts = runs_of(ordered, with_counts)
    results = [values]
    if with_inverse:
        first = ordered.new_zeros(ordered[:1].shape, dtype=boolean)
        ranks = cat([first, ordered[1:] != ordered[:-1]]).cumsum(0)
        results.append(put(empty_like(order), 0, order, ranks, distinct=True).reshape(x.shape))
    if starts is not None:
        results.append(starts.diff(append=starts.new_full((1,), x.numel())))
    return tuple(results)


@export("rc", "Tensor")
def unique(
    x: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """The distinct elements, in ascending order. How many these are is read back.

    Args:
        x: Any tensor.
        sorted: They always are.
        return_inverse: Also give, for each element of `x`, its position among them.
        return_counts: Also give how often each occurs.
    """
    results = _unique(x.detach(), return_inverse, return_counts)
    return results if len(results) > 1 else results[0]


@export("rc", "Tensor")
def mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> Extremes:
    """The smallest of the commonest values along `dim`, and where it last is: (values, indices)."""
    values, order = x.detach().movedim(dim, -1).sort(-1)
    places = arange(values.shape[-1], device=x.device)
    run_starts = places * (values != values.roll(1, -1))
    longest = (places - run_starts.cummax(-1).values).argmax(-1, keepdim=True)
    indices = order.gather(-1, longest).movedim(-1, dim)
    found = x.gather(dim, indices), indices
    return Extremes(*(part if keepdim else part.squeeze(dim) for part in found))
