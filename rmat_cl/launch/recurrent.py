"""The GRU's recurrence: its launches. kernels/generic/gru.cl gives the formulas."""

from __future__ import annotations

from typing import NamedTuple

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Shape, Tensor, allocate
from .copies import dense, dense_copy
from .fallback import with_fallback
from .grid import CPU_LANES, GPU_LANES, ceil_div
from .tuning import tuning
from .tuning.sequences import GruTuning

MAX_HIDDEN = 2048  # four floats per unit fill the 32 KB of local memory that every device has
SAVED_BLOCKS = 5  # of `hidden` floats for each token; the last is the previous state


class SequenceLayout(NamedTuple):
    """Step s of sequence n is token number origin + n · sequence_stride + s · step_stride."""

    sequences: int
    steps: int
    origin: int
    sequence_stride: int
    step_stride: int


class GruGradients(NamedTuple):
    """Of the input's projections, of the state's projections, and of the first state."""

    d_projected: Tensor
    d_state: Tensor
    d_start: Tensor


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


def gru_forward(
    projected: Tensor,
    start: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    layout: SequenceLayout,
    for_backward: bool,
) -> tuple[Tensor, Tensor | None]:
    """Every step's state and, for a backward pass, what that reads."""
    device = projected.storage.device
    tokens = projected.shape[:2]
    hidden = weight.shape[1]
    y = allocate((*tokens, hidden), device)
    saved = allocate((*tokens, SAVED_BLOCKS * hidden), device) if for_backward else None
    with_fallback(
        _launch,
        tuning(device).gru,
        "gru",
        device,
        hidden,
        layout,
        y=y,
        saved=saved,
        projected=_aligned(projected),
        start=_aligned(start),
        w=_aligned(weight.restride(weight.shape[::-1], weight.strides[::-1])),
        bias=_aligned(bias),
    )
    return y, saved


def gru_backward(g: Tensor, saved: Tensor, weight: Tensor, layout: SequenceLayout) -> GruGradients:
    """The gradients, from those of every step's state."""
    device = g.storage.device
    hidden = weight.shape[1]
    gates = (*g.shape[:2], 3 * hidden)
    gradients = GruGradients(
        d_projected=allocate(gates, device),
        d_state=allocate(gates, device),
        d_start=allocate((layout.sequences, hidden), device),
    )
    inputs = {"g": _aligned(g), "saved": saved, "w": _aligned(weight)}
    tensors = inputs | gradients._asdict()
    with_fallback(_launch, tuning(device).gru, "gru_backward", device, hidden, layout, **tensors)
    return gradients


def _aligned(x: Tensor | None) -> Tensor | None:
    if x is None:
        return None
    return dense_copy(x) if x.offset % GPU_LANES else dense(x)


def _tiling(
    tuned: GruTuning, device: Device, sequences: int, hidden: int, backward: bool
) -> _Tiling:
    per_unit = ceil_div(sequences, device.units)
    if device.is_cpu:
        most = tuned.rows[0]
        takes_most = per_unit >= most and hidden <= tuned.wide_hidden
        rows = most if takes_most else min(most, tuned.few_rows)
        return _Tiling(1 if per_unit == 1 else rows, CPU_LANES, 1)
    depth = 3 * hidden if backward else hidden
    columns = hidden if backward else 3 * hidden
    lanes = GPU_LANES if hidden % GPU_LANES == 0 else 1
    splits = max(1, min(tuned.group // (columns // lanes), depth // tuned.min_split_depth))
    room = tuned.local_bytes // (4 * (depth + splits * columns))
    fitting = [rows for rows in tuned.rows if rows <= room and rows < 2 * per_unit]
    return _Tiling(max(fitting, default=1), lanes, splits)


def _launch(
    tuned: GruTuning,
    /,
    name: str,
    device: Device,
    hidden: int,
    layout: SequenceLayout,
    **tensors: Tensor | None,
) -> None:
    backward = name == "gru_backward"
    tiling = _tiling(tuned, device, layout.sequences, hidden, backward)
    run = kernel(
        "generic/gru.cl",
        name,
        device=device,
        group=tuned.group,
        hidden=hidden,
        backward=backward,
        **tiling._asdict(),
    )
    run(ceil_div(layout.sequences, tiling.rows), **tensors, **layout._asdict())
