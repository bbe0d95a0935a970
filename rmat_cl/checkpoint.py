"""Saving and loading named tensors as safetensors files, which hold data and never code."""

import errno
import json
import os
import shutil
import uuid
import zipfile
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
STRUCTURE = "rmat_cl.structure"  # JSON, as a tensor of bytes: where the others stand in a nest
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


def _take_apart(value: Any, path: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """`value` for JSON, with its tensors moved to `arrays`, each under its path."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    prefix = f"{path}/" if path else ""
    if isinstance(value, Mapping):
        pairs = [(_take_apart(key, path, {}), item) for key, item in value.items()]
        if any(isinstance(key, dict) for key, _ in pairs):
            raise TypeError(
                f"save takes dicts whose keys are text or numbers, but {path!r} has others"
            )
        return {"dict": [[key, _take_apart(item, f"{prefix}{key}", arrays)] for key, item in pairs]}
    if isinstance(value, list | tuple):
        items = [_take_apart(item, f"{prefix}{at}", arrays) for at, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    array = np.asarray(value if hasattr(value, "__array__") else None, order="C")
    if array.dtype.kind not in "biufc":
        raise TypeError(
            "save takes tensors, numbers and text, in dicts, lists and tuples, but "
            f"{path or 'this'!r} is a {type(value).__name__}; of a model or an optimiser, "
            "save its state_dict()"
        )
    if isinstance(value, np.generic) and array.dtype.kind != "c":
        return value.item()
    while path in arrays or path == STRUCTURE:  # keys such as 1 and "1" give one path
        path += "'"
    arrays[path] = array
    return {"tensor": path}


def _put_together(part: Any, tensors: Mapping[str, Tensor]) -> Any:
    match part:
        case {"tensor": path}:
            return tensors[path]
        case {"dict": pairs}:
            return {key: _put_together(item, tensors) for key, item in pairs}
        case {"list": items} | {"tuple": items}:
            return (list if "list" in part else tuple)(_put_together(x, tensors) for x in items)
    return part


def _is_flat(structure: Any, arrays: Mapping[str, NDArray[Any]]) -> bool:
    """Whether it is a dict of just the arrays, each under its own name."""
    return bool(structure == {"dict": [[name, {"tensor": name}] for name in arrays]})


def save(
    tensors: Any, path: str | os.PathLike[str], metadata: Mapping[str, str] | None = None
) -> None:
    """Write a state dict, or a checkpoint that holds several, atomically and with a checksum.

    Args:
        tensors: Tensors, arrays, numbers, text and None, nested in dicts, lists and tuples.
        path: The safetensors file to write.
        metadata: Text to keep in the file's header.
    """
    arrays: dict[str, NDArray[Any]] = {}
    structure = _take_apart(tensors, "", arrays)
    if not _is_flat(structure, arrays):
        arrays[STRUCTURE] = np.frombuffer(json.dumps(structure).encode(), np.uint8)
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
        if zipfile.is_zipfile(path):
            raise ValueError(
                f"{path} is a zip archive, as torch.save writes; load it with PyTorch, and write "
                "its state dict with safetensors.torch.save_file"
            ) from None
        raise ValueError(
            f"{path} is not a whole safetensors file of NumPy's types: {error}"
        ) from None
    if stated is not None and stated != _checksum(arrays):
        raise ValueError(
            f"{path} is damaged: its contents do not match its checksum; restore it from a copy"
        )
    return arrays


def load(
    path: str | os.PathLike[str],
    device: DeviceSpec = None,
    *,
    map_location: DeviceSpec = None,
    weights_only: bool | None = None,
) -> Any:
    """Read what `save` wrote, or any safetensors file, onto a device.

    Args:
        path: The file.
        device: By default, the current one.
        map_location: PyTorch's name for it. There "cpu" only keeps a file from needing a GPU, so
            that too means the current device.
        weights_only: Changes nothing: a file never holds code.
    """
    if device is None and map_location != "cpu":
        device = map_location
    arrays = load_arrays(path)
    structure = arrays.pop(STRUCTURE, None)
    tensors = {name: tensor(array, device=device) for name, array in arrays.items()}
    if structure is None:
        return tensors
    try:
        return _put_together(json.loads(structure.tobytes()), tensors)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged: its {STRUCTURE} does not fit its tensors: {error}"
        ) from None
