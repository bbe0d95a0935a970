"""The GRU's recurrence. kernels/generic/gru.cl gives its formulas."""

from __future__ import annotations

from ..autograd import Gradient, Summands, is_tracked, record, wants_grad
from ..launch.gemm import gemm_partials
from ..launch.recurrent import gru_backward, gru_forward, sequence_layout
from ..tensor import Tensor
from .linear import as_matrix, summed
from .registry import op


@op()
def gru_recurrence(
    projected: Tensor,
    start: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    time_axis: int,
    reverse: bool,
) -> Tensor:
    """Every step's state, as [·, ·, hidden].

    Args:
        projected: x·W_ihᵀ + b_ih, as [·, ·, 3·hidden].
        start: The first state, [batch, hidden], or None for zeros.
        weight: W_hh, [3·hidden, hidden].
        bias: b_hh, or None.
        time_axis: Which of the first two axes is time. The other is the batch.
        reverse: Whether to run from the last step to the first.
    """
    layout = sequence_layout(projected.shape[:2], time_axis, reverse)
    tracked = is_tracked(projected, start, weight, bias)
    y, saved = gru_forward(projected, start, weight, bias, layout, for_backward=tracked)
    if saved is None:
        return y
    to_weight = wants_grad(weight)
    to_bias = wants_grad(bias)

    def backward(g: Tensor) -> list[Gradient]:
        d_projected, d_state, d_start = gru_backward(g, saved, weight, layout)
        d_state = as_matrix(d_state)
        d_weight = None
        if to_weight:
            previous_states = as_matrix(saved)[:, -weight.shape[1] :]
            d_weight = summed(gemm_partials(d_state.T, previous_states.T))
        return [d_projected, d_start, d_weight, Summands(d_state) if to_bias else None]

    return record(y, [projected, start, weight, bias], backward, [weight])
