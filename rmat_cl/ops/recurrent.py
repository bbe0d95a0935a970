"""A recurrent layer's steps. kernels/include/cells.cl gives the formulas."""

from __future__ import annotations

from ..autograd import Gradient, Summands, is_tracked, record_many, wants_grad
from ..launch.copies import broadcast_zeros
from ..launch.gemm import gemm_partials
from ..launch.recurrent import Cell, recur, recur_backward, sequence_layout
from ..tensor import Tensor
from .linear import as_matrix, summed
from .registry import op


@op()
def recurrence(
    cell: Cell,
    projected: Tensor,
    start: Tensor | None,
    memory: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    time_axis: int,
    reverse: bool,
) -> tuple[Tensor, ...]:
    """Every step's state, as [·, ·, hidden], and for an LSTM also its last cell state.

    Args:
        cell: The kind of unit.
        projected: x·W_ihᵀ + b_ih, as [·, ·, gates·hidden].
        start: The first state, [batch, hidden], or None for zeros.
        memory: An LSTM's first cell state, likewise.
        weight: W_hh, [gates·hidden, hidden].
        bias: b_hh, or None.
        time_axis: Which of the first two axes is time. The other is the batch.
        reverse: Whether to run from the last step to the first.
    """
    layout = sequence_layout(projected.shape[:2], time_axis, reverse)
    inputs = projected, start, memory, weight, bias
    y, last_memory, saved = recur(cell, *inputs, layout, for_backward=is_tracked(*inputs))
    outputs = (y,) if last_memory is None else (y, last_memory)
    if saved is None:
        return outputs
    shape = y.shape
    to_weight = wants_grad(weight)
    to_bias = wants_grad(bias)

    def backward(g: Tensor | None, g_memory: Tensor | None = None) -> list[Gradient]:
        g = broadcast_zeros(shape, saved.device) if g is None else g
        found = recur_backward(cell, g, g_memory, saved, weight, layout)
        d_state = as_matrix(found.d_projected if found.d_state is None else found.d_state)
        d_weight = None
        if to_weight:
            previous_states = as_matrix(saved)[:, -weight.shape[1] :]
            d_weight = summed(gemm_partials(d_state.T, previous_states.T))
        d_bias = Summands(d_state) if to_bias else None
        return [found.d_projected, found.d_start, found.d_memory, d_weight, d_bias]

    return record_many(outputs, inputs, backward, [weight])
