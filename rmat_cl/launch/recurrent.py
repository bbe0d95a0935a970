"""Launching a recurrent layer's steps. kernels/include/cells.cl gives the formulas."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Shape, Tensor, allocate
from .copies import dense, dense_copy, zeros
from .fallback import with_fallback
from .grid import CPU_LANES, GPU_LANES, WARP, ceil_div, round_up
from .tuning import tuning
from .tuning.sequences import RecurrentTuning

LOCAL_FLOATS = 8192  # fill the 32 KB of local memory that every device has
MAX_RESIDENT_GROUP = 256  # in a larger one, a work-item gets too few registers


class Cell(NamedTuple):
    """A kind of recurrent unit."""

    name: str
    gates: int
    saved_blocks: int  # of `hidden` floats for each token; the last is the previous state

    @property
    def max_hidden(self) -> int:
        return LOCAL_FLOATS // (self.gates + 1)


GRU = Cell("gru", 3, 5)
LSTM = Cell("lstm", 4, 6)
RNN_TANH = Cell("rnn_tanh", 1, 2)
RNN_RELU = Cell("rnn_relu", 1, 2)


class SequenceLayout(NamedTuple):
    """Step s of sequence n is token number origin + n · sequence_stride + s · step_stride."""

    sequences: int
    steps: int
    origin: int
    sequence_stride: int
    step_stride: int


class States(NamedTuple):
    """Every step's state, an LSTM's last cell state, and what a backward pass reads."""

    y: Tensor
    memory: Tensor | None
    saved: Tensor | None


class StateGradients(NamedTuple):
    """Of the input's projections, the state's projections, the first state and cell state."""

    d_projected: Tensor
    d_state: Tensor | None  # None where it equals d_projected
    d_start: Tensor
    d_memory: Tensor | None


class _Tiling(NamedTuple):
    rows: int  # sequences for each work-group
    lanes: int
    splits: int  # of each sum


def sequence_layout(tokens: Shape, time_axis: int, reverse: bool) -> SequenceLayout:
    """The order in which to visit a dense tensor whose first two axes are `tokens`."""
    steps = tokens[time_axis]
    sequences = tokens[1 - time_axis]
    sequence_stride = steps if time_axis else 1
    step_stride = 1 if time_axis else sequences
    if reverse:
        last = (steps - 1) * step_stride
        return SequenceLayout(sequences, steps, last, sequence_stride, -step_stride)
    return SequenceLayout(sequences, steps, 0, sequence_stride, step_stride)


def recur(
    cell: Cell,
    projected: Tensor,
    start: Tensor | None,
    memory: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    layout: SequenceLayout,
    for_backward: bool,
) -> States:
    """Run the steps from the state `start` and an LSTM's cell state `memory`; None is zeros."""
    device = projected.storage.device
    tokens = projected.shape[:2]
    hidden = weight.shape[1]
    states = States(
        y=allocate((*tokens, hidden), device),
        memory=_carried(cell, memory, (layout.sequences, hidden), device),
        saved=allocate((*tokens, cell.saved_blocks * hidden), device) if for_backward else None,
    )
    inputs = {
        "projected": _aligned(projected),
        "start": _aligned(start),
        "w": weight,
        "bias": _aligned(bias),
    }
    tensors: dict[str, Any] = inputs | states._asdict()
    with_fallback(_launch, tuning(device).recurrent, cell, False, device, hidden, layout, **tensors)
    return states


def recur_backward(
    cell: Cell,
    g: Tensor,
    g_memory: Tensor | None,
    saved: Tensor,
    weight: Tensor,
    layout: SequenceLayout,
) -> StateGradients:
    """The gradients, from those of every step's state and of an LSTM's last cell state."""
    device = g.storage.device
    hidden = weight.shape[1]
    gates = (*g.shape[:2], cell.gates * hidden)
    gradients = StateGradients(
        d_projected=allocate(gates, device),
        d_state=allocate(gates, device) if cell == GRU else None,
        d_start=allocate((layout.sequences, hidden), device),
        d_memory=_carried(cell, g_memory, (layout.sequences, hidden), device),
    )
    inputs = {"g": _aligned(g), "saved": saved, "w": weight}
    tensors: dict[str, Any] = inputs | gradients._asdict()
    with_fallback(_launch, tuning(device).recurrent, cell, True, device, hidden, layout, **tensors)
    return gradients


def _carried(cell: Cell, first: Tensor | None, shape: Shape, device: Device) -> Tensor | None:
    """An LSTM's cell state, or its gradient, in memory that the kernel may update."""
    if cell != LSTM:
        return None
    return zeros(shape, device) if first is None else dense_copy(first)


def _aligned(x: Tensor | None) -> Tensor | None:
    if x is None:
        return None
    return dense_copy(x) if x.offset % GPU_LANES else dense(x)


def _tiling(
    tuned: RecurrentTuning, device: Device, sequences: int, hidden: int, gates: int, backward: bool
) -> _Tiling:
    per_unit = ceil_div(sequences, device.units)
    if device.is_cpu:
        most = tuned.rows[0]
        takes_most = per_unit >= most and hidden <= tuned.wide_hidden
        rows = most if takes_most else min(most, tuned.few_rows)
        return _Tiling(1 if per_unit == 1 else rows, CPU_LANES, 1)
    depth = gates * hidden if backward else hidden
    columns = hidden if backward else gates * hidden
    lanes = GPU_LANES if hidden % GPU_LANES == 0 else 1
    splits = max(1, min(tuned.group // (columns // lanes), depth // tuned.min_split_depth))
    room = tuned.local_bytes // (4 * (depth + splits * columns))
    fitting = [rows for rows in tuned.rows if rows <= room and rows < 2 * per_unit]
    return _Tiling(max(fitting, default=1), lanes, splits)


def _is_resident(tuned: RecurrentTuning, hidden: int, gates: int) -> bool:
    """Whether the weights fit the registers of a work-group of gpu/recurrent.cl."""
    units = tuned.resident_units
    weights = units * gates * round_up(ceil_div(hidden, 2 * units), GPU_LANES)
    return weights <= tuned.resident_weights and 2 * hidden <= min(tuned.group, MAX_RESIDENT_GROUP)


def _launch(
    tuned: RecurrentTuning,
    /,
    cell: Cell,
    backward: bool,
    device: Device,
    hidden: int,
    layout: SequenceLayout,
    w: Tensor,
    **tensors: Tensor | None,
) -> None:
    is_few = layout.sequences <= tuned.max_resident_per_unit * device.units
    values: dict[str, Any]
    if is_few and _is_resident(tuned, hidden, cell.gates):
        template = "gpu/recurrent.cl"
        values = {"group": round_up(2 * hidden, WARP), "units": tuned.resident_units}
        groups = layout.sequences
    else:
        template = "generic/recurrent.cl"
        tiling = _tiling(tuned, device, layout.sequences, hidden, cell.gates, backward)
        values = {"group": tuned.group, **tiling._asdict()}
        groups = ceil_div(layout.sequences, tiling.rows)
        w = w if backward else w.restride(w.shape[::-1], w.strides[::-1])
    run = kernel(
        template,
        f"{cell.name}_backward" if backward else cell.name,
        device=device,
        cell=cell.name,
        gates=cell.gates,
        saved_blocks=cell.saved_blocks,
        hidden=hidden,
        backward=backward,
        **values,
    )
    run(groups, w=_aligned(w), **tensors, **layout._asdict())
