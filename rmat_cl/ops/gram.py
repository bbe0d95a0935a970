"""A linear map over the rows of x·xᵀ, which never exists: memory stays linear in the number of tokens."""

from __future__ import annotations

from ..autograd import Gradient, Summands, record
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .linear import check_linear

WIDEST_FUSED = 24


def gram_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """linear(x @ x.mT, weight, bias): [batch, tokens, width] gives [batch, tokens, outputs]."""
    if x.ndim != 3:
        raise ValueError(f"expected x of shape [batch, tokens, width], got {x.shape}")
    (batch, tokens, width), outputs, device = x.shape, weight.shape[0], x.device
    check_linear((batch, tokens, tokens), weight, bias)
    if not 0 < min(width, outputs, tokens) <= max(width, outputs) <= WIDEST_FUSED:
        y = x @ (weight @ x).mT
        return y if bias is None else y + bias

    def compiled(name: str, backward: bool) -> Kernel:
        group = 1 if device.is_cpu else 256
        return kernel(
            "common/gram.cl", name, device=device, group=group, width=width, outputs=outputs, backward=backward
        )

    rows, matrix = x.detach().contiguous(), weight.detach().contiguous()
    y = allocate((batch, tokens, outputs), device)
    compiled("gram_linear", False)(batch, y, rows, matrix, None if bias is None else bias.contiguous(), tokens)

    def backward(g: Tensor) -> list[Gradient]:
        dx, terms = allocate(rows.shape, device), allocate((batch, (tokens + 1) * outputs), device)
        compiled("gram_linear_backward", True)(batch, dx, terms, g.contiguous(), rows, matrix, tokens)
        to_weight, to_bias = terms.split([tokens * outputs, outputs], 1)
        return [dx, Summands(to_weight.unflatten(1, matrix.shape)), Summands(to_bias)]

    return record(y, [x, weight, bias], backward)
