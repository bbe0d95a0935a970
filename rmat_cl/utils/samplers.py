"""Orders in which to visit samples. Users find these in `rc.utils.data`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from ..launch.grid import ceil_div
from ..ops.random import Generator, host_generator

Index = TypeVar("Index", covariant=True)


class Sampler(Generic[Index]):
    """Gives the numbers of samples. Define `__iter__`, and `__len__` for a loader to have one."""

    def __init__(self, data_source: Any = None) -> None:
        pass


class SequentialSampler(Sampler[int]):
    """Each sample of `data_source`, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Samples in a new random order each time.

    Args:
        data_source: The dataset.
        replacement: Whether a sample can come again before all have come.
        num_samples: How many to give; by default as many as there are.
        generator: By default, the stream that `rc.manual_seed` fixes.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not len(data_source):
            raise ValueError("expected some samples to shuffle, got an empty dataset")
        self.data_source = data_source
        self.replacement = replacement
        self._count = num_samples
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        stream = host_generator(self.generator)
        size = len(self.data_source)
        if self.replacement:
            return map(int, stream.integers(size, size=len(self)))
        rounds = (stream.permutation(size).tolist() for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(rounds), len(self))

    def __len__(self) -> int:
        return len(self.data_source) if self._count is None else self._count


class SubsetRandomSampler(Sampler[int]):
    """These `indices` in a new random order each time, by `generator` as in `RandomSampler`."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        return map(int, host_generator(self.generator).permutation(np.asarray(self.indices)))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Draws samples in proportion to their `weights`. The other arguments are `RandomSampler`'s."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = np.asarray(weights, float)
        if not ((self.weights >= 0).all() and 0 < self.weights.sum() < np.inf):
            raise ValueError("expected finite weights of at least 0, and one above it")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        shares = self.weights / self.weights.sum()
        stream = host_generator(self.generator)
        return map(int, stream.choice(len(shares), self.num_samples, self.replacement, shares))

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """What `sampler` gives, in lists of `batch_size`. `drop_last` leaves out a shorter last one."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        if batch_size < 1:
            raise ValueError(f"expected a batch_size of at least 1, got {batch_size}")
        self.sampler: Any = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        waiting = iter(self.sampler)
        while batch := list(itertools.islice(waiting, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        count = len(self.sampler)
        return count // self.batch_size if self.drop_last else ceil_div(count, self.batch_size)
