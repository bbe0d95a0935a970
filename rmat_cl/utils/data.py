"""Datasets, and batches of them, under PyTorch's names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic

import numpy as np

from ..complex_numbers.creation import tensor
from ..functions import stack
from ..ops.random import Generator
from ..tensor import Tensor
from .datasets import (
    ConcatDataset,
    Dataset,
    IterableDataset,
    Sample,
    Subset,
    TensorDataset,
    random_split,
)
from .samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "random_split",
]


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples: tensors, arrays and numbers, also inside tuples, lists and dicts."""
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, np.ndarray | np.generic | int | float):
        return tensor(np.stack(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise TypeError(f"cannot make a batch of {type(first).__name__}; pass a collate_fn")
    fields = [default_collate(field) for field in zip(*batch, strict=True)]
    return first._make(fields) if hasattr(first, "_make") else fields


def _are_rows_of_tensors(dataset: Any) -> bool:
    if type(dataset) is Subset:
        return _are_rows_of_tensors(dataset.dataset)
    return type(dataset) is TensorDataset


class DataLoader(Generic[Sample]):
    """Batches of a dataset, as tensors on the device.

    Args:
        dataset: Anything with a length and samples by number, or an `IterableDataset`.
        batch_size: Samples in a batch; None gives them one by one.
        shuffle: Visit them in a new random order each time.
        sampler: Or else this gives their numbers.
        batch_sampler: Or else this gives a list of numbers for each batch.
        num_workers: Changes nothing: samples are read in this process, while the device works.
        collate_fn: Makes a batch of a list of samples; by default `default_collate`.
        pin_memory: Changes nothing.
        drop_last: Leave out a last batch that is shorter. Replay then needs only one recording.
        generator: For shuffling; by default, the stream that `rc.manual_seed` fixes.
        prefetch_factor: Changes nothing.
        persistent_workers: Changes nothing.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        orders = self._is_stream, bool(shuffle), sampler is not None, batch_sampler is not None
        if sum(orders) > 1 or (batch_sampler is not None and (batch_size != 1 or drop_last)):
            raise ValueError(
                "expected only one of shuffle, a sampler, an IterableDataset and a batch_sampler, "
                "which also takes the place of batch_size and drop_last"
            )
        if self._is_stream:
            sampler = dataset
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        self.dataset = dataset
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        if batch_sampler is None and batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, batch_size, drop_last)

    def __len__(self) -> int:
        return len(self.sampler if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self.batch_sampler is None:
            return map(self.collate_fn or _converted, self._samples(self.sampler))
        return map(self._batch, self.batch_sampler)

    def _samples(self, keys: Iterable[Any]) -> Iterable[Any]:
        return keys if self._is_stream else (self.dataset[key] for key in keys)

    def _batch(self, keys: list[Any]) -> Any:
        if self.collate_fn is None and _are_rows_of_tensors(self.dataset):
            dataset = self.dataset
            while type(dataset) is Subset:
                keys = [dataset.indices[key] for key in keys]
                dataset = dataset.dataset
            return list(dataset[tensor(keys, device=dataset.tensors[0].device)])  # one gather each
        return (self.collate_fn or default_collate)(list(self._samples(keys)))


def _converted(sample: Any) -> Any:
    """A sample with tensors in place of its arrays."""
    if isinstance(sample, np.ndarray | np.number | np.bool_):
        return tensor(sample)
    if isinstance(sample, Mapping):
        return {key: _converted(value) for key, value in sample.items()}
    if isinstance(sample, tuple | list):
        return getattr(sample, "_make", list)(map(_converted, sample))
    return sample
