"""Which schedule of flash attention runs, and in which tiles."""

import functools
from typing import NamedTuple

from ..runtime.device import Device
from .grid import GPU_LANES, ceil_div, round_up
from .tuning import tuning
from .tuning.attention import AttentionTuning, GpuAttentionTuning

Section = AttentionTuning | GpuAttentionTuning


class Tiling(NamedTuple):
    """The values that a schedule's template reads."""

    flash: str  # the schedule's file
    group: int
    block: int  # tokens that one work-group keeps
    tile: int  # tokens that pass by at a time
    chunk: int  # of a head's dimensions, for one work-group
    chunks: int
    slice_dim: int = 0  # of those, in local memory at a time; only the portable schedule has it
    max_registers: int = 0  # only the schedule in halves has it


def section_of(device: Device) -> Section:
    """The numbers of the device's schedule."""
    tuned = tuning(device)
    return tuned.attention if device.is_cpu or tuned.tensor_cores.attention else tuned.gpu_attention


@functools.cache
def tiling_for(device: Device, tuned: Section, dim: int, parts: int, backward: bool) -> Tiling:
    """For keys of `parts` parts with `dim` floats each."""
    if isinstance(tuned, GpuAttentionTuning):
        return _portable(tuned, dim, parts, backward)
    narrow = tuned.narrow_backward if backward else tuned.narrow_forward
    if device.is_cpu:
        block, tile = narrow[0] if dim <= tuned.narrow_floats else tuned.wide[0]
        return Tiling("cpu/flash_attention.cl", 1, block, tile, dim, 1)
    chunks = ceil_div(dim, tuned.chunk_floats // parts)
    chunk = round_up(ceil_div(dim, chunks), 8)
    for block, tile in narrow if parts * chunk <= tuned.narrow_floats else tuned.wide:
        # The largest that fits. A warp keeps 16 tokens.
        tiling = Tiling("gpu/flash_attention_tf32.cl", 2 * block, block, tile, chunk, chunks)
        if _tf32_local_bytes(tiling, parts, backward) <= device.local_bytes:
            break
    return tiling


def tiling_in_halves(
    device: Device, tuned: Section, dim: int, parts: int, tokens: int, backward: bool
) -> Tiling | None:
    """For attention without a mask or dropout over at most `tokens`, if that schedule suits it.

    It scales 16 tokens alike, so a hidden token could change how the others are rounded.
    """
    value_floats = round_up(dim, 16)
    if not isinstance(tuned, AttentionTuning) or parts * value_floats > tuned.halves_floats:
        return None
    per_token = (parts + 1) * value_floats + 4  # in local memory
    if backward:
        per_token += parts * value_floats + 32
    for block in tuned.halves_blocks:
        is_needed = tokens > block // 2 or block == tuned.halves_blocks[-1]
        if is_needed and 4 * block * per_token <= device.local_bytes:
            template = "gpu/flash_attention_halves.cl"
            return Tiling(template, 2 * block, block, block, dim, 1, 0, tuned.halves_registers)
    return None


def tiling_for_few(tuned: Section, dim: int, groups: int) -> Tiling | None:
    """For an aligned forward pass without dropout, if its usual `groups` leave the device idle."""
    if not isinstance(tuned, AttentionTuning) or groups > tuned.few_groups:
        return None
    if not tuned.narrow_floats < dim <= tuned.chunk_floats:
        return None
    warps = tuned.few_warps
    return Tiling("gpu/flash_attention_few.cl", 32 * warps, 16, 16 * warps, dim, 1)


def _portable(tuned: GpuAttentionTuning, dim: int, parts: int, backward: bool) -> Tiling:
    if dim <= tuned.narrow_dim:
        chosen = tuned.narrow_backward if backward else tuned.narrow_forward
    else:
        chosen = tuned.wide_backward if backward else tuned.wide_forward
    block, tile, group = chosen
    least = max(8, GPU_LANES * group // block)  # so that each work-item has a vector of each sum
    if backward:
        least = max(least, GPU_LANES * group // (tile * parts))
    padded = 1 << (dim - 1).bit_length()
    chunk = max(least, min(tuned.chunk_floats // parts, padded))
    slice_dim = max(least, min(tuned.slice_floats // parts, chunk))
    if backward and tile > tuned.max_tile_of_full_slices:
        slice_dim = max(8, slice_dim // 2)
    template = "gpu/flash_attention_backward.cl" if backward else "gpu/flash_attention.cl"
    return Tiling(template, group, block, tile, chunk, ceil_div(dim, chunk), slice_dim)


def _tf32_local_bytes(tiling: Tiling, parts: int, backward: bool) -> int:
    """An upper bound on the local arrays of gpu/flash_attention_tf32.cl."""
    qk_stride = parts * tiling.chunk + 4
    v_stride = tiling.chunk + 4
    per_kept_token = qk_stride + 3
    if backward:
        per_kept_token += v_stride + tiling.tile + 4
    per_passing_token = qk_stride + v_stride + v_stride // 4 + 2
    return 4 * (tiling.block * per_kept_token + tiling.tile * per_passing_token)
