"""The GRU's recurrence. generic/gru.cl gives its formulas."""

from __future__ import annotations

from typing import Any

from ..autograd import Gradient, Summands, is_tracked, record, wants_grad
from ..launch.gemm import gemm
from ..launch.grid import ceil_div
from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate
from .linear import as_matrix, summed
from .registry import op


def _kernel(device: Device, sequences: int, hidden: int, backward: bool) -> tuple[Kernel, int]:
    """The kernel, and the sequences that each of its work-groups takes."""
    depth, columns = (3 * hidden, hidden) if backward else (hidden, 3 * hidden)
    share = ceil_div(sequences, device.units)
    if device.is_cpu:
        group, lanes, slices, rows = (
            1,
            16,
            1,
            1 if share == 1 else 4 if share < 16 or hidden > 512 else 16,
        )
    else:
        group, lanes = 512 if device.has_ptx else 256, 4 if hidden % 4 == 0 else 1
        slices = max(1, min(group // (columns // lanes), depth // 8))
        room = min(device.local_bytes, 48 << 10) // (4 * (depth + slices * columns))
        rows = next(
            count for count in (8, 4, 2, 1) if count <= min(room, 2 * share - 1) or count == 1
        )
    options: dict[str, Any] = {
        "hidden": hidden,
        "rows": rows,
        "lanes": lanes,
        "slices": slices,
        "backward": backward,
    }
    return kernel(
        "generic/gru.cl",
        "gru_backward" if backward else "gru",
        device=device,
        group=group,
        **options,
    ), rows


def _aligned(x: Tensor | None) -> Any:
    return x if x is None else x.detach().clone() if x.offset % 4 else x.detach().contiguous()


@op()
def gru_recurrence(
    projected: Tensor,
    start: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    time_axis: int,
    reverse: bool,
) -> Tensor:
    """Every step's state: the input's projections [·, ·, 3·hidden] give [·, ·, hidden]. `start` is [batch, hidden]."""
    device, tokens, hidden = projected.device, projected.shape[:2], weight.shape[1]
    steps, sequences = tokens[time_axis], tokens[1 - time_axis]
    step_stride, sequence_stride = (1, steps) if time_axis else (sequences, 1)
    origin, step_stride = ((steps - 1) * step_stride, -step_stride) if reverse else (0, step_stride)

    def launch(backward: bool, *arguments: Tensor | None) -> None:
        run, rows = _kernel(device, sequences, hidden, backward)
        run(
            ceil_div(sequences, rows),
            *arguments,
            sequences,
            steps,
            origin,
            sequence_stride,
            step_stride,
        )

    y = allocate((*tokens, hidden), device)
    kept: Any = (
        allocate((*tokens, 5 * hidden), device)
        if is_tracked(projected, start, weight, bias)
        else None
    )
    launch(False, y, kept, *map(_aligned, (projected, start, weight.detach().T, bias)))

    def backward(g: Tensor) -> list[Gradient]:
        d_projected, d_state = (allocate((*tokens, 3 * hidden), device) for _ in range(2))
        d_start = allocate((sequences, hidden), device)
        launch(True, d_projected, d_state, d_start, _aligned(g), kept, _aligned(weight))
        d_state, earlier = as_matrix(d_state), as_matrix(kept)[:, 4 * hidden :]
        d_weight = summed(gemm(d_state.T, earlier.T, parts=True)) if weight.requires_grad else None
        return [d_projected, d_start, d_weight, Summands(d_state) if wants_grad(bias) else None]

    return record(y, [projected, start, weight, bias], backward, [weight])
