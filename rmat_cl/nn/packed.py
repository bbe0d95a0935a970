"""Sequences of different lengths in one tensor. Users find these in `nn.utils.rnn`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..ops.arranging import pad
from ..ops.copying import cat, full, stack
from ..tensor import Tensor, tensor


class PackedSequence(NamedTuple):
    """Step 0 of every sequence, longest first, then step 1 of those that have one, and so on."""

    data: Tensor
    batch_sizes: Tensor  # how many sequences have each step
    sorted_indices: Tensor | None = None  # where in the batch they came from
    unsorted_indices: Tensor | None = None


def blocks_of(batch_sizes: Tensor) -> Iterator[tuple[int, int]]:
    """(steps, sequences) for each run of steps that the same sequences have."""
    return ((len(list(run)), size) for size, run in itertools.groupby(batch_sizes.tolist()))


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Leave out the padding, so that a recurrent layer stops at each sequence's end.

    Args:
        input: [steps, batch, ...].
        lengths: The steps of each sequence.
        batch_first: The input is [batch, steps, ...].
        enforce_sorted: Expect the longest first. If False, they are sorted here.
    """
    x = input.transpose(0, 1) if batch_first else input
    steps, batch = x.shape[:2]
    lengths = np.asarray(lengths).astype(np.int64)
    if lengths.shape != (batch,) or not ((lengths > 0) & (lengths <= steps)).all():
        raise ValueError(f"expected {batch} lengths from 1 to {steps}, got {lengths}")
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise ValueError("expected the longest sequence first; or pass enforce_sorted=False")
    order = np.argsort(-lengths, kind="stable")
    present = np.arange(lengths.max())[:, None] < lengths[order]
    step, rank = np.nonzero(present)
    data = x.flatten(0, 1)[step * batch + order[rank]]
    orders = [] if enforce_sorted else [order, np.argsort(order)]
    return PackedSequence(data, *(tensor(a, device=x.device) for a in (present.sum(1), *orders)))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The reverse of `pack_padded_sequence`: the padded batch, and each sequence's length.

    Args:
        sequence: What to unpack.
        batch_first: Give [batch, steps, ...], not [steps, batch, ...].
        padding_value: Stands after each sequence's end.
        total_length: The steps to pad to; by default those of the longest.
    """
    data = sequence.data
    sizes = sequence.batch_sizes.numpy()
    steps = len(sizes) if total_length is None else total_length
    if steps < len(sizes):
        raise ValueError(f"expected a total_length of at least {len(sizes)}, got {steps}")
    present = np.arange(sizes[0]) < np.pad(sizes, (0, steps - len(sizes)))[:, None]
    rows = np.where(present, present.cumsum().reshape(present.shape) - 1, len(data))
    if sequence.unsorted_indices is not None:
        rows = rows[:, sequence.unsorted_indices.numpy()]
    padding = full((1, *data.shape[1:]), padding_value, data.dtype, device=data.device)
    padded = cat([data, padding])[rows.T if batch_first else rows]
    return padded, tensor((rows < len(data)).sum(0), device=data.device)


def pad_sequence(
    sequences: Sequence[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    """Stack tensors [steps, ...] as [steps, batch, ...], with `padding_value` after each end."""
    steps = max(map(len, sequences))
    padded = [
        pad(x, [0] * (2 * x.ndim - 1) + [steps - len(x)], value=padding_value) for x in sequences
    ]
    return stack(padded, 0 if batch_first else 1)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """`pack_padded_sequence` for a list of tensors [steps, ...]."""
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)
