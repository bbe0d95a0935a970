"""Launching top-k and top-p sampling (kernels/generic/sample.cl)."""

from __future__ import annotations

from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate
from .grid import CPU_LANES, GPU_LANES
from .tuning import tuning


def sample_rows(
    out: Tensor,
    logits: Tensor,
    *,
    seeds: Tensor,
    counter: int,
    step: Tensor | None,
    temperature: float,
    top_k: int,
    top_p: float,
) -> None:
    """Fill out [series, paths] from the dense rows of logits [series * paths, choices]."""
    device = logits.device
    rows, width = logits.shape
    numbers = tuning(device).sampling
    group = numbers.group if rows <= device.units else numbers.crowded_group
    aligned = all(n % GPU_LANES == 0 for n in (width, logits.offset, logits.strides[0]))
    gpu_lanes = GPU_LANES if aligned else 1
    lanes = CPU_LANES if device.is_cpu else gpu_lanes
    short = width <= group * lanes and not device.is_cpu
    values = {"team": group, "lanes": lanes, "short": short}
    run = kernel("generic/sample.cl", "sample", device=device, group=group, **values)
    run(
        rows,
        out=out,
        noisy=None if short else allocate(logits.shape, device),
        logits=logits,
        seeds=seeds,
        step=step,
        stride=logits.strides[0],
        paths=out.shape[1],
        counter=counter,
        inverse_temperature=1 / temperature,
        top_k=top_k if top_k < width else 0,
        top_p=top_p,
        width=width,
    )
