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
    """Gated recurrent units, as in PyTorch. Each layer runs through all its steps in one launch.

    It takes [steps, batch, input_size], or [batch, steps, input_size] with `batch_first`, and optionally a first state
    [layers · directions, batch, hidden_size]. It gives the last layer's output at every step, and the last states.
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
                f"expected 1 to {MAX_HIDDEN} hidden units and some layers, got {hidden_size}, {num_layers}"
            )
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.batch_first, self.dropout, self.bidirectional = (
            batch_first,
            check_probability(dropout),
            bidirectional,
        )
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            shapes = {
                "weight_ih": (inputs,),
                "weight_hh": (hidden_size,),
                "bias_ih": (),
                "bias_hh": (),
            }
            for direction in self._directions:
                for name, shape in shapes.items():
                    values = (
                        uniform((3 * hidden_size, *shape), hidden_size) if shape or bias else None
                    )
                    setattr(self, f"{name}_l{layer}{direction}", values)

    def forward(self, x: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        time_axis = int(self.batch_first)
        if x.ndim == 2:  # one sequence
            y, last = self.forward(
                x.unsqueeze(1 - time_axis), None if hx is None else hx.unsqueeze(1)
            )
            return y.squeeze(1 - time_axis), last.squeeze(1)
        if x.ndim != 3 or x.shape[2] != self.input_size or x.shape[time_axis] == 0:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"expected an input of shape [{axes}, {self.input_size}] with some steps, got {x.shape}"
            )
        expected = self.num_layers * len(self._directions), x.shape[1 - time_axis], self.hidden_size
        if hx is not None and hx.shape != expected:
            raise ValueError(f"expected a first state of shape {expected}, got {hx.shape}")

        states: list[Tensor] = []
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for direction in self._directions:
                names = "weight_ih", "bias_ih", "weight_hh", "bias_hh"
                w_ih, b_ih, w_hh, b_hh = (
                    getattr(self, f"{name}_l{layer}{direction}") for name in names
                )
                start = None if hx is None else hx[len(states)]
                outputs.append(
                    gru_recurrence(
                        linear(x, w_ih, b_ih), start, w_hh, b_hh, time_axis, bool(direction)
                    )
                )
                states.append(outputs[-1].transpose(0, time_axis)[0 if direction else -1])
            x = cat(outputs, -1) if self.bidirectional else outputs[0]
        return x, stack(states)
