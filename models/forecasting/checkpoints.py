"""Checkpoints in the Hugging Face layout. Nothing in them is run, or taken on trust."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import rmat_cl as rc
from rmat_cl import nn

from ..runs.ranks import Arrays

Source = str | PathLike[str]
Shapes = Mapping[str, tuple[int, ...]]

CONFIG = "config.json"
WEIGHTS = "model.safetensors"


def locate(source: Source, revision: str | None, **options: Any) -> Path:
    """The folder of a checkpoint, downloaded first if `source` is a hub name.

    Args:
        source: The folder or the name.
        revision: A branch, tag or commit on the hub.
        options: For `huggingface_hub.hf_hub_download`.
    """
    folder = Path(source)
    if folder.is_dir():
        return folder
    if folder.exists():
        raise NotADirectoryError(
            f"expected a checkpoint folder, found the file {source}; name the folder that holds it"
        )
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise FileNotFoundError(
            f"there is no folder {source}; name a checkpoint folder, or a hub model as owner/name"
        )

    from huggingface_hub import hf_hub_download

    try:
        folder = Path(hf_hub_download(source, CONFIG, revision=revision, **options)).parent
        # The folder is named after the commit, so both files come from one.
        return Path(hf_hub_download(source, WEIGHTS, revision=folder.name, **options)).parent
    except TypeError:
        raise
    except Exception as error:  # the hub's errors and those of its HTTP library share no base class
        cause = " ".join(str(error.__cause__ or error).split()[:40])
        raise OSError(
            f"{source} is not a folder here, and downloading it failed ({cause}). "
            f"To work without the hub, put its {CONFIG} and {WEIGHTS} in a folder and name that "
            "folder (--model and --tokenizer, or from_pretrained)"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    """The JSON object in a file."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise ValueError(f"{path} should hold a JSON object, found {type(content).__name__}")
    return content


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a JSON object, atomically."""
    rc.write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")


def read_folder(folder: Path, other_layouts: str = "") -> tuple[dict[str, Any], Arrays]:
    """A checkpoint's config and tensors. An error names the caller's `other_layouts` too."""
    if not (folder / WEIGHTS).is_file():
        found = ", ".join(sorted(path.name for path in folder.iterdir())[:8]) or "nothing"
        raise FileNotFoundError(
            f"expected {CONFIG} and {WEIGHTS}{other_layouts} in {folder}; found {found}"
        )
    return read_json(folder / CONFIG), rc.load_arrays(folder / WEIGHTS)


def write_folder(folder: Source, config: Mapping[str, Any], network: nn.Module) -> None:
    """Write a checkpoint's two files, each atomically."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_json(Path(folder) / CONFIG, config)
    rc.save(network.state_dict(), Path(folder) / WEIGHTS)


@contextmanager
def loading(source: Source, kind: type) -> Iterator[None]:
    """Make a ValueError of this block say what was being loaded."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {source} as a {kind.__name__}: {error}") from error


def settled_sizes(
    sizes_from: Callable[[Shapes], dict[str, Any]],
    arrays: Arrays,
    stated: Mapping[str, Any],
    hint: str,
) -> dict[str, Any]:
    """The sizes that the tensors decide, so that a config cannot ask for more than the file holds.

    Args:
        sizes_from: Reads them off the tensors' shapes.
        arrays: The tensors.
        stated: The config. Those of the sizes that it has must agree.
        hint: What to ask the user if a tensor is missing.
    """
    try:
        sizes = sizes_from({name: array.shape for name, array in arrays.items()})
    except KeyError as error:
        raise ValueError(f"it has no tensor {error}; {hint}") from error
    except (IndexError, ZeroDivisionError) as error:
        raise ValueError("its tensors have impossible shapes") from error
    for name, size in sizes.items():
        if stated.get(name, size) != size:
            raise ValueError(
                f"its config expects {name} = {stated[name]!r}, but its weights have {size}"
            )
    return sizes


def fill(network: nn.Module, arrays: Arrays) -> None:
    """Load exactly the network's tensors, which must be finite, and put it in eval mode."""
    converted = dict(arrays)
    for name, own in network.state_dict().items():
        if name in arrays:
            if not np.isfinite(arrays[name]).all():
                raise ValueError(f"its tensor {name} is not finite")
            converted[name] = arrays[name].astype(own.dtype, copy=False)
    network.load_state_dict(converted)
    network.eval()
