"""Tensors computed from weights ahead of time, and made again when those change."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..runtime.memory import PrivatePool, Storage
from ..runtime.recording import recording_into, state
from ..tensor import Tensor
from .copies import copy_into

MAX_ENTRIES = 64  # per storage: every slice of one long-lived tensor is a source of its own
Maker = Callable[..., Tensor]


class _Entry:
    """Refers to its sources weakly: it is kept by the first, and must not keep that alive."""

    def __init__(self, value: Tensor, storages: list[Storage]) -> None:
        self.value = value
        self.storages = [weakref.ref(storage) for storage in storages]
        self.versions = [storage.version for storage in storages]

    def is_from(self, storages: list[Storage]) -> bool:
        pairs = zip(self.storages, storages, strict=True)
        return all(known() is storage for known, storage in pairs)


def _is_rewritten_by_replay(storage: Storage) -> bool:
    if isinstance(storage.pool, PrivatePool):
        return True
    return state.recording is not None and storage in state.recording.written


def derived(make: Maker, sources: Sequence[Any], *settings: Hashable) -> Tensor:
    """make(*sources, *settings), cached until a source is written to. A replay checks that too.

    `make` gets the sources detached.
    """

    def compute() -> Tensor:
        return make(*[x.detach() for x in sources], *settings)

    storages = [x.storage for x in sources]
    if any(map(_is_rewritten_by_replay, storages)):
        return compute()
    cache = storages[0].derived = storages[0].derived or {}
    key = make, settings, *((x.offset, x.shape, x.strides) for x in sources)
    entry = cache.get(key)
    if entry is None or not entry.is_from(storages):
        if len(cache) >= MAX_ENTRIES:
            cache.pop(next(iter(cache)), None)
        with recording_into(None):
            entry = cache[key] = _Entry(compute(), storages)

    def refresh() -> None:
        versions = [storage.version for storage in storages]
        if versions == entry.versions:
            return
        with recording_into(None):
            value = compute()
            if value.storage is not entry.value.storage:  # a view of a source follows by itself
                copy_into(entry.value, value)  # in place: recordings are bound to this memory
        entry.versions = versions

    refresh()
    if state.recording:
        state.recording.check_first(entry, refresh, storages)
    return entry.value
