"""Recurrent layers."""

from __future__ import annotations

from ..launch.recurrent import MAX_HIDDEN
from ..ops.copying import cat, stack
from ..ops.linear import linear
from ..ops.random import check_probability, dropout
from ..ops.recurrent import gru_recurrence
from ..tensor import Tensor
from .module import Module, uniform


class GRU(Module):
    """Gated recurrent units (Cho et al., 2014). Each layer runs through its steps in one launch.

    Args:
        input_size: Features at each step.
        hidden_size: Units of the state.
        num_layers: Each later layer reads the outputs of the one before.
        bias: Whether the gates have biases.
        batch_first: Sequences are [batch, steps, features], not [steps, batch, features].
        dropout: The dropout probability between layers.
        bidirectional: Also run each layer backwards, and join the two outputs.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        if not 1 <= hidden_size <= MAX_HIDDEN or num_layers < 1:
            raise ValueError(
                f"expected 1 to {MAX_HIDDEN} hidden units and some layers, "
                f"got {hidden_size}, {num_layers}"
            )
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = check_probability(dropout)
        self.bidirectional = bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._add_weights(f"l{layer}{direction}", inputs, bias)

    def _add_weights(self, suffix: str, inputs: int, bias: bool) -> None:
        hidden = self.hidden_size
        setattr(self, f"weight_ih_{suffix}", uniform((3 * hidden, inputs), hidden))
        setattr(self, f"weight_hh_{suffix}", uniform((3 * hidden, hidden), hidden))
        for name in ("bias_ih", "bias_hh"):
            setattr(self, f"{name}_{suffix}", uniform((3 * hidden,), hidden) if bias else None)

    def _run(self, x: Tensor, start: Tensor | None, layer: int, direction: str) -> Tensor:
        """One layer's outputs in one direction."""
        names = "weight_ih", "bias_ih", "weight_hh", "bias_hh"
        w_ih, b_ih, w_hh, b_hh = (getattr(self, f"{name}_l{layer}{direction}") for name in names)
        gates = linear(x, w_ih, b_ih)
        return gru_recurrence(gates, start, w_hh, b_hh, int(self.batch_first), bool(direction))

    def forward(self, x: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The last layer's output at every step, and every layer's last state.

        Args:
            x: A batch of sequences, or one of shape [steps, input_size].
            hx: The first states, [layers · directions, batch, hidden_size]; by default zeros.
        """
        time_axis = int(self.batch_first)
        batch_axis = 1 - time_axis
        if x.ndim == 2:
            y, last = self.forward(x.unsqueeze(batch_axis), None if hx is None else hx.unsqueeze(1))
            return y.squeeze(batch_axis), last.squeeze(1)
        if x.ndim != 3 or x.shape[2] != self.input_size or x.shape[time_axis] == 0:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"expected an input of shape [{axes}, {self.input_size}] with some steps, "
                f"got {x.shape}"
            )
        expected = self.num_layers * len(self._directions), x.shape[batch_axis], self.hidden_size
        if hx is not None and hx.shape != expected:
            raise ValueError(f"expected a first state of shape {expected}, got {hx.shape}")

        states: list[Tensor] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            outputs = []
            for direction in self._directions:
                y = self._run(x, None if hx is None else hx[len(states)], layer, direction)
                outputs.append(y)
                states.append(y.transpose(0, time_axis)[0 if direction else -1])
            x = cat(outputs, -1) if self.bidirectional else outputs[0]
        return x, stack(states)
