"""The run folder: where a long job keeps its description and its progress.

The description is written first, and says what is done on which inputs. Only the same job may go
on in the folder. Every file is replaced atomically, so a crash at any moment leaves a folder that
resumes. Under MPI, rank 0 alone changes the folder, and all ranks must make the same calls.

If the job's devices were tuned when it began, tuning.json keeps their tiles, and the job follows
those to its end: other tiles would add in another order.

Two empty files come and go:

    .lock          the operating system's lock on it keeps other jobs out, and ends with the process
    .no-progress   no step has been saved yet, so a job with other settings may take the folder over
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import distributed as dist

from .ranks import Arrays, on_first_rank
from .records import Record, damage_named

LOCK = ".lock"
NO_PROGRESS = ".no-progress"
TUNING = "tuning.json"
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
        self._follows_record = False

    def stored(self, kind: type[Described], resume: bool) -> Described | None:
        """The description of the job to go on with, or None if a new job may start here.

        Args:
            kind: The class of the description.
            resume: Whether to accept a folder that holds a job of this kind.
        """

        def look() -> Described | None:
            self._check_usable(kind)
            with self._locked() if (self.path / LOCK).exists() else nullcontext():
                return self._stored(kind, resume)

        return on_first_rank(look)

    @contextmanager
    def open(self, description: Described, resume: bool) -> Iterator[Described]:
        """Lock the folder, and start the job or go on with it. Gives the stored description.

        Args:
            description: The job that the caller wants done.
            resume: Whether to accept a folder that holds this very job.
        """
        with ExitStack() as held:

            def claim() -> Described:
                self._check_usable(type(description))
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(self._locked())
                return self._claim(description, resume)

            claimed = on_first_rank(claim)
            if not self.has_progress():
                entries = dist.all_gather(rc.tuner.in_use())
                on_first_rank(lambda: rc.tuner.write_record(self.path / TUNING, entries))
            with self.recorded_tuning():
                yield claimed

    @contextmanager
    def recorded_tuning(self) -> Iterator[None]:
        """Follow the tuning that the stored job began with. An open folder does so by itself."""
        with ExitStack() as held:
            if not self._follows_record:
                held.enter_context(rc.tuner.recorded(self.path / TUNING))
                held.callback(setattr, self, "_follows_record", False)
                self._follows_record = True
            yield

    def has_progress(self) -> bool:
        """Whether the open folder holds any work that a new start would lose."""
        return not self.has(NO_PROGRESS)

    def mark_progress(self) -> None:
        """Reserve the folder for its job. Call this before saving the first work worth keeping."""

        def mark() -> None:
            (self.path / NO_PROGRESS).unlink(missing_ok=True)
            (self.path.parent / NO_PROGRESS).unlink(missing_ok=True)  # if this is a job's piece

        on_first_rank(mark)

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

    def _check_usable(self, kind: type[RunDescription]) -> None:
        """Refuse a folder that holds anything but a job of this kind."""
        if not self.path.exists() or (self.path / kind.FILE).exists():
            return
        if not self.path.is_dir():
            raise FileExistsError(f"{self.path} is a file; choose a folder for --out")
        leftovers = {self.path / LOCK, self.path / NO_PROGRESS, *_drafts(self.path)}
        if set(self.path.iterdir()) - leftovers:
            raise FileExistsError(f"{self.path} is not empty; choose a new folder")

    def _stored(self, kind: type[Described], resume: bool) -> Described | None:
        self._check_usable(kind)  # now that no other job can change it
        if not (self.path / kind.FILE).exists():
            return None
        if resume:
            return kind.read(self.path / kind.FILE)
        if self.has_progress():
            raise FileExistsError(
                f"{self.path} already holds a run; go on with --resume, or choose another folder"
            )
        return None

    def _claim(self, description: Described, resume: bool) -> Described:
        stored = self._stored(type(description), resume)
        remove_drafts(self.path)
        if stored is not None and self.has_progress():
            description.check_resumes(stored, self.path)
            return stored
        (self.path / NO_PROGRESS).touch()
        self.describe(description)
        return description

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.path / LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise FileExistsError(
                f"{self.path} is in use by a job that is still running; "
                "wait for it, or choose another folder"
            ) from None
        try:
            yield
        finally:
            # Removed while it is held: filelock does not count a lock on a file that is gone.
            with suppress(OSError):  # Windows cannot, and filelock removes it there
                (self.path / LOCK).unlink()
            lock.release()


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
            flat |= flatten({f"{name}.{key}": inner for key, inner in value.items()})
        else:
            flat[name] = value if isinstance(value, rc.Tensor) else np.asarray(value)
    return flat


def section(arrays: Mapping[str, NDArray[Any]], name: str) -> Arrays:
    """The entries of a checkpoint that are called `name.something`, without that prefix."""
    return {
        key.removeprefix(f"{name}."): array
        for key, array in arrays.items()
        if key.startswith(f"{name}.")
    }
