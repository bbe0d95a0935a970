"""Launching reads and writes at given indices. A bad index is raised at the next read."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal

from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import C_NAMES, Shape, Tensor, allocate, int32, int64
from .copies import copy_into, dense, fill, zeros
from .grid import CPU_LANES, GPU_LANES, ceil_div, round_up
from .tuning import tuning

Scatter = Literal[
    "scatter", "scatter_add", "scatter_distinct"
]  # the last: no index twice in a line


def _launch_gather(name: str, table: Tensor, picked: Tensor, ids: Tensor, dim: int) -> None:
    """A piece of work is one element, or a whole line where indices may meet."""
    device = table.device
    tuned = tuning(device).indexing
    count = ids.shape[dim]
    indices_per_piece = 1 if name in ("gather", "scatter_distinct") else max(count, 1)
    pieces = ids.numel() // indices_per_piece
    per_group = tuned.gather_group
    if device.is_cpu:
        per_group = max(1, tuned.gather_elements // indices_per_piece)
    run = kernel(
        "generic/gather.cl",
        name,
        device=device,
        group=tuned.gather_group,
        element=C_NAMES[(picked if name == "gather" else table).dtype],
        index=C_NAMES[ids.dtype],
    )
    run(
        ceil_div(pieces, per_group),
        table=table,
        picked=picked,
        ids=dense(ids),
        pieces=pieces,
        per_group=per_group,
        count=count,
        size=table.shape[dim],
        inner=math.prod(ids.shape[dim + 1 :]),
    )


def gather(table: Tensor, dim: int, ids: Tensor) -> Tensor:
    """An element of `table` for each of `ids`. Their shapes differ only on `dim`."""
    picked = allocate(ids.shape, table.device, table.dtype)
    _launch_gather("gather", dense(table), picked, ids, dim)
    return picked


def scatter(how: Scatter, table: Tensor, dim: int, ids: Tensor, source: Tensor) -> Tensor:
    """The reverse of `gather`: write or add `source` to the dense `table`, in place."""
    _launch_gather(how, table, dense(source), ids, dim)
    return table


def _lookup_kernel(name: str, table: Tensor, ids: Tensor, lanes: int) -> Kernel:
    return kernel(
        "generic/lookup.cl",
        name,
        device=table.device,
        group=tuning(table.device).indexing.lookup_group,
        lanes=lanes,
        element=C_NAMES[table.dtype],
        index=C_NAMES[ids.dtype],
    )


def look_up(table: Tensor, ids: Tensor, shape: Shape, from_end: bool) -> Tensor:
    """table[:, ids, :], as a new tensor of this shape.

    Args:
        table: [outer, size, inner].
        ids: Dense integers.
        shape: Any shape of outer · ids.numel() · inner elements.
        from_end: Whether negative indices are valid, and count from the end.
    """
    device = table.device
    tuned = tuning(device).indexing
    _, size, inner = table.shape
    if inner > 1 and table.strides[2] != 1:
        table = dense(table)
    if device.is_cpu:
        lanes = CPU_LANES if inner > 1 else 1
        per_group = max(1, tuned.lookup_elements // max(inner, 1)) * inner
    else:
        lanes = GPU_LANES if inner % GPU_LANES == 0 else 1
        per_group = tuned.lookup_group * lanes
    out = allocate(shape, device, table.dtype)
    total = out.numel()
    run = _lookup_kernel("look_up", table, ids, lanes)
    run(
        ceil_div(total, max(per_group, 1)),
        out=out,
        table=table,
        ids=ids,
        total=total,
        per_group=per_group,
        count=ids.numel(),
        size=size,
        lowest=-size if from_end else 0,
        inner=inner,
        outer_stride=table.strides[0],
        row_stride=table.strides[1],
    )
    return out


def look_up_backward(
    g: Tensor, ids: Tensor, shape: Shape, dim: int, onto: Tensor | None = None
) -> Tensor:
    """[parts, *shape] terms that sum to the gradient of a table that was read along `dim`.

    No atomics: each work-item owns some entries of one part, and scans a share of the indices.
    The first part starts from `onto`, if that is given.
    """
    device = g.device
    tuned = tuning(device).indexing
    outer = math.prod(shape[:dim])
    size = shape[dim]
    inner = math.prod(shape[dim + 1 :])
    count = ids.numel()
    columns = outer if device.is_cpu else ceil_div(outer * inner, tuned.lookup_group)
    groups_per_column = tuned.backward_groups // max(columns, 1)
    affordable = tuned.max_part_elements // max(math.prod(shape), 1)
    parts = min(groups_per_column, count // tuned.min_part_indices, tuned.max_parts, affordable)
    parts = max(parts, 1)
    owners = min(size, max(1, groups_per_column // parts))
    sums = allocate((parts, *shape), device)
    if onto is None or parts > 1:
        fill(sums, 0)
    if onto is not None:
        copy_into(sums.restride(shape, sums.strides[1:]), onto)
    lanes = CPU_LANES if device.is_cpu and inner > 1 else 1
    run = _lookup_kernel("look_up_backward", sums, ids, lanes)
    grid = columns, owners, parts
    run(grid, sums=sums, g=dense(g), ids=ids, outer=outer, count=count, size=size, inner=inner)
    return sums


def _put_kernel(name: str, device: Device, **types: str) -> Kernel:
    group = tuning(device).indexing.lookup_group
    return kernel("generic/put.cl", name, device=device, group=group, **types)


def put(table: Tensor, dim: int, ids: Tensor, values: Tensor | None, distinct: bool) -> Tensor:
    """The reverse of `look_up` along `dim` of the dense `table`, in place.

    Args:
        table: What is written to.
        dim: The axis along which `ids` count; negative ones from the end.
        ids: Integers. Of equal ones, the last wins.
        values: What is written, in the shape that a look-up would have; None for zeros.
        distinct: No index comes twice. That spares a GPU a launch.
    """
    device = table.device
    tuned = tuning(device).indexing
    ids = dense(ids)
    outer = math.prod(table.shape[:dim])
    inner = math.prod(table.shape[dim + 1 :])
    count = ids.numel()
    shared = {"ids": ids, "count": count, "size": table.shape[dim]}
    last = None
    if not (distinct or device.is_cpu):
        last = zeros(table.shape[dim : dim + 1], device, int32)
        find = _put_kernel("last_uses", device, index=C_NAMES[ids.dtype])
        find(ceil_div(count, tuned.lookup_group), last=last, **shared)
    per_group = ceil_div(tuned.lookup_elements, max(count * inner, 1))
    total = outer * count * inner
    run = _put_kernel("put", device, index=C_NAMES[ids.dtype], element=C_NAMES[table.dtype])
    run(
        ceil_div(outer, per_group) if device.is_cpu else ceil_div(total, tuned.lookup_group),
        table=table,
        values=None if values is None else dense(values),
        last=last,
        outer=outer,
        per_group=per_group,
        inner=inner,
        **shared,
    )
    return table


def _count_true(mask: Tensor, runs: str | None) -> tuple[int, Callable[..., None]]:
    """The count, which is read back, and the launch that lists them but for its outputs."""
    device = mask.device
    tuned = tuning(device).indexing
    total = mask.numel()
    span = round_up(ceil_div(total, tuned.max_mask_groups) or 1, tuned.mask_elements)
    groups = ceil_div(total, span)
    counts = allocate((groups,), device, int32)
    shared = {"counts": counts, "mask": dense(mask), "total": total, "span": span}
    template = functools.partial(
        kernel, "generic/compact.cl", device=device, group=tuned.lookup_group, runs=runs
    )
    template("count_true")(groups, **shared)
    list_true = functools.partial(template("list_true", rank=mask.ndim), groups, **shared)
    return int(counts.numpy().sum()), list_true


def true_positions(mask: Tensor) -> Tensor:
    """[count, axes]: where a bool tensor is true, in order. It waits for the device."""
    count, list_true = _count_true(mask, None)
    positions = allocate((count, mask.ndim), mask.device, int64)
    sizes = {f"size{axis}": mask.shape[axis] for axis in range(1, mask.ndim)}
    list_true(positions=positions, **sizes)
    return positions


def runs_of(x: Tensor, with_starts: bool) -> tuple[Tensor, Tensor | None]:
    """The value of each run of equals in a vector, and where it starts. It waits for the device."""
    count, list_true = _count_true(x, C_NAMES[x.dtype])
    values = allocate((count,), x.device, x.dtype)
    starts = allocate((count,), x.device, int64) if with_starts else None
    list_true(values=values, positions=starts)
    return values, starts


def search(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    """How many elements of its sorted row lie below each value, or if `right` not above it."""
    device = values.device
    tuned = tuning(device).indexing
    found = allocate(values.shape, device, int64)
    total = values.numel()
    per_item = tuned.lookup_elements if device.is_cpu else 1
    group = tuned.lookup_group
    element = C_NAMES[values.dtype]
    run = kernel("generic/search.cl", "searchsorted", device=device, group=group, element=element)
    run(
        ceil_div(total, per_item * group),
        found=found,
        sorted=dense(rows),
        values=dense(values),
        total=total,
        run=per_item,
        count=total if rows.ndim == 1 else values.shape[-1],
        length=rows.shape[-1],
        right=right,
    )
    return found
