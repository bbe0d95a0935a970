"""A job of independent pieces, which ranks share and a restart does not repeat."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import TypeVar

import numpy as np
import platformdirs
from numpy.typing import ArrayLike

from rmat_cl import distributed as dist

from .fingerprint import fingerprint
from .folder import RunFolder
from .ranks import Arrays, spread

Piece = TypeVar("Piece")


class Job:
    """Work that ranks share. Finished pieces wait in the user's cache folder until all are done.

    The run folder there is named by the job's fingerprint, so only the very same job finds it
    again. A single process keeps nothing.

    Args:
        settings: Anything whose `repr` holds the settings that the results depend on.
        inputs: The arrays that they depend on. A single process does not read them.
    """

    def __init__(self, settings: object, inputs: Iterable[ArrayLike]) -> None:
        self._folder = _folder_of(settings, inputs) if dist.get_world_size() > 1 else None
        self._stages = 0

    def spread(
        self,
        work: Callable[[Piece], Arrays],
        pieces: Sequence[Piece],
        progress: Callable[[int, int], None] | None = None,
    ) -> list[Arrays]:
        """Like the plain `spread`. A job may have several such stages, in a fixed order.

        Args:
            work: Gives the named arrays of one piece.
            pieces: The same on every rank, however many there are.
            progress: Gets the number of pieces done, and of all pieces.
        """
        self._stages += 1

        def do(number: int) -> Arrays:
            name = f"{self._stages}-{number}.safetensors"
            result = self._kept(name, lambda: work(pieces[number]))
            if progress:
                progress(number + 1, len(pieces))
            return result

        return spread(do, range(len(pieces)))

    def finish(self) -> None:
        """Drop the pieces, once rank 0 has written the results."""
        dist.barrier()
        if self._folder:
            shutil.rmtree(self._folder.path, ignore_errors=True)

    def _kept(self, name: str, work: Callable[[], Arrays]) -> Arrays:
        if self._folder is None:
            return work()
        with suppress(FileNotFoundError, ValueError), self._folder.load(name) as result:
            return result
        result = work()  # it was not done yet, or is damaged
        self._folder.path.mkdir(parents=True, exist_ok=True)
        self._folder.save(name, result)
        return result


def pieces_folder() -> Path:
    return platformdirs.user_cache_path("rmat-cl") / "pieces"


def _folder_of(settings: object, inputs: Iterable[ArrayLike]) -> RunFolder:
    def parts() -> Iterator[ArrayLike]:
        yield repr(settings)
        with suppress(metadata.PackageNotFoundError):
            yield metadata.version("rmat-cl")
        for array in map(np.asarray, inputs):
            yield repr(array.shape)
            yield array

    name = fingerprint(parts())[:24]
    if len(set(dist.all_gather(name))) > 1:
        raise ValueError(
            "the ranks read different bars, weights or settings; give all of them the same files"
        )
    return RunFolder(pieces_folder() / name)
