"""NVIDIA's real limits and abilities are not those that OpenCL reports."""

import re

import pyopencl as cl

_ADDED_LOCAL_BYTES = 128
HOPPER_ONLY = "//sm_90a "


def generation(handle: cl.Device) -> int:
    """The major compute capability, or 0 for a device of another vendor."""
    if "cl_nv_device_attribute_query" not in handle.extensions:
        return 0
    return int(handle.compute_capability_major_nv)


def has_ptx(handle: cl.Device) -> bool:
    """Whether inline PTX may use TF32 tensor cores and asynchronous copies, as from Ampere on."""
    return generation(handle) >= 8


def has_fast_tensor_cores(handle: cl.Device) -> bool:
    """Whether three products on tensor cores beat one in float32, as on the A100 and the H100.

    By their data sheets, GeForce cards do TF32 no faster than float32, and FP16 twice as fast.
    """
    return 8 <= generation(handle) <= 10 and handle.compute_capability_minor_nv == 0


def with_register_limit(text: str) -> tuple[str, list[str]]:
    """The text and the build options that give a kernel's `#pragma max_registers N` its effect.

    The compiler takes up to 255 for a work-item, even where a few less would let another work-group
    run beside it. It ignores its own option if the kernel states its work-group's size.
    """
    limit = re.search(r"^#pragma max_registers (\d+)", text, re.MULTILINE)
    if not limit:
        return text, []
    any_size = re.sub(r"__attribute__\(\(reqd_work_group_size\(.*?\)\)\)", "", text)
    return any_size, [f"-cl-nv-maxrregcount={limit[1]}"]


def has_wgmma(handle: cl.Device) -> bool:
    """Whether kernels may use Hopper's asynchronous tensor-core instruction (see `for_hopper`)."""
    return generation(handle) == 9


def for_hopper(ptx: bytes) -> bytes:
    """A kernel's compiled PTX, with the instructions that it marks as HOPPER_ONLY switched on.

    OpenCL compiles for sm_90, which lacks `wgmma`. So a kernel writes such instructions as
    comments, and its PTX, which is the driver's form of a binary, is loaded again for sm_90a.
    """
    retargeted = re.sub(rb"(?m)^\.target sm_90\b", b".target sm_90a", ptx)
    return retargeted.replace(HOPPER_ONLY.encode(), b"")


def added_local_bytes(handle: cl.Device) -> int:
    """The most that the driver adds to a kernel's arrays, to keep them off the null address."""
    return _ADDED_LOCAL_BYTES if generation(handle) else 0


def max_local_bytes(handle: cl.Device) -> int:
    """A work-group's local memory. Hopper reports 48 KB, yet takes static arrays of twice that."""
    return (96 << 10) + _ADDED_LOCAL_BYTES if generation(handle) == 9 else handle.local_mem_size
