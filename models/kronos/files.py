"""The MQL5 weight folder. Nothing in it is run, and nothing is taken on trust."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import rmat_cl as rc

from ..forecasting.checkpoints import write_json
from ..runs.ranks import Arrays

MANIFEST = "manifest.json"


def read_mql5(folder: Path, manifest: Mapping[str, Any]) -> Arrays:
    """An MQL5 weight folder: a raw little-endian float32 file for each tensor in the manifest."""
    try:
        entries = [
            (name, folder / entry["file"], tuple(entry["shape"]))
            for name, entry in manifest["tensors"].items()
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{folder / MANIFEST} should map 'tensors' to a 'file' and a 'shape' each"
        ) from error
    arrays = {}
    for name, path, shape in entries:
        if path.resolve().parent != folder.resolve():
            raise ValueError(f"{folder / MANIFEST} points outside its folder for {name}, to {path}")
        if not all(isinstance(size, int) and size > 0 for size in shape):
            raise ValueError(f"{folder / MANIFEST} gives {name} the impossible shape {list(shape)}")
        expected = 4 * math.prod(shape)
        found = path.stat().st_size
        if found != expected:
            raise ValueError(
                f"{path} should hold {expected:,} bytes for the shape {list(shape)}, "
                f"found {found:,}"
            )
        arrays[name] = np.fromfile(path, "<f4").reshape(shape)
    return arrays


def write_mql5(folder: Path, arrays: Arrays, header: Mapping[str, Any]) -> None:
    # Without a manifest, a half-replaced folder cannot be mistaken for a whole one.
    (folder / MANIFEST).unlink(missing_ok=True)
    tensors = {}
    for name, array in arrays.items():
        file = re.sub(r"[^A-Za-z0-9]", "_", name) + ".bin"
        rc.write_atomically(folder / file, array.astype("<f4").tobytes())
        tensors[name] = {
            "file": file,
            "shape": list(array.shape),
            "dtype": "float32",
            "count": array.size,
        }
    total = sum(array.size for array in arrays.values())
    write_json(folder / MANIFEST, {**header, "total_params": total, "tensors": tensors})
