"""Linear maps over the rows of x·xᵀ, which never exists: memory stays linear in the number of tokens."""

from __future__ import annotations

from collections.abc import Sequence

from ..autograd import Gradient, Summands, record_many
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .copying import cat, zeros
from .linear import check_linear
from .registry import op

WIDEST_FUSED = 24


@op("F")
def gram_linear(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """linear(x @ x.mT, weight, bias) for each pair: [batch, tokens, width] gives [batch, tokens, outputs]."""
    if x.ndim != 3 or len({weight.shape for weight in weights}) != 1:
        raise ValueError(
            f"expected x [batch, tokens, width] and like weights, got {x.shape} and {[w.shape for w in weights]}"
        )
    (batch, tokens, width), outputs, maps, device = (
        x.shape,
        weights[0].shape[0],
        len(weights),
        x.device,
    )
    for weight, bias in zip(weights, biases, strict=True):
        check_linear((batch, tokens, tokens), weight, bias)
    if not 0 < min(width, outputs, tokens) <= max(width, outputs) <= WIDEST_FUSED:
        return (x @ (cat(weights) @ x).mT + cat(biases)).chunk(maps, 2)

    def compiled(name: str, backward: bool) -> Kernel:
        sizes = {"width": width, "outputs": outputs, "maps": maps}
        group = 1 if device.is_cpu else 256
        return kernel(
            "generic/gram.cl", name, device=device, group=group, backward=backward, **sizes
        )

    dense = [operand.detach().contiguous() for operand in (x, *weights, *biases)]
    y = allocate((maps, batch, tokens, outputs), device)
    compiled("gram_linear", False)((batch, maps), y, *dense, tokens)

    def backward(*gradients: Tensor | None) -> list[Gradient]:
        dx = allocate((maps, batch, tokens, width), device)
        terms = allocate((maps, batch, (tokens + 1) * outputs), device)
        incoming = [
            zeros(batch, tokens, outputs, device=device) if g is None else g.contiguous()
            for g in gradients
        ]
        compiled("gram_linear_backward", True)(
            (batch, maps), dx, terms, *dense[: 1 + maps], *incoming, tokens
        )
        to_weights, to_biases = terms.split([tokens * outputs, outputs], 2)
        return [
            *dx,
            *map(Summands, to_weights.unflatten(2, (outputs, tokens))),
            *map(Summands, to_biases),
        ]

    return record_many(list(y), [*[x] * maps, *weights, *biases], backward)
