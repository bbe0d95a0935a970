"""Compiled programs on disk, for drivers that are not known to keep their own.

pyopencl has two caches for this and for its launch code. Both raise if their folder is unusable,
and one waits a minute for each kernel on a lock file that a killed process left behind. They are
turned off. Here a file appears whole or not at all, so there is no lock; it carries a checksum,
since a damaged binary can crash a driver; and any failure only means compiling again.
"""

import contextlib
import hashlib
import tempfile
from pathlib import Path

import platformdirs
import pyopencl as cl
import pyopencl.characterize

from . import nvidia

_OPTIONS = ["-w"]
_CHECKSUM_BYTES = 32

_USER_WANTS_CACHE = not cl._PYOPENCL_NO_CACHE  # the variable PYOPENCL_NO_CACHE
cl._PYOPENCL_NO_CACHE = True


def built_program(context: cl.Context, text: str) -> cl.Program:
    """`text`, compiled for the context's one device."""
    (device,) = context.devices
    text, extra = nvidia.with_register_limit(text) if nvidia.generation(device) else (text, [])
    options = _OPTIONS + extra
    if not _USER_WANTS_CACHE or pyopencl.characterize.has_src_build_cache(device):
        return _built(cl.Program(context, text), options)
    path = _path(device, text)
    with contextlib.suppress(OSError, cl.Error):
        if binary := _read(path):
            return _built(cl.Program(context, [device], [binary]), options)
    program = _built(cl.Program(context, text), options)
    with contextlib.suppress(OSError, cl.Error):
        _write(path, program.binaries[0])
    return program


def _built(program: cl.Program, options: list[str]) -> cl.Program:
    program.build(options)
    return program


def _path(device: cl.Device, text: str) -> Path:
    compiler = device.platform.version, device.name, device.version, device.driver_version
    digest = hashlib.sha256(repr((compiler, _OPTIONS, text)).encode()).hexdigest()
    return platformdirs.user_cache_path("rmat-cl", appauthor=False) / "kernels" / digest


def _read(path: Path) -> bytes | None:
    stored = path.read_bytes()
    binary = stored[_CHECKSUM_BYTES:]
    return binary if stored[:_CHECKSUM_BYTES] == hashlib.sha256(binary).digest() else None


def _write(path: Path, binary: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(hashlib.sha256(binary).digest() + binary)
        draft.replace(path)
