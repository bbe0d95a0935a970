"""Tensors computed from weights ahead of time, and made again when those change."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..autograd import no_grad
from ..runtime.memory import PrivatePool, Storage
from ..runtime.recording import recording_into, state
from ..tensor import Tensor

KEPT_PER_STORAGE = 64  # every slice of one long-lived tensor is a source of its own
Maker = Callable[..., Tensor]


class _Entry:
    """Refers to its sources weakly: it is kept by the first, and must not keep that alive."""

    def __init__(self, value: Tensor, storages: list[Storage]) -> None:
        self.value = value
        self.storages = [weakref.ref(storage) for storage in storages]
        self.versions = [storage.version for storage in storages]


def derived(make: Maker, sources: Sequence[Any], *settings: Hashable) -> Tensor:
    """make(*sources, *settings), cached until a source is written to. A replay checks that too. It has no gradient."""
    storages = [x.storage for x in sources]
    recording = state.recording
    if any(
        isinstance(x.pool, PrivatePool) or (recording and x in recording.written) for x in storages
    ):
        with no_grad():  # a replay rewrites these sources
            return make(*sources, *settings)
    cache = storages[0].derived = storages[0].derived or {}
    key = make, settings, *((x.offset, x.shape, x.strides) for x in sources)
    entry = cache.get(key)
    if entry is None or any(
        known() is not storage for known, storage in zip(entry.storages, storages, strict=True)
    ):
        if len(cache) >= KEPT_PER_STORAGE:
            cache.pop(next(iter(cache)), None)
        with no_grad(), recording_into(None):
            entry = cache[key] = _Entry(make(*sources, *settings), storages)

    def refresh() -> None:
        versions = [storage.version for storage in storages]
        if versions != entry.versions:
            with no_grad(), recording_into(None):
                entry.value.copy_(
                    make(*sources, *settings)
                )  # in place: recordings are bound to this memory
            entry.versions = versions

    refresh()
    if recording:
        recording.check_first(entry, refresh)
    return entry.value
