"""Saving and loading named tensors as safetensors files, which hold data and never code."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from .tensor import DeviceSpec, Tensor, tensor


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace `path` in one step: a crash or a full disk leaves the earlier file whole.

    Args:
        path: The file to write.
        content: All of its bytes.
    """
    path = Path(path)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def save(
    tensors: Mapping[str, Any],
    path: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a flat dict of tensors or arrays, such as a state dict, atomically.

    Args:
        tensors: The values by name.
        path: The safetensors file to write.
        metadata: Text to keep in the file's header.
    """
    arrays = {name: np.asarray(value, order="C") for name, value in tensors.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise TypeError(
                f"save takes a flat dict of tensors, "
                f"but {name!r} is a {type(tensors[name]).__name__}"
            )
    write_atomically(path, safetensors.numpy.save(arrays, dict(metadata) if metadata else None))


def load_arrays(path: str | os.PathLike[str]) -> dict[str, np.ndarray[Any, Any]]:
    """Read the safetensors file `path` into NumPy arrays, without opening a device."""
    if not Path(path).is_file():
        found = "a folder" if Path(path).is_dir() else "nothing"
        raise FileNotFoundError(f"expected a safetensors file at {path}, found {found}")
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is not a whole safetensors file of NumPy's types: {error}"
        ) from None


def load(path: str | os.PathLike[str], device: DeviceSpec = None) -> dict[str, Tensor]:
    """Read a safetensors file onto a device.

    Args:
        path: The file.
        device: By default, the current one.
    """
    return {name: tensor(array, device=device) for name, array in load_arrays(path).items()}
