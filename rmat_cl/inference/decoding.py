"""Ops for generating one token at a time: attention over a cache, and sampling. They have no gradients."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..launch.grid import ceil_div
from ..ops.copying import empty
from ..ops.linear import dense_rows
from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import DeviceSpec, Tensor, allocate, int32

LARGEST_CACHED_HEAD = 512


class Cache(NamedTuple):
    """Keys and values, each pair in one layout: the history once per series, and each path's own tokens."""

    past_keys: Tensor  # [series, past, heads, dim]
    past_values: Tensor
    own_keys: Tensor  # [series, paths, slots, heads, dim]
    own_values: Tensor

    @classmethod
    def empty(
        cls,
        series: int,
        past: int,
        paths: int,
        slots: int,
        heads: int,
        dim: int,
        device: DeviceSpec = None,
    ) -> Cache:
        """Room for a history and for `slots` tokens per path. A head's tokens lie together, to stream well."""
        past_keys, past_values = (
            empty(series, heads, past, dim, device=device).transpose(1, 2) for _ in range(2)
        )
        own_keys, own_values = empty(2, series, paths, heads, slots, dim, device=device).transpose(
            3, 4
        )
        return cls(past_keys, past_values, own_keys, own_values)

    def fill(self, keys: Tensor, values: Tensor) -> None:
        """Store the history."""
        self.past_keys.copy_(keys.detach())
        self.past_values.copy_(values.detach())


def cached_attention(
    q: Tensor, cache: Cache, step: Tensor | None = None, new: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """One query per path, [series, paths, heads, dim], over the history and that path's own tokens.

    Those are all its slots, or the first `step` (an int32 on the device). `new` holds one more key and value, shaped
    like q, which are attended to and stored in the next slot.
    """
    (series, paths, heads, dim), device, slots = q.shape, q.device, cache.own_keys.shape[2]
    past = cache.past_keys.shape[1]
    expected = (
        2 * [(series, past, heads, dim)]
        + 2 * [(series, paths, slots, heads, dim)]
        + 2 * [q.shape] * bool(new)
    )
    if (found := [x.shape for x in (*cache, *(new or ()))]) != expected:
        raise ValueError(
            f"queries of shape {q.shape} expect keys and values of shapes {expected}, got {found}"
        )
    pairs = [cache[:2], cache[2:], *([new] if new else [])]
    if dim > LARGEST_CACHED_HEAD or any(
        k.strides != v.strides or (k.strides[-1] != 1 and k.numel()) for k, v in pairs
    ):
        raise ValueError(
            f"expected keys and values in one layout, with dense heads of at most {LARGEST_CACHED_HEAD}"
        )
    q, *fresh = (x.detach().reshape(series * paths, heads * dim) for x in (q, *(new or ())))
    q = dense_rows(q)
    strides = (
        q.strides[0],
        fresh[0].strides[0] if new else 0,
        *cache.past_keys.strides[:3],
        *cache.own_keys.strides[:4],
    )
    aligned = all(n % 4 == 0 for n in (dim, *strides, *(x.offset for x in (q, *fresh, *cache))))
    run, tile_paths = _cached_kernel(device, series * heads, paths, dim, aligned)
    out = allocate((series, paths, heads, dim), device)
    tensors = out, q, *cache, *(fresh or (None, None)), step
    sizes = paths, heads, past, slots if step is None else 0, slots
    run(series * heads * ceil_div(paths, tile_paths), *tensors, *strides, *sizes, dim**-0.5)
    return out


def _cached_kernel(
    device: Device, histories: int, paths: int, dim: int, aligned: bool
) -> tuple[Kernel, int]:
    """The kernel, and how many paths one of its work-groups takes."""
    if device.is_cpu:
        return kernel(
            "cpu/cached_attention.cl",
            "cached_attention",
            device=device,
            group=1,
            dim=dim,
            tile_paths=32,
        ), 32
    team = 8 if dim <= 64 else 16 if dim <= 128 else 32
    chunks = ceil_div(dim, 4 * team)
    group, tile_paths, batch = 256 if dim <= 128 else 64, 1, 1
    if device.has_ptx:
        # Paths in one work-group share their reads of the history, but a few groups cannot fill the device.
        for n in (2, 4):
            if n <= paths and n * chunks <= 8 and histories * paths >= n * device.units // 2:
                tile_paths = n
        crowded = histories * ceil_div(paths, tile_paths) > 2 * device.units
        group, batch = (64, 8) if crowded else (256, 16 if tile_paths == 1 else 8)
    values = {
        "team": team,
        "aligned": aligned,
        "batch": max(1, batch // chunks),
        "tile_paths": tile_paths,
    }
    run = kernel(
        "gpu/cached_attention.cl", "cached_attention", device=device, group=group, dim=dim, **values
    )
    return run, tile_paths


def sample(
    logits: Tensor,
    seeds: Tensor,
    counter: int = 0,
    step: Tensor | None = None,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    out: Tensor | None = None,
) -> Tensor:
    """Draw an index from each row of logits [series, paths, choices], as int32 [series, paths].

    top_k (0: all) keeps the k likeliest, ties included. top_p then keeps those with at most that share of probability
    above them. A draw depends only on its row's logits, `seeds[series]` (int64), the path, and counter + step.
    """
    if logits.ndim != 3 or seeds.shape != logits.shape[:1] or not 0 < logits.shape[2] <= 2**24:
        raise ValueError(
            f"expected logits [series, paths, choices] and seeds [series], got {logits.shape} and {seeds.shape}"
        )
    if not (0 < temperature < math.inf and top_k >= 0 and 0 <= top_p <= 1):
        raise ValueError(
            f"expected temperature > 0, top_k >= 0 and top_p in [0, 1], got {temperature}, {top_k} and {top_p}"
        )
    (series, paths, width), device = logits.shape, logits.device
    out = allocate((series, paths), device, int32) if out is None else out
    if out.shape != (series, paths) or not out.is_contiguous():
        raise ValueError(f"expected a dense `out` of shape {(series, paths)}, got {out.shape}")
    rows = dense_rows(logits.detach().reshape(series * paths, width))
    aligned = all(n % 4 == 0 for n in (width, rows.offset, rows.strides[0]))
    group, lanes = (
        (1, 16)
        if device.is_cpu
        else (256 if series * paths <= device.units else 64, 4 if aligned else 1)
    )
    run = kernel("generic/sample.cl", "sample", device=device, group=group, team=group, lanes=lanes)
    settings = counter, 1 / temperature, top_k if top_k < width else 0, top_p
    noisy = allocate(rows.shape, device)
    run(
        series * paths,
        out,
        noisy,
        rows,
        seeds.contiguous(),
        step,
        rows.strides[0],
        paths,
        *settings,
        width,
    )
    return out
