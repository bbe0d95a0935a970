"""Modules that hold other modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from .activations import Activation
from .convolution import Conv1d
from .linear import Linear
from .module import Module


class ModuleList(Module):
    """A list whose modules are named 0, 1, 2 and so on in the state dict."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def append(self, module: Module) -> Self:
        number = len(self)
        while str(number) in vars(self):  # a slice's names need not start at 0
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Any]:
        return (module for _, module in self._all_children())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else list(self)[index]


class ModuleDict(Module):
    """Modules by name."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        for name, module in (modules or {}).items():
            self[name] = module

    def __setitem__(self, name: str, module: Module) -> None:
        if "." in name or hasattr(type(self), name):
            raise ValueError(f"expected a name without a dot that no method has, got {name!r}")
        self.add_module(name, module)

    def __getitem__(self, name: str) -> Any:
        return dict(self._all_children())[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._all_children())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def values(self) -> Iterator[Any]:
        return (module for _, module in self._all_children())

    keys = __iter__
    items = Module._all_children


class Sequential(ModuleList):
    """Applies its modules in turn.

    An activation that follows a Linear or a Conv1d runs in that layer's kernel, as its epilogue.
    """

    def __init__(self, *modules: Module) -> None:
        super().__init__(modules)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[index]
        part = Sequential()
        for name, module in list(self._all_children())[index]:  # they keep their names
            part.add_module(name, module)
        return part

    def forward(self, x: Any) -> Any:
        waiting = list(self)[::-1]
        while waiting:
            module = waiting.pop()
            if waiting and _takes_as_epilogue(module, waiting[-1]):
                x = module(x, waiting.pop())
            else:
                x = module(x)
        return x


def _takes_as_epilogue(layer: Module, following: Module) -> bool:
    is_gemm = type(layer) in (Linear, Conv1d) and "forward" not in vars(layer)
    return is_gemm and isinstance(following, Activation) and following.is_epilogue()
