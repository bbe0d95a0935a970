"""Tuning of the kernels that walk over elements: maps, copies, random draws and foreach launches.

On a CPU a work-group is one work-item, so its share of the work is a long run of elements.
"""

from dataclasses import dataclass

from ...runtime.device import Device


@dataclass(frozen=True, eq=False)  # hashed by identity: it keys a cache at every launch
class ElementwiseTuning:
    """generic/elementwise.cl."""

    group: int
    run: int  # elements per work-item on a CPU; a GPU's takes one vector
    many: int  # from this many elements on, simple layouts are worth a kernel of their own
    max_cached_row: int = 8192  # elements of a strided row whose lines stay in a CPU's cache
    max_passes: int = 9  # that it may make over the lines of a longer one

    @classmethod
    def default(cls, device: Device) -> "ElementwiseTuning":
        if device.is_cpu:
            return cls(group=1, run=8192, many=1 << 17)
        return cls(group=256, run=8192, many=1 << 22)


@dataclass(frozen=True)
class CopyTuning:
    """generic/transpose.cl, generic/join.cl and the driver's own copy."""

    transpose_group: int
    transpose_tile: int  # the side of the square that a work-group moves
    join_group: int
    join_elements: int  # per work-group
    join_sources: int = 8  # tensors per launch
    min_transpose_side: int = 8  # narrower matrices go through the elementwise kernel
    min_transpose_elements: int = 0  # in a recording so do smaller ones, to be fused
    max_driver_bytes: int = 1 << 18  # the driver's copy needs no kernel, but uses one core of a CPU

    @classmethod
    def default(cls, device: Device) -> "CopyTuning":
        if device.is_cpu:
            return cls(transpose_group=1, transpose_tile=128, join_group=1, join_elements=16384)
        return cls(
            transpose_group=128,
            transpose_tile=32,
            join_group=256,
            join_elements=2048,
            min_transpose_elements=1 << 18,
        )


@dataclass(frozen=True)
class RandomTuning:
    """generic/draw.cl and generic/dropout.cl. A GPU's dropout masks depend on `group`."""

    group: int
    draws: int  # per work-group
    many_draws: int  # per work-group, in a tensor of at least `many` elements
    dropout_elements: int  # per work-group
    many: int = 1 << 20

    @classmethod
    def default(cls, device: Device) -> "RandomTuning":
        if device.is_cpu:
            return cls(group=1, draws=4096, many_draws=4096, dropout_elements=8192)
        return cls(group=256, draws=256, many_draws=1024, dropout_elements=1024)


@dataclass(frozen=True)
class ForeachTuning:
    """Launches over many tensors (include/foreach.cl), and among them the sums of gradients."""

    group: int
    chunk: int  # elements per work-group
    flat_chunk: int  # the same for sums of at most `flat_parts` parts that pass `flat_elements`
    # The buffers that a kernel may take. Most launches need few, and each costs the host some time.
    # 64 fit the 1,024 bytes of arguments that every device allows.
    slots: tuple[int, ...] = (4, 16, 64)
    terms: int = 12  # of other sums, that a GPU's work-item loads before it adds them
    min_width: int = 8  # elements for a work-group, however many parts they have
    line_width: int = 32  # the same, but whole cache lines, for a sum of `many_elements` or more
    many_elements: int = 512
    flat_parts: int = 8
    flat_elements: int = 1 << 20
    # A parameter's sum waits for the one launch at the end of the backward pass, unless it holds
    # much memory or wants more work-groups.
    max_deferred_elements: int = 2 << 20
    max_deferred_parts: int = 4096

    @classmethod
    def default(cls, device: Device) -> "ForeachTuning":
        if device.is_cpu:
            return cls(group=1, chunk=16384, flat_chunk=512)
        if device.packs_arguments:  # unpacking 64 takes so many registers that two launches win
            return cls(group=256, chunk=1024, flat_chunk=2048, slots=(4, 16))
        return cls(group=256, chunk=1024, flat_chunk=2048)
