"""A snapshot of Python state, quick to compare with the present."""

import ctypes
import gc
import itertools
import operator
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping, Sized
from types import CellType, MappingProxyType
from typing import Any, NamedTuple

import numpy.typing as npt

from ..tensor import Tensor
from .purity import is_same

MISSING: Any = object()


class Place(NamedTuple):
    """A named value: an entry of a namespace, such as an object's `__dict__`, or an attribute."""

    owner: Any
    name: str
    value: Any
    path: str  # as the user would write it
    is_entry: bool
    is_assumed: bool = False  # the framework's own; it may be a property

    @property
    def key(self) -> tuple[int, str]:
        return id(self.owner), self.name

    @property
    def variable(self) -> str:
        """The name that code uses for it."""
        return self.path if isinstance(self.owner, CellType) else self.name

    def read(self) -> Any:
        if self.is_entry:
            return self.owner.get(self.name, MISSING)
        try:
            return getattr(self.owner, self.name, MISSING)
        except ValueError:  # an empty cell
            return MISSING

    def write(self, value: Any) -> None:
        if self.is_entry:
            self.owner[self.name] = value
        else:
            object.__setattr__(self.owner, self.name, value)


class Snapshot:
    """Places, names, sizes and contents, as they were when each was added.

    Attributes:
        skipped: Places whose tensors count as arguments, and so are left out.
    """

    def __init__(self) -> None:
        self.skipped: dict[tuple[int, str], Place] = {}
        self.places: dict[tuple[int, str], Place] = {}
        self.names: list[tuple[Mapping[str, Any], list[str], str]] = []
        self.sizes: list[tuple[Sized, int, str]] = []
        self.contents: list[tuple[Collection[Any], list[Any], str]] = []
        self.arrays: list[tuple[npt.NDArray[Any], tuple[Any, ...], str]] = []

    def add_entry(self, namespace: Mapping[str, Any], name: str, path: str) -> Any:
        return self._add(Place(namespace, name, None, path, is_entry=True))

    def add_attribute(self, owner: object, name: str, path: str) -> Any:
        return self._add(Place(owner, name, None, path, is_entry=False))

    def add_assumption(self, owner: object, name: str, value: object, path: str) -> None:
        self.places[id(owner), name] = Place(owner, name, value, path, False, is_assumed=True)

    def _add(self, place: Place) -> Any:
        key = place.key
        if key in self.skipped:
            return None
        if key not in self.places:
            self.places[key] = place._replace(value=place.read())
        return self.places[key].value

    def add_names(self, namespace: Mapping[str, Any], path: str) -> None:
        self.names.append((namespace, list(namespace), path))

    def add_contents(self, container: Collection[Any], path: str) -> None:
        self.sizes.append((container, len(container), path))
        views: list[Collection[Any]] = [container]
        if isinstance(container, dict):
            base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
            views = [base.keys(container), base.values(container)]
        self.contents += [(view, list(view), path) for view in views]

    def add_array(self, array: npt.NDArray[Any], path: str) -> None:
        self.arrays.append((array, _describe(array), path))

    def changed_places(self) -> Iterator[Place]:
        return (place for place in self.places.values() if not is_same(place.read(), place.value))

    def changed_collections(self) -> Iterator[str]:
        """The paths of attributes that came or went, and of changed containers and arrays."""
        for namespace, names, path in self.names:
            if list(namespace) != names:
                differing = sorted(map(str, namespace.keys() ^ names))
                yield ".".join([path, *differing[:1]])
        yield from (path for sized, size, path in self.sizes if len(sized) != size)
        yield from (
            path for view, items, path in self.contents if not all(map(is_same, view, items))
        )
        yield from (path for array, before, path in self.arrays if _describe(array) != before)

    def first_change(self) -> str | None:
        """The path of something that has changed."""
        paths = (place.path for place in self.changed_places())
        return next(itertools.chain(paths, self.changed_collections()), None)


class Guards:
    """Checks a finished snapshot.

    A model has thousands of places, in objects that seldom change at all. So those objects are
    compared as a whole, by the addresses of what they refer to, which takes a tenth of the time.
    One that does change, if only in a place that nothing reads, is compared place by place from
    then on.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        # A tensor's gradient comes and goes, so tensors are never steady.
        places = [place for place in snapshot.places.values() if not place.is_assumed]
        owners = [place.owner for place in places if not isinstance(place.owner, Tensor)]
        owners += [namespace for namespace, _, _ in snapshot.names]
        self._steady = list({id(owner): owner for owner in owners}.values())
        self._holders: list[Any] = []
        self._each: list[bytes] = []
        self._all: bytes | None = None  # until a first exact check has passed
        self._rest: _Columns
        self._suspect: Place | None = None  # the last to differ, such as a `training` flag

    def hold(self) -> bool:
        """Whether everything is as it was."""
        if _addresses(self._holders) == self._all:
            return self._rest.hold()
        if self._suspect and not is_same(self._suspect.read(), self._suspect.value):
            return False
        self._suspect = next(self.snapshot.changed_places(), None)
        if self._suspect or next(self.snapshot.changed_collections(), None) is not None:
            return False
        self._drop_unsteady()
        self._holders = list(map(_holder, self._steady))
        self._each = [_addresses([holder]) for holder in self._holders]
        self._all = _addresses(self._holders)
        self._rest = _Columns(self.snapshot, without=set(map(id, self._steady)))
        return True

    def _drop_unsteady(self) -> None:
        pairs = zip(self._steady, self._each, strict=False)  # none before the first check
        changed = {id(owner) for owner, before in pairs if _addresses([_holder(owner)]) != before}
        for place in self.snapshot.places.values():
            if place.read() is not place.value:  # an equal number, whose address may be reused
                changed.add(id(place.owner))
            elif place.name == "__dict__" and id(place.owner) in changed:
                # Early releases of Python 3.13 list an instance's values under it, not its dict.
                changed.add(id(place.value))
        self._steady = [owner for owner in self._steady if id(owner) not in changed]


def _holder(owner: object) -> object:
    """What refers to an owner's values. A class's namespace is a dict behind a proxy."""
    return gc.get_referents(owner)[0] if isinstance(owner, MappingProxyType) else owner


def _addresses(owners: list[Any]) -> bytes:
    """Where the objects lie that the owners refer to: the body of a tuple of them."""
    referents = tuple(gc.get_referents(*owners))
    size = len(referents) * tuple.__itemsize__
    return ctypes.string_at(id(referents) + tuple.__basicsize__, size)


class _Columns:
    """A snapshot without some owners, laid out so that each check is a loop in C."""

    def __init__(self, snapshot: Snapshot, without: set[int]) -> None:
        self._arrays = snapshot.arrays
        places = [x for x in snapshot.places.values() if x.is_assumed or id(x.owner) not in without]
        names = [entry for entry in snapshot.names if id(entry[0]) not in without]
        entries = [x for x in places if x.is_entry and x.value is not MISSING]
        attributes = [x for x in places if not x.is_entry and x.value is not MISSING]
        # Every parameter has its flag among them, and a loop that names it reads it fastest.
        flags = [x for x in attributes if _is_flag(x)]
        attributes = [x for x in attributes if not _is_flag(x)]
        self._flagged = [x.owner for x in flags]
        self._flags = [x.value for x in flags]
        absent = [x for x in places if x.is_entry and x.value is MISSING]
        self._unset = [x for x in places if not x.is_entry and x.value is MISSING]
        self._entries = [x.owner for x in entries], [x.name for x in entries]
        self._attributes = [x.owner for x in attributes], [x.name for x in attributes]
        self._absent = [x.owner for x in absent], [x.name for x in absent]
        self._namespaces = [namespace for namespace, _, _ in names]
        self._names = [listed for _, listed, _ in names]
        self._sized = [sized for sized, _, _ in snapshot.sizes]
        self._sizes = [size for _, size, _ in snapshot.sizes]
        self._views = [view for view, _, _ in snapshot.contents]
        self._values = [x.value for x in (*entries, *attributes)]
        self._values += [item for _, items, _ in snapshot.contents for item in items]

    def _present(self) -> Iterator[Any]:
        return itertools.chain(
            map(operator.getitem, *self._entries),
            map(getattr, *self._attributes),
            *self._views,
        )

    def hold(self) -> bool:
        if self._sized and list(map(len, self._sized)) != self._sizes:
            return False
        if self._absent[0] and any(map(operator.contains, *self._absent)):
            return False
        if [x.requires_grad for x in self._flagged] != self._flags:
            return False
        if self._namespaces and list(map(list, self._namespaces)) != self._names:
            return False
        try:
            if not all(map(operator.is_, self._present(), self._values)):
                present = list(self._present())
                differing = map(operator.is_not, present, self._values)
                pairs = itertools.compress(zip(present, self._values, strict=True), differing)
                if not all(itertools.starmap(is_same, pairs)):
                    return False
                self._values = present  # equal numbers in new objects
        except (KeyError, AttributeError, ValueError):  # deleted
            return False
        if not (self._unset or self._arrays):
            return True
        return all(place.read() is MISSING for place in self._unset) and all(
            _describe(array) == before for array, before, _ in self._arrays
        )


def _is_flag(place: Place) -> bool:
    return place.name == "requires_grad" and isinstance(place.owner, Tensor)


def _describe(array: npt.NDArray[Any]) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()
