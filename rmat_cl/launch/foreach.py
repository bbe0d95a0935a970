"""One launch over many tensors. A table gives each work-group its chunk (include/foreach.cl)."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..runtime.recording import state
from ..tensor import Tensor, allocate, constant, float32
from .copies import copy_into, dense
from .grid import ceil_div
from .tuning import tuning


class Job(NamedTuple):
    """Dense float32 tensors, walked side by side as far as the first goes, and some integers."""

    tensors: Sequence[Tensor]
    details: Sequence[int] = ()
    chunk: int = 0  # elements per work-group, if the kernel takes that from the details


class Sum(NamedTuple):
    """target = parts.sum(0), or with `add`, target += that. The target and each part are dense."""

    target: Tensor
    parts: Tensor
    add: bool


@functools.lru_cache(maxsize=256)
def _table(device: Device, rows: tuple[int, ...], jobs: int, groups: int) -> Tensor:
    matrix = np.array(rows, np.int32).reshape(jobs, -1)
    places = groups + matrix.shape[1] * np.arange(jobs, dtype=np.int32)
    owners = places.repeat(np.diff(matrix[:, 0], append=groups))
    return constant(np.concatenate([owners, matrix.ravel()]), device)


def _batches(jobs: Sequence[Job]) -> Iterator[tuple[list[Job], dict[int, Tensor]]]:
    """As many jobs at a time as one launch can reach, with a tensor in each of their buffers."""
    device = jobs[0].tensors[0].device
    max_buffers = tuning(device).foreach.slots[-1]
    batch: list[Job] = []
    buffers: dict[int, Tensor] = {}
    for job in jobs:
        if len(buffers) + len(job.tensors) > max_buffers:
            yield batch, buffers
            batch = []
            buffers = {}
        batch.append(job)
        for x in job.tensors:
            if x.storage.device is not device or x.dtype is not float32:
                raise ValueError(
                    f"expected float32 tensors on {device}, got {x.dtype} on {x.device}"
                )
            buffers[id(x.storage.buffer)] = x
    yield batch, buffers


def _note_writes(batch: list[Job], written: int) -> None:
    """The kernel's arguments are whole buffers, so the launch itself cannot tell what it writes."""
    changed = [x.storage for job in batch for x in job.tensors[:written]]
    for storage in changed:
        storage.version += 1
    if state.recording:
        state.recording.touch([x.storage for job in batch for x in job.tensors], changed)


def launch(
    template: str,
    name: str,
    jobs: Sequence[Job],
    *,
    written: int,
    values: Mapping[str, Hashable] | None = None,
    **arguments: Any,
) -> None:
    """Run a kernel that is written with include/foreach.cl.

    Args:
        template: The kernel's file.
        name: The kernel's name.
        jobs: The work, all on one device.
        written: The kernel may write to this many tensors of each job, from the first.
        values: What the template needs, besides its schedule.
        arguments: The kernel's own arguments.
    """
    if not jobs:
        return
    device = jobs[0].tensors[0].device
    tuned = tuning(device).foreach
    groups_before = 0
    for batch, buffers in _batches(jobs):
        numbers = {key: number for number, key in enumerate(buffers)}
        rows: list[int] = []
        groups = 0
        for tensors, details, chunk in batch:
            size = tensors[0].numel()
            rows += (groups, size, *details)
            for x in tensors:
                rows += (numbers[id(x.storage.buffer)], x.offset)
            groups += ceil_div(size, chunk or tuned.chunk)
        _note_writes(batch, written)
        slots = next(slots for slots in tuned.slots if slots >= len(buffers))
        starts: list[Tensor | None] = [x.restride((), (), -x.offset) for x in buffers.values()]
        starts += [None] * (slots - len(buffers))
        options: dict[str, Any] = {"slots": slots, "chunk": tuned.chunk, **(values or {})}
        run = kernel(template, name, device=device, group=tuned.group, **options)
        table = _table(device, tuple(rows), len(batch), groups)
        run(groups, *starts, table=table, groups_before=groups_before, **arguments)
        groups_before += groups


def can_defer_sum(parts: Tensor) -> bool:
    """Whether this sum over the first axis is small enough to wait for `sum_parts`."""
    tuned = tuning(parts.storage.device).foreach
    small = parts.numel() <= tuned.max_deferred_elements
    return small and parts.shape[0] <= tuned.max_deferred_parts


def sum_parts(sums: Sequence[Sum]) -> None:
    """Do all these sums, usually in one launch for each device.

    A GPU's work-items share the parts of each element, as many as that takes. Large sums of few
    parts are worth a launch in which they do not.
    """
    for device in {one.target.device for one in sums}:
        tuned = tuning(device).foreach
        own = [one for one in sums if one.target.storage.device is device]
        flat = sum(one.target.numel() for one in own if one.parts.shape[0] <= tuned.flat_parts)
        jobs = defaultdict(list)
        for target, parts, add in own:
            count = parts.shape[0]
            is_flat = device.is_cpu or (count <= tuned.flat_parts and flat > tuned.flat_elements)
            lanes = 1 << (ceil_div(count or 1, tuned.terms) - 1).bit_length()
            least = tuned.min_width if target.numel() < tuned.many_elements else tuned.line_width
            width = tuned.flat_chunk if is_flat else max(tuned.group // lanes, least)
            jobs[is_flat].append(Job((target, parts), (count, parts.strides[0], add, width), width))
        for is_flat, alike in jobs.items():
            values = {
                "shares_parts": not is_flat,
                "terms": tuned.terms,
                "flat_chunk": tuned.flat_chunk,
            }
            launch("generic/sum_parts.cl", "sum_parts", alike, written=1, values=values)


def sums_of_squares(tensors: Sequence[Tensor]) -> Tensor:
    """A vector that adds up to the sum of all squared elements of some dense tensors."""
    device = tensors[0].device
    chunk = tuning(device).foreach.chunk
    sums = allocate((sum(ceil_div(x.numel(), chunk) for x in tensors),), device)
    jobs = [Job([x]) for x in tensors]
    launch("generic/optimizers.cl", "sum_squares", jobs, written=0, sums=sums)
    return sums


def update(
    name: str,
    expression: str,
    targets: Sequence[Tensor],
    sources: Sequence[Tensor],
    s: Tensor | float,
) -> None:
    """target = expression, for each pair of tensors.

    Args:
        name: The kernel's name, as a profile shows it.
        expression: OpenCL C in a (the target), b (the source) and s.
        targets: The tensors to change.
        sources: A tensor of each target's shape.
        s: A number, or a tensor of one element.
    """
    jobs = []
    for target, source in zip(targets, sources, strict=True):
        if target.shape != source.shape:
            raise ValueError(f"expected a tensor of shape {source.shape}, got {target.shape}")
        jobs.append(Job((dense(target), dense(source))))
    on_device = isinstance(s, Tensor)
    launch(
        "generic/update.cl",
        name,
        jobs,
        written=1,
        values={"expression": expression},
        on_device=s if on_device else None,
        given=0.0 if on_device else s,
    )
    write_back(targets, jobs)


def write_back(targets: Sequence[Tensor], jobs: Sequence[Job]) -> None:
    """Finish jobs whose first tensor is `dense(target)`, which may be a copy."""
    for target, job in zip(targets, jobs, strict=True):
        if job.tensors[0] is not target:
            copy_into(target, job.tensors[0])
