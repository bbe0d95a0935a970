"""Linear maps over the rows of the Gram matrix x·xᵀ, which never exists in memory."""

from __future__ import annotations

from collections.abc import Sequence

from ..autograd import Gradient, Summands, record_many
from ..launch.copies import dense, zeros
from ..launch.gram import gram_backward, gram_forward, has_gram_kernel
from ..tensor import Tensor
from .copying import cat
from .linear import check_linear
from .registry import op


@op("F")
def gram_linear(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """linear(x @ x.mT, weight, bias) for each map, as [batch, tokens, outputs].

    Args:
        x: [batch, tokens, width].
        weights: [outputs, tokens] for each map.
        biases: [outputs] for each map.
    """
    if x.ndim != 3 or len({weight.shape for weight in weights}) != 1:
        raise ValueError(
            "expected x [batch, tokens, width] and like weights, "
            f"got {x.shape} and {[weight.shape for weight in weights]}"
        )
    batch, tokens, _ = x.shape
    outputs = weights[0].shape[0]
    maps = len(weights)
    for weight, bias in zip(weights, biases, strict=True):
        check_linear((batch, tokens, tokens), weight, bias)
    if not has_gram_kernel(x, outputs):
        return (x @ (cat(weights) @ x).mT + cat(biases)).chunk(maps, 2)
    dense_x = dense(x)
    dense_weights = [dense(weight) for weight in weights]
    y = gram_forward(dense_x, dense_weights, [dense(bias) for bias in biases])

    def backward(*gradients: Tensor | None) -> list[Gradient]:
        shape = batch, tokens, outputs
        incoming = [zeros(shape, x.device) if g is None else dense(g) for g in gradients]
        dx, partials = gram_backward(incoming, dense_x, dense_weights)
        to_weights, to_biases = partials.split([tokens * outputs, outputs], 2)
        return [
            *dx,
            *map(Summands, to_weights.unflatten(2, (outputs, tokens))),
            *map(Summands, to_biases),
        ]

    return record_many(list(y), [*[x] * maps, *weights, *biases], backward)
