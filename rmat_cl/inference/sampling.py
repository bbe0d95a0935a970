"""Drawing tokens on the device."""

from __future__ import annotations

import math

from ..launch.sampling import sample_rows
from ..ops.linear import dense_rows
from ..ops.registry import op
from ..tensor import Tensor, allocate, int32

MAX_CHOICES = 2**24  # the kernel carries an index as a float


@op()
def sample(
    logits: Tensor,
    seeds: Tensor,
    counter: int = 0,
    step: Tensor | None = None,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    out: Tensor | None = None,
) -> Tensor:
    """Draw an index from each row's softmax(logits / temperature), as int32 [series, paths].

    A draw depends only on its row's logits, its series' seed, its path, and counter + step.

    Args:
        logits: [series, paths, choices].
        seeds: int64 [series].
        counter: Numbers the draw.
        step: An int32 on the device that is added to `counter`.
        temperature: Above 0; lower is greedier.
        top_k: Keep the k likeliest, ties included; 0 keeps all.
        top_p: Then keep those with at most this share of the probability above them.
        out: A dense tensor to write the result to.
    """
    if (
        logits.ndim != 3
        or seeds.shape != logits.shape[:1]
        or not 0 < logits.shape[2] <= MAX_CHOICES
    ):
        raise ValueError(
            "expected logits [series, paths, choices] and seeds [series], "
            f"got {logits.shape} and {seeds.shape}"
        )
    if not (0 < temperature < math.inf and top_k >= 0 and 0 <= top_p <= 1):
        raise ValueError(
            "expected temperature > 0, top_k >= 0 and top_p in [0, 1], "
            f"got {temperature}, {top_k} and {top_p}"
        )
    series, paths, choices = logits.shape
    if out is None:
        out = allocate((series, paths), logits.device, int32)
    if out.shape != (series, paths) or not out.is_contiguous():
        raise ValueError(f"expected a dense `out` of shape {(series, paths)}, got {out.shape}")
    sample_rows(
        out,
        dense_rows(logits.detach().reshape(series * paths, choices)),
        seeds=seeds.contiguous(),
        counter=counter,
        step=step,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
    )
    return out
