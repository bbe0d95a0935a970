"""Sharing the models' work among MPI ranks. With one rank, each function is a plain call or loop."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import platformdirs
from numpy.typing import ArrayLike, NDArray

import rmat_cl as rc
from rmat_cl import distributed as dist

Piece = TypeVar("Piece")
Result = TypeVar("Result")
Arrays = dict[str, NDArray[Any]]


def on_first_rank(work: Callable[[], Result]) -> Result:
    """Let rank 0 alone touch the files. The others wait, and get its result."""
    results = dist.all_gather([work()] if dist.get_rank() == 0 else [])
    return results[0][0]


def on_any_rank(flag: bool) -> bool:
    """So that all ranks take the same turn, as after a Ctrl-C that reached them in different steps."""
    return any(dist.all_gather(flag))


def share_of(count: int) -> float:
    """This rank's fraction of a batch."""
    own = dist.shard(count)
    return float((own.stop - own.start) / count)


def spread(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`list(map(work, pieces))`, with the pieces dealt out among the ranks. Each gets all the results."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    with dist.alone():
        own = [work(piece) for piece in pieces[rank::ranks]]
    by_rank = dist.all_gather(own)
    return [by_rank[number % ranks][number // ranks] for number in range(len(pieces))]


class Job:
    """Work that ranks share, and whose finished pieces wait in the user's cache folder until all of it is done.

    `settings` and `inputs` are all that the results depend on, so only the very same job finds those pieces again.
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
        """Like the plain `spread`. A job may have several such stages, in a fixed order."""
        self._stages += 1

        def do(number: int) -> Arrays:
            result = self._kept(
                f"{self._stages}-{number}.safetensors", lambda: work(pieces[number])
            )
            if progress:
                progress(number + 1, len(pieces))
            return result

        return spread(do, range(len(pieces)))

    def _kept(self, name: str, work: Callable[[], Arrays]) -> Arrays:
        if self._folder is None:
            return work()
        with suppress(FileNotFoundError, ValueError):  # not done yet, or damaged
            return rc.load_arrays(self._folder / name)
        result = work()
        self._folder.mkdir(parents=True, exist_ok=True)
        rc.save(result, self._folder / name)
        return result

    def finish(self) -> None:
        """Drop the pieces, once rank 0 has written the results."""
        dist.barrier()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def _folder_of(settings: object, inputs: Iterable[ArrayLike]) -> Path:
    digest = hashlib.sha256(repr(settings).encode())
    with suppress(metadata.PackageNotFoundError):
        digest.update(metadata.version("rmat-cl").encode())
    for array in map(np.asarray, inputs):
        digest.update(repr(array.shape).encode() + array.tobytes())
    name = digest.hexdigest()[:24]
    if len(set(dist.all_gather(name))) > 1:
        raise ValueError(
            "the ranks read different bars, weights or settings; give all of them the same files"
        )
    return pieces_folder() / name


def pieces_folder() -> Path:
    return platformdirs.user_cache_path("rmat-cl") / "pieces"
