"""One launch over many tensors. A table tells each work-group its tensor and chunk (see include/foreach.cl)."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..runtime.recording import state
from ..tensor import Tensor, constant, float32

MOST_BUFFERS = 64  # what fits the 1,024 bytes of arguments that every device takes
GPU_GROUP = 256


class Job(NamedTuple):
    """Dense float32 tensors to walk side by side, as far as the first goes, and integers for the kernel."""

    tensors: Sequence[Tensor]
    details: Sequence[int] = ()


def chunk_size(device: Device) -> int:
    return 16384 if device.is_cpu else 2048


@functools.lru_cache(maxsize=256)
def _table(device: Device, rows: tuple[int, ...]) -> Tensor:
    return constant(np.array(rows, np.int32), device)


def _batches(jobs: Sequence[Job]) -> Iterator[tuple[list[Job], dict[int, Tensor]]]:
    """As many jobs at a time as one launch can reach, with a tensor in each of their buffers. Usually all of them."""
    device = jobs[0].tensors[0].device
    batch: list[Job] = []
    buffers: dict[int, Tensor] = {}
    for job in jobs:
        if len(buffers) + len(job.tensors) > MOST_BUFFERS:
            yield batch, buffers
            batch, buffers = [], {}
        batch.append(job)
        for x in job.tensors:
            if x.storage.device is not device or x.dtype is not float32:
                raise ValueError(
                    f"expected float32 tensors on {device}, got {x.dtype} on {x.device}"
                )
            buffers[id(x.storage.buffer)] = x
    yield batch, buffers


def launch(
    template: str,
    name: str,
    jobs: Sequence[Job],
    written: int,
    *arguments: Any,
    chunk: int = 0,
    **values: Hashable,
) -> None:
    """Run a kernel written with include/foreach.cl. It may write to the first `written` tensors of each job."""
    if not jobs:
        return
    device = jobs[0].tensors[0].device
    chunk = chunk or chunk_size(device)
    done = 0
    for batch, buffers in _batches(jobs):
        numbers = {key: number for number, key in enumerate(buffers)}
        rows: list[int] = []
        groups = 0
        for tensors, details in batch:
            size = tensors[0].numel()
            rows += (groups, size, *details)
            for x in tensors:
                rows += (numbers[id(x.storage.buffer)], x.offset)
            groups += -(-size // chunk)
        changed = [x.storage for job in batch for x in job.tensors[:written]]
        for storage in changed:
            storage.version += 1
        if state.recording:
            state.recording.touch([x.storage for job in batch for x in job.tensors], changed)
        slots = 16 if len(buffers) <= 16 else MOST_BUFFERS
        starts = [x.restride((), (), -x.offset) for x in buffers.values()] + [None] * (
            slots - len(buffers)
        )
        group = 1 if device.is_cpu else GPU_GROUP
        run = kernel(template, name, device=device, group=group, slots=slots, chunk=chunk, **values)
        run(groups, _table(device, tuple(rows)), len(batch), done, *starts, *arguments)
        done += groups


def sum_parts(sums: Sequence[tuple[Any, Tensor, bool]]) -> None:
    """For each (target, parts, add): target = parts.sum(0), or target += that. Each part is dense."""
    for device in {target.device for target, _, _ in sums}:
        jobs = [
            Job((target, parts), (parts.shape[0], parts.strides[0], add))
            for target, parts, add in sums
            if target.device is device
        ]
        if device.is_cpu:
            launch("generic/sum_parts.cl", "sum_parts", jobs, 1, chunk=512)
            continue
        # A GPU's work-group is a grid of parts by elements. The extremes are worth a launch with a grid of their own.
        wide = sum(job.tensors[0].numel() for job in jobs if job.details[0] <= 8) > 1 << 20
        by_chunk = defaultdict(list)
        for job in jobs:
            by_chunk[
                8
                if job.details[0] > 1024
                else chunk_size(device)
                if wide and job.details[0] <= 8
                else 32
            ].append(job)
        for chunk, alike in by_chunk.items():
            launch("generic/sum_parts.cl", "sum_parts", alike, 1, chunk=chunk)


def update(
    name: str,
    expression: str,
    targets: Sequence[Tensor],
    sources: Sequence[Tensor],
    s: Tensor | float,
) -> None:
    """target = expression for each pair, where a is the target, b the source and s a number or a one-element tensor."""
    for target, source in zip(targets, sources, strict=True):
        if target.shape != source.shape or not target.is_contiguous():
            raise ValueError(f"expected a dense tensor of shape {source.shape}, got {target.shape}")
    jobs = [
        Job((target, source.detach().contiguous()))
        for target, source in zip(targets, sources, strict=True)
    ]
    arguments = (s, 0.0) if isinstance(s, Tensor) else (None, s)
    launch("generic/update.cl", name, jobs, 1, *arguments, expression=expression)
