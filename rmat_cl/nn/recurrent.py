"""Recurrent layers, and their single steps."""

from __future__ import annotations

from typing import Any, Literal

from ..launch import recurrent as cells
from ..launch.recurrent import Cell
from ..ops.copying import cat, stack, zeros
from ..ops.linear import linear
from ..ops.random import check_probability, dropout
from ..ops.recurrent import recurrence
from ..tensor import Shape, Tensor
from .building import placeable, redraw, uniform
from .module import Module
from .packed import PackedSequence, blocks_of

State = list[Any]  # [h], or an LSTM's [h, c]; None stands for zeros
_WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


def _elman(nonlinearity: str) -> Cell:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"expected the nonlinearity 'tanh' or 'relu', got {nonlinearity!r}")
    return cells.RNN_TANH if nonlinearity == "tanh" else cells.RNN_RELU


class _Recurrent(Module):
    """What layers and single steps share."""

    _cell: Cell

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        if not 1 <= hidden_size <= self._cell.max_hidden:
            raise ValueError(
                f"expected 1 to {self._cell.max_hidden} hidden units, got {hidden_size}"
            )
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _add_weights(self, suffix: str, inputs: int) -> None:
        hidden = self.hidden_size
        rows = self._cell.gates * hidden
        shapes = (rows, inputs), (rows, hidden), (rows,), (rows,)
        for name, shape in zip(_WEIGHTS, shapes, strict=True):
            is_used = self.bias or name.startswith("weight")
            setattr(self, name + suffix, uniform(shape, hidden) if is_used else None)

    def reset_parameters(self) -> None:
        """Draw the initial weights again."""
        redraw(self, self.hidden_size)

    def _first_state(self, hx: Any, shape: Shape) -> State:
        count = 2 if self._cell == cells.LSTM else 1
        if hx is None:
            return [None] * count
        state = list(hx) if count == 2 and not isinstance(hx, Tensor) else [hx]
        found = [getattr(part, "shape", type(part).__name__) for part in state]
        if found != [shape] * count:
            what = "a first state" if count == 1 else "a pair (h, c), each"
            raise ValueError(f"expected {what} of shape {shape}, got {', '.join(map(str, found))}")
        return state

    def _run(
        self, x: Tensor, state: State, suffix: str = "", time_axis: int = 0
    ) -> tuple[Tensor, State]:
        """The outputs and the last state of the weights whose names end with `suffix`."""
        w_ih, w_hh, b_ih, b_hh = (getattr(self, name + suffix) for name in _WEIGHTS)
        reverse = suffix.endswith("_reverse")
        start, memory = (*state, None)[:2]
        gates = linear(x, w_ih, b_ih)
        y, *rest = recurrence(self._cell, gates, start, memory, w_hh, b_hh, time_axis, reverse)
        return y, [y.transpose(0, time_axis)[0 if reverse else -1], *rest]


def _as_given(state: State) -> Any:
    return state[0] if len(state) == 1 else tuple(state)


class RNNBase(_Recurrent):
    """A stack of recurrent layers. Each runs through its steps in one launch.

    Args:
        input_size: Features at each step.
        hidden_size: Units of the state.
        num_layers: Each later layer reads the outputs of the one before.
        bias: Whether the gates have biases.
        batch_first: Sequences are [batch, steps, features], not [steps, batch, features].
        dropout: The dropout probability between layers.
        bidirectional: Also run each layer backwards, and join the two outputs.
        proj_size: Must be zero.
    """

    @placeable
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if num_layers < 1 or proj_size:
            raise ValueError(
                f"expected some layers and no proj_size, got {num_layers}, {proj_size}"
            )
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = check_probability(dropout)
        self.bidirectional = bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer in range(num_layers):
            inputs = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", inputs)

    def flatten_parameters(self) -> None:
        """Does nothing: the kernel reads the weights where they are."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's last state.

        Args:
            input: A batch of sequences, one of shape [steps, input_size], or a `PackedSequence`.
            hx: The first states, [layers · directions, batch, hidden_size]; by default zeros. An
                LSTM takes and gives a pair of them, (h, c).
        """
        count = self.num_layers * len(self._directions)
        if isinstance(input, PackedSequence):
            return self._packed(input, hx, count)
        time_axis = int(self.batch_first) if input.ndim == 3 else 0
        if (
            input.ndim not in (2, 3)
            or input.shape[-1] != self.input_size
            or not input.size(time_axis)
        ):
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise ValueError(
                f"expected an input of shape [{axes}, {self.input_size}] with some steps, "
                f"got {input.shape}"
            )
        is_single = input.ndim == 2
        batch = () if is_single else (input.shape[1 - time_axis],)
        first = self._first_state(hx, (count, *batch, self.hidden_size))
        if is_single:
            input = input.unsqueeze(1)
            first = [None if part is None else part.unsqueeze(1) for part in first]
        results = self._layers(self._run, input, first, time_axis)
        y, *last = [x.squeeze(1) for x in results] if is_single else results
        return y, _as_given(last)

    def _layers(self, run: Any, x: Any, first: State, layout: Any) -> list[Tensor]:
        """The output, and then each part of the last states."""
        last: list[State] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            outputs = []
            for direction in self._directions:
                start = [None if part is None else part[len(last)] for part in first]
                y, state = run(x, start, f"_l{layer}{direction}", layout)
                outputs.append(y)
                last.append(state)
            x = cat(outputs, -1) if self.bidirectional else outputs[0]
        return [x, *map(stack, zip(*last, strict=True))]

    def _packed(self, packed: PackedSequence, hx: Any, count: int) -> tuple[Any, Any]:
        blocks = list(blocks_of(packed.batch_sizes))
        shape = count, blocks[0][1], self.hidden_size
        blank = zeros(shape, device=packed.data.device)
        first = [blank if part is None else part for part in self._first_state(hx, shape)]
        if packed.sorted_indices is not None:
            first = [part[:, packed.sorted_indices] for part in first]
        y, *last = self._layers(self._run_blocks, packed.data, first, blocks)
        if packed.unsorted_indices is not None:
            last = [part[:, packed.unsorted_indices] for part in last]
        return packed._replace(data=y), _as_given(last)

    def _run_blocks(
        self, x: Tensor, state: State, suffix: str, blocks: list[tuple[int, int]]
    ) -> tuple[Tensor, State]:
        """Like `_run`, for packed data. Each block advances the sequences that are in it."""
        order = slice(None, None, -1 if suffix.endswith("_reverse") else 1)
        parts = x.split([steps * sequences for steps, sequences in blocks])
        outputs = []
        for part, block in zip(parts[order], blocks[order], strict=True):
            active = block[1]
            y, last = self._run(part.unflatten(0, block), [one[:active] for one in state], suffix)
            state = [cat([new, old[active:]]) for new, old in zip(last, state, strict=True)]
            outputs.append(y.flatten(0, 1))
        return cat(outputs[order]), state


class GRU(RNNBase):
    """Gated recurrent units (Cho et al., 2014). The arguments are `RNNBase`'s."""

    _cell = cells.GRU


class LSTM(RNNBase):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997). The arguments are `RNNBase`'s."""

    _cell = cells.LSTM


class RNN(RNNBase):
    """h = nonlinearity(x·W_ihᵀ + b_ih + h·W_hhᵀ + b_hh), for "tanh" or "relu" (Elman, 1990).

    The other arguments are `RNNBase`'s.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
        *more: Any,
        **options: Any,
    ) -> None:
        self._cell = _elman(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *more, **options)


class RNNCellBase(_Recurrent):
    """One step of a recurrent layer.

    Args:
        input_size: Features of the input.
        hidden_size: Units of the state.
        bias: Whether the gates have biases.
    """

    @placeable
    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The next state, from [batch, input_size] and the state `hx`, by default zeros."""
        if input.ndim not in (1, 2):
            raise ValueError(
                f"expected an input of shape [batch, {self.input_size}], got {input.shape}"
            )
        shape = (*input.shape[:-1], self.hidden_size)
        rows = input.shape[0] if input.ndim == 2 else 1
        first = [
            None if part is None else part.reshape(rows, self.hidden_size)
            for part in self._first_state(hx, shape)
        ]
        _, last = self._run(input.reshape(1, rows, input.shape[-1]), first)
        return _as_given([part.reshape(shape) for part in last])


class GRUCell(RNNCellBase):
    """One step of a `GRU`. The arguments are `RNNCellBase`'s."""

    _cell = cells.GRU


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`, whose state is the pair (h, c). The arguments are `RNNCellBase`'s."""

    _cell = cells.LSTM


class RNNCell(RNNCellBase):
    """One step of an `RNN`, with its `nonlinearity`. The other arguments are `RNNCellBase`'s."""

    @placeable
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
    ) -> None:
        self._cell = _elman(nonlinearity)
        super().__init__(input_size, hidden_size, bias)
