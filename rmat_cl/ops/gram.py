"""Linear maps over the rows of the Gram matrix x·xᵀ, which never exists in memory."""

from __future__ import annotations

from collections.abc import Sequence

from ..autograd import Gradient, Summands, Terms, record, record_many
from ..launch.copies import dense, zeros
from ..launch.gram import (
    gram_backward,
    gram_by_gemms,
    gram_forward,
    gram_gradients_by_gemms,
    has_gram_kernel,
)
from ..tensor import Tensor
from .linear import as_matrix, check_linear
from .registry import op


def _wide_map(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    operands = x.detach(), weight.detach()
    y, wx = gram_by_gemms(*operands, dense(bias))

    def backward(g: Tensor) -> list[Gradient]:
        g = dense(g)
        dx, to_weight = gram_gradients_by_gemms(g, *operands, wx)
        return [Terms(dx), Summands(to_weight), Summands(as_matrix(g))]

    return record(y, [x, weight, bias], backward)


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
    for weight, bias in zip(weights, biases, strict=True):
        check_linear((batch, tokens, tokens), weight, bias)
    if not has_gram_kernel(x, outputs):
        return tuple(_wide_map(x, *pair) for pair in zip(weights, biases, strict=True))
    dense_x = dense(x)
    dense_weights = [dense(weight) for weight in weights]
    y = gram_forward(dense_x, dense_weights, [dense(bias) for bias in biases])

    def backward(*gradients: Tensor | None) -> list[Gradient]:
        shape = batch, tokens, outputs
        incoming = [zeros(shape, x.device) if g is None else dense(g) for g in gradients]
        dx, partials = gram_backward(incoming, dense_x, dense_weights)
        to_weights, to_biases = partials.split([tokens * outputs, outputs], 2)
        return [
            Terms(dx),
            *map(Summands, to_weights.unflatten(2, (outputs, tokens))),
            *map(Summands, to_biases),
        ]

    return record_many(list(y), [x, *weights, *biases], backward)
