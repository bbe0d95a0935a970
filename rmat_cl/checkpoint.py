"""Saving and loading named tensors as safetensors files, which hold data and never code."""

import errno
import os
import shutil
import uuid
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from .complex_numbers.creation import tensor
from .runtime.recording import prevent_replay
from .tensor import DeviceSpec, Tensor

CHECKSUM = "rmat_cl.crc32"  # its key in the header's metadata, which other readers ignore
MAX_DRAFT_NAME = 50  # characters of a file's name that its draft repeats


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` in one step: a crash or a full disk leaves the earlier file whole.

    The file keeps its permissions, and a symbolic link goes on leading to it.

    Args:
        path: The file to write.
        content: All of its bytes.
    """
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            target.write_bytes(content)
        else:
            _replace(target, content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace(target: Path, content: bytes) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".{target.name[-MAX_DRAFT_NAME:]}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_permissions(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(source: Path, draft: Path) -> None:
    """As far as this user may set them, and the file system has them."""
    if hasattr(os, "chown"):
        held = source.stat()
        with suppress(OSError):
            os.chown(draft, -1, held.st_gid)
            os.chown(draft, held.st_uid, -1)
    with suppress(OSError):
        shutil.copystat(source, draft)  # with access control lists
        os.utime(draft)


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    """The CRC-32 of every name, type, shape and value, in the order of names."""
    crc = 0
    for name, array in sorted(arrays.items()):
        stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        crc = zlib.crc32(f"{name} {stored.dtype.name} {list(array.shape)}".encode(), crc)
        crc = zlib.crc32(stored.reshape(-1).view(np.uint8).data, crc)
    return f"{crc:08x}"


def save(
    tensors: Mapping[str, Any],
    path: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a flat dict of tensors, such as a state dict, atomically and with a checksum.

    Args:
        tensors: The values by name.
        path: The safetensors file to write.
        metadata: Text to keep in the file's header.
    """
    arrays = {name: np.asarray(value, order="C") for name, value in tensors.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufc":
            raise TypeError(
                f"save takes a flat dict of tensors, "
                f"but {name!r} is a {type(tensors[name]).__name__}"
            )
    header = {**(metadata or {}), CHECKSUM: _checksum(arrays)}
    write_atomically(path, safetensors.numpy.save(arrays, header))


def load_arrays(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """Read the safetensors file `path` into NumPy arrays, without opening a device.

    A file that has a checksum must match it.
    """
    prevent_replay("it reads a file")
    if not Path(path).is_file():
        found = "a folder" if Path(path).is_dir() else "nothing"
        raise FileNotFoundError(f"expected a safetensors file at {path}, found {found}")
    try:
        with safetensors.safe_open(path, "np") as file:
            stated = (file.metadata() or {}).get(CHECKSUM)
            arrays: dict[str, NDArray[Any]] = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is not a whole safetensors file of NumPy's types: {error}"
        ) from None
    if stated is not None and stated != _checksum(arrays):
        raise ValueError(
            f"{path} is damaged: its contents do not match its checksum; restore it from a copy"
        )
    return arrays


def load(path: str | os.PathLike[str], device: DeviceSpec = None) -> dict[str, Tensor]:
    """Read a safetensors file onto a device.

    Args:
        path: The file.
        device: By default, the current one.
    """
    return {name: tensor(array, device=device) for name, array in load_arrays(path).items()}
