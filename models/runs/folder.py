"""What the folders of the trader's training and of Kronos's fine-tuning have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

DRAFTS = (
    ".*.json.*.tmp",
    ".*.safetensors.*.tmp",
)  # what an atomic write leaves behind if the process is killed


def check_empty(folder: Path) -> None:
    """Refuse a folder that holds anything but drafts."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file; choose a folder for --out")
    if folder.exists() and set(folder.iterdir()) - _drafts(folder):
        raise FileExistsError(f"{folder} is not empty; choose a new folder")


def remove_drafts(folder: Path) -> None:
    for path in _drafts(folder):
        path.unlink()


def _drafts(folder: Path) -> set[Path]:
    return {path for pattern in DRAFTS for path in folder.glob(pattern)}


def section(arrays: Mapping[str, NDArray[Any]], name: str) -> dict[str, NDArray[Any]]:
    """The entries of a checkpoint that are called `name.something`, without that prefix."""
    return {
        key.removeprefix(f"{name}."): array
        for key, array in arrays.items()
        if key.startswith(f"{name}.")
    }
