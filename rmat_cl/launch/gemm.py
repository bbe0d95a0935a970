"""Launching the matrix product: which schedule suits which shape. Outside autograd; see `linear` for the ops."""

from __future__ import annotations

from typing import Any

from ..runtime.device import Device
from ..runtime.kernel import kernel
from ..tensor import Tensor, allocate, float32
from .derived import derived
from .epilogue import PLAIN, Epilogue
from .grid import ceil_div
from .reduce import column_max_abs
from .rows import normalize_rows

CPU_MOST_ROWS = 528  # a multiple of the register tile's 6 rows and the packed strip's 48


def _with_unit_stride(x: Tensor) -> Tensor:
    """`x`, or a copy of it, that can be read along its rows or along its columns."""
    if x.dtype is not float32:
        raise TypeError(f"a matrix product expects float32 tensors, got {x.dtype}")
    if x.strides[-1] == 1:
        return x
    if x.shape[-1] == 1:
        return x.restride(x.shape, (*x.strides[:-1], 1))
    return x if x.strides[-2] == 1 else x.detach().clone()


def _is_aligned(x: Tensor) -> bool:
    """Whether `x` can be read four floats at a time."""
    along = -1 if x.strides[-1] == 1 else -2
    others = (*x.strides[:-2], x.strides[-3 - along])
    return (
        x.offset % 4 == 0 and x.shape[along] % 4 == 0 and all(stride % 4 == 0 for stride in others)
    )


def gemm(
    a: Tensor,
    b: Tensor,
    epilogue: Epilogue = PLAIN,
    *,
    eps: float | None = None,
    fixed_b: bool = False,
    parts: bool = False,
) -> Tensor:
    """a·bᵀ: [rows, depth] and [columns, depth] give [rows, columns]. Both may have one more axis, a batch.

    With `eps`, each row of `a` is first divided by sqrt(mean(a²) + eps). `fixed_b` says that b rarely changes, so its
    packed form is worth keeping. With `parts`, the result has a first axis that is still to be summed.
    """
    a, b = _with_unit_stride(a), _with_unit_stride(b)
    device = a.storage.device
    (height, depth), width = a.shape[-2:], b.shape[-2]
    shape = (*a.shape[:-1], width // 2 if epilogue.activation == "swiglu" else width)
    single, along_rows = len(a.shape) == 2, a.strides[-1] == b.strides[-1] == 1
    few = height <= (12 if device.is_cpu else 32) and (
        device.is_cpu or (_is_aligned(a) and _is_aligned(b))
    )
    # Splitting into halves takes one more launch if b's split is kept, and up to six if not.
    large = min(height, width, depth) >= 128 and height * width * depth >= 1 << (
        26 if fixed_b else 30
    )
    if single and along_rows and few and depth >= 64:
        out = _dots(a, b, epilogue, eps, allocate((1, *shape), device))
    elif single and device.has_ptx and large:
        out = _halves(a, b, epilogue, eps, fixed_b, shape)
    else:
        if eps is not None:
            a = normalize_rows(a, None, None, eps, False)
        out = (_cpu_tiles if device.is_cpu else _gpu_tiles)(a, b, epilogue, shape)
    if parts:
        return out
    return out.sum(0) if out.shape[0] > 1 else out.restride(shape, out.strides[1:])


def _dots(a: Tensor, b: Tensor, epilogue: Epilogue, eps: float | None, out: Tensor) -> Tensor:
    device, (height, depth), width = a.storage.device, a.shape, b.shape[0]
    values: dict[str, Any] = {"normalize": eps is not None}
    if device.is_cpu:
        group, values["tile_rows"] = 1, 1 if height == 1 else 4
        groups: tuple[int, ...] = (ceil_div(width, 16),)
    else:
        group, tile_rows = 256, 1 if height == 1 else 4 if height <= 16 or not device.has_ptx else 8
        team = 32 if height > 1 or depth < 256 else 64 if width > 1024 or depth < 512 else 128
        values |= {"tile_rows": tile_rows, "team": team, "fixed_depth": depth}
        groups = ceil_div(width, 4 * group // team), ceil_div(height, tile_rows)
    operands = a, b, a.strides[0], b.strides[0], depth, eps or 0
    epilogue.launch("generic/dots.cl", "dots", groups, group, out, *operands, **values)
    return out


def _span(depth: int, tiles: int, wanted_tiles: int, shortest: int, epilogue: Epilogue) -> int:
    """Terms per part. When too few output tiles would leave the device idle, a long sum is cut into parts."""
    parts = (
        max(1, min(wanted_tiles // max(tiles, 1), depth // shortest)) if epilogue is PLAIN else 1
    )
    return max(32, ceil_div(depth, 32 * parts) * 32)


def _batch_arguments(a: Tensor, b: Tensor, span: int) -> tuple[int, ...]:
    if len(a.shape) == 2:
        return a.shape[1], span, 1, 0, *a.strides, 0, *b.strides
    return a.shape[2], span, a.shape[0], *a.strides, *b.strides


def _cpu_tiles(a: Tensor, b: Tensor, epilogue: Epilogue, shape: tuple[int, ...]) -> Tensor:
    device, (height, depth), width = a.storage.device, a.shape[-2:], b.shape[-2]
    batch = a.shape[0] if len(a.shape) == 3 else 1
    vectors = 4 if width > 32 else 1
    panels = ceil_div(width, 16 * vectors)
    # Tall blocks pay for packing less often, but every core needs a few.
    for_all_cores = min(ceil_div(4 * device.units, max(panels * batch, 1)), height // 96)
    blocks = max(ceil_div(height, CPU_MOST_ROWS), for_all_cores, 1)
    block_rows = max(6, ceil_div(height, 6 * blocks) * 6)
    span = _span(depth, panels * blocks * batch, 2 * device.units, 1024, epilogue)
    out = allocate((max(1, ceil_div(depth, span)), *shape), device)
    groups = panels, ceil_div(height, block_rows), batch * out.shape[0]
    values = {"vectors": vectors, "a_transposed": a.strides[-1] != 1, "most_rows": CPU_MOST_ROWS}
    operands = a, b, block_rows, *_batch_arguments(a, b, span)
    epilogue.launch("cpu/matmul.cl", "matmul", groups, 1, out, *operands, **values)
    return out


def _gpu_tiles(a: Tensor, b: Tensor, epilogue: Epilogue, shape: tuple[int, ...]) -> Tensor:
    device, (height, depth), width = a.storage.device, a.shape[-2:], b.shape[-2]
    batch = a.shape[0] if len(a.shape) == 3 else 1
    large = (
        min(height, width) > 32
        and ceil_div(height, 64) * ceil_div(width, 64) * batch >= device.units
    )
    tile = 64 if large else 32
    tiles = ceil_div(height, tile) * ceil_div(width, tile)
    span = _span(depth, tiles * batch, 4 * device.units, 256, epilogue)
    out = allocate((max(1, ceil_div(depth, span)), *shape), device)
    values = {
        "tile": tile,
        "a_transposed": a.strides[-1] != 1,
        "b_transposed": b.strides[-1] != 1,
        "aligned": _is_aligned(a) and _is_aligned(b),
        "small_local": device.local_bytes < 64 << 10,
    }
    groups = tiles, 1, batch * out.shape[0]
    epilogue.launch(
        "gpu/matmul.cl", "matmul", groups, 128, out, a, b, *_batch_arguments(a, b, span), **values
    )
    return out


def _split(x: Tensor, eps: float | None = None) -> Tensor:
    """The operand as pairs of halves (gpu/split_halves.cl)."""
    device, (height, depth) = x.storage.device, x.shape
    blocks = ceil_div(depth, 32)
    halves = allocate((height * (blocks * 32 + 1),), device)
    if x.strides[1] != 1 and eps is not None:
        x = x.detach().contiguous()
    options: dict[str, Any] = {"device": device, "group": 256, "aligned": _is_aligned(x)}
    if x.strides[1] == 1:
        team = 32 if depth <= 2048 else 256
        split = kernel("gpu/split_halves.cl", "split_rows", team=team, **options)
        split(
            ceil_div(height * team, 256),
            halves,
            x,
            height,
            depth,
            x.strides[0],
            -1 if eps is None else eps,
        )
    else:
        split = kernel("gpu/split_halves.cl", "split_columns", **options)
        peaks = column_max_abs(x.detach().T)
        split((blocks, ceil_div(height, 32)), halves, x, peaks, height, depth, x.strides[1])
    return halves


def _halves_tiling(device: Device, area: int) -> tuple[int, int, int, int]:
    """A work-group's rows and columns, a warp's rows, and the stages: the largest tiles that fill the device."""
    if area >= 128 * 128 * 2 * device.units and device.local_bytes >= 96 << 10:
        return 64, 128, 64, 3
    return (64, 64, 32, 3) if area >= 64 * 64 * device.units else (32, 64, 16, 4)


def _halves(
    a: Tensor,
    b: Tensor,
    epilogue: Epilogue,
    eps: float | None,
    fixed_b: bool,
    shape: tuple[int, ...],
) -> Tensor:
    device, (height, depth), width = a.storage.device, a.shape, b.shape[0]
    area = height * width * (max(1, depth // 1024) if epilogue is PLAIN else 1)
    high, wide, warp_rows, stages = _halves_tiling(device, area)
    tiles = ceil_div(height, high) * ceil_div(width, wide)
    span = _span(depth, tiles, 2 * device.units, 1024, epilogue)
    out = allocate((ceil_div(depth, span), *shape), device)
    operands = (
        _split(a, eps),
        derived(_split, [b]) if fixed_b else _split(b),
        ceil_div(depth, 32),
        span // 32,
    )
    values = {
        "high": high,
        "wide": wide,
        "warp_rows": warp_rows,
        "stages": stages,
        "short": span <= 512,
    }
    group = high // warp_rows * wide
    epilogue.launch(
        "gpu/matmul_halves.cl",
        "matmul_halves",
        (tiles, 1, out.shape[0]),
        group,
        out,
        *operands,
        **values,
    )
    return out
