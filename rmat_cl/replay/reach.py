"""The Python state that a call can reach.

Code reaches state from its arguments, globals and closures, through containers, and through the
attributes that it names. So the search follows an attribute only once some line has used its name.
It hears of each line before that runs, and thus sees every value before the call could change it.
It may include too much, which costs a recording, but never too little.
"""

import contextlib
import enum
import functools
import gc
import operator
import sys
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..complex_numbers.tensor import ComplexTensor
from ..nn.module import Module
from ..ops.aliases import View
from ..optim.optimizer import Optimizer
from ..runtime.recording import Recording, assume, placement, recording_into
from ..tensor import Tensor
from . import purity
from .bytecode import Use
from .guards import MISSING, Place, Snapshot
from .mentions import Member, Mention, Mentions, cell_key

# Past these, checking at every call would cost about as much as a replay saves.
MAX_VALUES = 50_000
MAX_ARRAY_BYTES = 1 << 20
# Where wrappers keep what they call.
_WRAPPED: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
# An optimiser guards these itself, and a decorator such as `autocast()` never uses its generator.
_IGNORED = {"_state": Optimizer, "_known": Optimizer, "gen": contextlib.ContextDecorator}
_MEMOISED = type(functools.cache(len))
_BOUND_IN_C = types.BuiltinFunctionType, types.MethodWrapperType


class Reach:
    """Collects a snapshot of what is reachable, and the first reason why that is not enough.

    Args:
        recording: That of the call, if one is being watched.
    """

    def __init__(self, recording: Recording | None = None) -> None:
        self._recording = recording
        self.snapshot = Snapshot()
        self.snapshot.add_assumption(placement, "token", placement.token, "a module's device")
        self.obstacle: str | None = None
        self.objects: dict[int, Any] = {}
        self.tensors: dict[Tensor, str] = {}
        self.functions: list[types.FunctionType] = []
        self.cells: set[int] = set()
        self.mentions = Mentions()
        self._stored: set[tuple[str, bool]] = set()  # names assigned to; whether by a library
        self._library_namespaces: set[int] = set()
        self._queue: list[tuple[Any, str]] = []
        self._simple_namespaces: list[object] = []
        self._count = 0
        self._array_bytes = 0

    def add(self, value: Any, path: str) -> None:
        """Start from one more value."""
        self._queue.append((value, path))
        self._search()

    def use(self, uses: Iterable[Use], variables: dict[str, Any] | None) -> None:
        """Follow the names of code that is about to run.

        Args:
            uses: The names.
            variables: The code's globals, or None for code of the pure packages.
        """
        is_library = variables is None
        for kind, name, is_store in uses:
            if is_store:
                self._stored.add((name, is_library))
            if kind == "reflection":
                self.mentions.reflect(is_library)
            elif kind not in ("global", "import"):
                key = cell_key(name) if kind == "cell" else name
                self.mentions.add(key, Mention(is_library, only_called=kind == "method"))
            elif variables is not None and kind == "import":
                self._queue += _imported(name, variables)
            elif variables is not None:
                self._global(name, variables)
            if name in purity.REFLECTION:
                self.mentions.reflect(is_library)
        self._search()
        # Two of these compare all their attributes, in C. The class can make a second one.
        if len(self._simple_namespaces) > 1 and self.mentions.is_named_by_user("__eq__"):
            for namespace in self._simple_namespaces:
                self.reflect_on(namespace)

    def reflect_on(self, value: object) -> None:
        """Follow every attribute of one object."""
        self.mentions.reflect_on(value)
        self._search()

    def close(self) -> None:
        """End the search. What waits refers back to it, and would keep tensors alive in a cycle."""
        self.mentions.drop_waiting()

    def may_assign(self, place: Place) -> bool:
        """Whether some line assigns to this name."""
        name = place.variable
        is_library = id(place.owner) in self._library_namespaces or isinstance(place.owner, Tensor)
        return (name, False) in self._stored or (is_library and (name, True) in self._stored)

    def refuse(self, reason: str) -> None:
        self.obstacle = self.obstacle or reason

    def _refuse_opaque(self, path: str) -> None:
        self.refuse(f"it uses `{path}`, whose effects or state cannot be checked")

    def _global(self, name: str, variables: dict[str, Any]) -> None:
        value = self.snapshot.add_entry(variables, name, name)
        if value is MISSING:
            value = vars(sys.modules["builtins"]).get(name)
        self._queue.append((value, name))

    def _search(self) -> None:
        while self._queue:
            value, path = self._queue.pop()
            is_plain = isinstance(value, purity.CONSTANTS) and not isinstance(value, enum.Enum)
            if is_plain or value is MISSING or id(value) in self.objects:
                continue
            self.objects[id(value)] = value
            self._visit(value, path)

    def _visit(self, value: Any, path: str) -> None:
        kind = type(value)
        module = str(kind.__module__)
        if module.startswith("rmat_cl.runtime"):  # devices and kernels
            return
        if isinstance(value, types.SimpleNamespace) or value is types.SimpleNamespace:
            self._simple_namespaces.append(value)
        if module.startswith(__package__):  # another replayed function
            self._queue.append((value.__wrapped__, path))
        elif isinstance(value, Tensor):
            self._visit_tensor(value, path)
        elif isinstance(value, enum.Enum):
            self._queue.append((value.value, path))
            self._visit_namespace(value, self.snapshot.add_attribute(value, "__dict__", path), path)
        elif isinstance(value, type):
            self._visit_class(value, path)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value, path)
        elif kind in _WRAPPED:
            self._queue += [(getattr(value, name), path) for name in _WRAPPED[kind]]
        elif isinstance(value, _BOUND_IN_C) and _has_owner(value):
            self._queue.append((value.__self__, path))
        elif isinstance(value, operator.attrgetter | operator.methodcaller):
            self.mentions.reflect(is_library=False)
        elif kind is _MEMOISED:
            self._visit_memoised(value, path)
        elif isinstance(value, np.ndarray):
            self._visit_array(value, path)
        elif not purity.hides_state(kind):
            self._visit_object(value, path)
        elif isinstance(value, Iterator):
            self.refuse(f"it uses the iterator `{path}`")
        elif not (_is_code(value) and purity.is_pure_callable(value)):
            self._refuse_opaque(path)

    def _visit_tensor(self, value: Tensor, path: str) -> None:
        if isinstance(value, ComplexTensor):
            self._queue += [(part, path) for part in value.parts]
            return
        self.tensors[value] = path
        self._queue.append((type(value), "Tensor"))
        # Autograd tells the recording itself when it looks at this flag.
        follow = functools.partial(self._follow_requires_grad, value, path)
        member = Member(follow, id(value), is_callable=False, is_library=False)
        self.mentions.offer("requires_grad", member)
        if _slots(type(value)) or vars(value):
            self._visit_object(value, path)
        else:  # it must gain no attribute
            self.snapshot.add_names(vars(value), path)

    def _visit_memoised(self, function: Any, path: str) -> None:
        """A function under `lru_cache` gives the same while its table holds the same results."""
        self._queue.append((function.__wrapped__, path))
        for part in gc.get_referents(function):
            if type(part) is dict and part is not vars(function):  # the table, or a result
                self.snapshot.add_contents(part, f"the cache of {path}")
                self._queue += [(x, path) for x in part.values() if not _is_cache_link(x)]
            elif part is not vars(function) and not isinstance(part, type):
                self._queue.append((part, path))  # a bounded cache lists its keys and results

    def _visit_array(self, value: np.ndarray[Any, Any], path: str) -> None:
        self._array_bytes += value.nbytes
        if value.dtype.hasobject or self._array_bytes > MAX_ARRAY_BYTES:
            self.refuse(
                f"the array `{path}` is too costly to check at every call; make it a tensor"
            )
        else:
            self.snapshot.add_array(value, path)

    def _visit_function(self, function: types.FunctionType, path: str) -> None:
        module = function.__globals__.get("__name__")
        if not purity.is_pure_module(module):
            self.functions.append(function)
            if str(module).startswith(purity.IMPURE_MODULES):
                self._refuse_opaque(path)
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self._queue.append((self.snapshot.add_attribute(function, name, path), path))
            self._visit_namespace(function, vars(function), path)
        elif str(module).startswith("rmat_cl"):
            self.functions.append(function)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self.cells.add(id(cell))
            follow = functools.partial(self._follow_attribute, cell, "cell_contents", name)
            self.mentions.offer(cell_key(name), Member(follow, is_enumerable=False))

    def _visit_class(self, kind: type, path: str) -> None:
        if purity.is_written_in_c(kind):
            if not purity.is_pure_callable(kind) and not issubclass(kind, BaseException):
                self._refuse_opaque(path)
            return
        self._queue += [(base, base.__name__) for base in (*kind.__bases__, type(kind))]
        namespace = vars(kind)
        is_library = _is_library_class(kind)
        self.snapshot.add_names(namespace, kind.__name__)
        for name, value in namespace.items():
            if isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType):
                continue  # slots are read through each instance
            follow = functools.partial(
                self._follow_entry, namespace, name, f"{kind.__name__}.{name}"
            )
            if _is_special(name):  # operators call these without naming them
                if isinstance(value, types.FunctionType | staticmethod) or callable(value):
                    follow()
            elif name != "_abc_impl":
                member = Member(
                    follow,
                    id(kind),
                    is_callable=_is_code(value),
                    is_library=is_library,
                    is_enumerable=not purity.is_pure_module(kind.__module__),
                )
                self.mentions.offer(name, member)

    def _visit_object(self, value: Any, path: str) -> None:
        kind = type(value)
        if isinstance(value, (*purity.CONTAINERS, tuple, frozenset)):
            self._visit_items(value, path)
        if isinstance(value, types.ModuleType):
            if value.__name__.startswith(purity.IMPURE_MODULES):
                self._refuse_opaque(path)
            is_own = not purity.is_pure_module(value.__name__)
            self._visit_namespace(value, vars(value), path, is_enumerable=is_own)
            return
        if not purity.is_written_in_c(kind):
            self._queue.append(
                (self.snapshot.add_attribute(value, "__class__", path), kind.__name__)
            )
        is_library = _is_library_class(kind)
        if hasattr(value, "__dict__"):
            namespace = self.snapshot.add_attribute(value, "__dict__", path)
            is_optimizer = kind.__module__.startswith("rmat_cl.optim")  # its host steps change it
            self._visit_namespace(value, namespace, path, is_library, not is_optimizer)
        for name in _slots(kind):
            follow = functools.partial(self._follow_attribute, value, name, f"{path}.{name}")
            self.mentions.offer(name, Member(follow, id(value), is_library=is_library))

    def _visit_items(self, container: Any, path: str) -> None:
        self._count += len(container)
        if self._count > MAX_VALUES:
            self.refuse(f"`{path}` holds too many values to check at every call")
            return
        if not isinstance(container, tuple | frozenset):
            self.snapshot.add_contents(container, path)
        if isinstance(container, dict):
            self._queue += [(key, path) for key in container]
            self._queue += [(item, _item_path(path, key)) for key, item in dict.items(container)]
            if isinstance(container, defaultdict):
                self._queue.append((container.default_factory, path))
        else:
            self._queue += [(item, f"{path}[{index}]") for index, item in enumerate(container)]

    def _visit_namespace(
        self,
        owner: object,
        namespace: dict[str, Any],
        path: str,
        is_library: bool = False,
        is_enumerable: bool = True,
    ) -> None:
        self.snapshot.add_names(namespace, path)  # a line may look for one that is not there yet
        if is_library:
            self._library_namespaces.add(id(namespace))
        for name, value in list(namespace.items()):
            if isinstance(owner, _IGNORED.get(name, ())):
                continue
            follow = functools.partial(self._follow_entry, namespace, name, f"{path}.{name}")
            is_part = isinstance(owner, Module) and (
                isinstance(value, Module | Tensor | None) or name == "_buffers"
            )
            member = Member(follow, id(owner), callable(value), is_library, is_part, is_enumerable)
            if _is_special(name):
                member = member._replace(is_enumerable=False, owner=None)
            self.mentions.offer(name, member)

    def _follow_entry(self, namespace: Any, name: str, path: str) -> None:
        self._queue.append((self.snapshot.add_entry(namespace, name, path), path))

    def _follow_requires_grad(self, x: Tensor, path: str) -> None:
        """The recording must learn the flag before a line sets it, which it would not notice."""
        with recording_into(self._recording):
            assume(x, "requires_grad")
        self._follow_attribute(x, "requires_grad", f"{path}.requires_grad")

    def _follow_attribute(self, owner: object, name: str, path: str) -> None:
        self._queue.append((self.snapshot.add_attribute(owner, name, path), path))


def _is_special(name: object) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def _is_code(value: object) -> bool:
    """Whether a class's attribute is something to call, or a descriptor that may give one."""
    return callable(value) or hasattr(type(value), "__get__")


def _is_cache_link(value: object) -> bool:
    """Whether it is what a bounded cache's table holds in place of a result."""
    return type(value).__name__ == "_lru_list_elem"


def _has_owner(method: Any) -> bool:
    """Whether a function written in C is bound to an object, as `losses.append` is."""
    return not isinstance(method.__self__, types.ModuleType | types.NoneType)


@purity.per_class
def _is_library_class(kind: type) -> bool:
    return any(
        not purity.is_written_in_c(base) and purity.is_pure_module(base.__module__)
        for base in kind.__mro__
    )


@purity.per_class
def _slots(kind: type) -> list[str]:
    bases = (base for base in kind.__mro__ if base not in (*Tensor.__mro__, View))
    return [
        name
        for base in bases
        for name, value in vars(base).items()
        if isinstance(value, types.MemberDescriptorType) and not _is_special(name)
    ]


def _item_path(path: str, key: object) -> str:
    return f"{path}[{key!r}]" if isinstance(key, str | int) else f"{path}[...]"


def _imported(name: str, variables: dict[str, Any]) -> list[tuple[Any, str]]:
    """The modules that an import statement, absolute or relative, might give."""
    parts = str(variables.get("__package__") or "").split(".")
    names = [name, name.partition(".")[0]]
    names += [".".join([*parts[:depth], name]).strip(".") for depth in range(1, len(parts) + 1)]
    return [(sys.modules.get(found), found) for found in names]
