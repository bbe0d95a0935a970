"""The run folder: where a long job keeps its description and its progress.

The description is written first, and says what is done on which inputs. Only the same job may go
on in the folder. Every file is replaced atomically, so a crash at any moment leaves a folder that
resumes. Under MPI, rank 0 alone changes the folder, and all ranks must make the same calls.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from numpy.typing import NDArray

import rmat_cl as rc

from .ranks import Arrays, on_first_rank
from .records import Record, damage_named

# What an atomic write leaves behind if the process is killed.
DRAFTS = (".*.json.*.tmp", ".*.safetensors.*.tmp")


class RunDescription(Record):
    """All that is settled before a job starts. It is stored in the run folder as `FILE`."""

    FILE: ClassVar[str]

    def check_resumes(self, stored: Self, folder: Path) -> None:
        """Refuse, naming the difference, to go on with the job that `stored` describes."""
        raise NotImplementedError


Described = TypeVar("Described", bound=RunDescription)


class RunFolder:
    """The folder of one job.

    Args:
        path: Where it is, or will be made.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)

    def stored(self, kind: type[Described], resume: bool) -> Described | None:
        """The description of the job to go on with, or None if a new job may start here.

        Args:
            kind: The class of the description.
            resume: Whether to accept a folder that holds a job of this kind.
        """
        return on_first_rank(lambda: self._stored(kind, resume))

    @contextmanager
    def open(self, description: Described, resume: bool) -> Iterator[Described]:
        """Start the job here, or go on with it. Gives the description as the folder has it.

        Args:
            description: The job that the caller wants done.
            resume: Whether to accept a folder that holds this very job.
        """
        yield on_first_rank(lambda: self._claim(description, resume))

    def describe(self, description: RunDescription) -> None:
        """Replace the stored description."""
        on_first_rank(lambda: description.write(self.path / description.FILE))

    def has(self, name: str) -> bool:
        """Whether the file `name` exists, as rank 0 sees it."""
        return on_first_rank((self.path / name).exists)

    def save(self, name: str, state: Mapping[str, Any]) -> None:
        """Write a safetensors file. A mapping inside `state` becomes a `section`."""
        on_first_rank(lambda: rc.save(flatten(state), self.path / name))

    @contextmanager
    def load(self, name: str) -> Iterator[Arrays]:
        """The arrays of a safetensors file. An error in the block is blamed on that file."""
        arrays = rc.load_arrays(self.path / name)
        with damage_named(self.path / name):
            yield arrays

    def remove(self, name: str) -> None:
        """Delete the file `name`, if it exists."""
        on_first_rank(lambda: (self.path / name).unlink(missing_ok=True))

    def _stored(self, kind: type[Described], resume: bool) -> Described | None:
        if (self.path / kind.FILE).exists():
            if not resume:
                raise FileExistsError(
                    f"{self.path} already holds a run; "
                    "go on with --resume, or choose another folder"
                )
            return kind.read(self.path / kind.FILE)
        if self.path.exists() and not self.path.is_dir():
            raise FileExistsError(f"{self.path} is a file; choose a folder for --out")
        if self.path.exists() and set(self.path.iterdir()) - _drafts(self.path):
            raise FileExistsError(f"{self.path} is not empty; choose a new folder")
        return None

    def _claim(self, description: Described, resume: bool) -> Described:
        stored = self._stored(type(description), resume)
        if stored is None:
            self.path.mkdir(parents=True, exist_ok=True)
            description.write(self.path / description.FILE)
        else:
            description.check_resumes(stored, self.path)
        remove_drafts(self.path)
        return stored or description


def remove_drafts(folder: Path) -> None:
    for path in _drafts(folder):
        path.unlink()


def _drafts(folder: Path) -> set[Path]:
    return {path for pattern in DRAFTS for path in folder.glob(pattern)}


def flatten(state: Mapping[str, Any]) -> dict[str, Any]:
    """`{"a": {"b": x}}` as `{"a.b": x}`."""
    flat: dict[str, Any] = {}
    for name, value in state.items():
        if isinstance(value, Mapping):
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[name] = value
    return flat


def section(arrays: Mapping[str, NDArray[Any]], name: str) -> Arrays:
    """The entries of a checkpoint that are called `name.something`, without that prefix."""
    return {
        key.removeprefix(f"{name}."): array
        for key, array in arrays.items()
        if key.startswith(f"{name}.")
    }
