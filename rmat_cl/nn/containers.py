"""Modules that hold other modules, or parameters."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from ..tensor import Tensor
from .activations import Activation
from .convolution import Conv1d
from .linear import Linear
from .module import Module
from .parameters import Parameter


class _List(Module):
    """Items that are named 0, 1, 2 and so on in the state dict."""

    def _named_items(self) -> list[tuple[str, Any]]:
        return list(self._all_children())

    def _add(self, name: str, item: Any) -> None:
        self.add_module(name, item)

    def _renumber(self, items: Iterable[Any]) -> None:
        for name, _ in self._named_items():
            delattr(self, name)
        self.extend(items)

    def append(self, item: Any) -> Self:
        number = len(self)
        while str(number) in vars(self):  # a slice's names need not start at 0
            number += 1
        self._add(str(number), item)
        return self

    def extend(self, items: Iterable[Any]) -> Self:
        for item in list(items):
            self.append(item)
        return self

    __iadd__ = extend

    def insert(self, index: int, item: Any) -> None:
        items = list(self.append(item))
        items.insert(index, items.pop())
        self._renumber(items)

    def pop(self, index: int | slice) -> Any:
        taken = self[index]
        del self[index]
        return taken

    def __iter__(self) -> Iterator[Any]:
        return (item for _, item in self._named_items())

    def __len__(self) -> int:
        return len(self._named_items())

    def __getitem__(self, index: int | slice) -> Any:
        return self._part(index) if isinstance(index, slice) else self._named_items()[index][1]

    def _part(self, index: slice) -> Any:
        raise NotImplementedError

    def __setitem__(self, index: int, item: Any) -> None:
        self._add(self._named_items()[index][0], item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)


class _Dict(Module):
    """Items by name."""

    _named_items: Any = _List._named_items
    _add: Any = _List._add

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        for name, item in dict(items).items():
            self[name] = item

    def __setitem__(self, name: str, item: Any) -> None:
        if "." in name or hasattr(type(self), name):
            raise ValueError(f"expected a name without a dot that no method has, got {name!r}")
        self._add(name, item)

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def pop(self, name: str) -> Any:
        item = self[name]
        delattr(self, name)
        return item

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.items())

    def keys(self) -> list[str]:
        return [name for name, _ in self.items()]

    def values(self) -> list[Any]:
        return [item for _, item in self.items()]

    def items(self) -> list[tuple[str, Any]]:
        return list(self._named_items())


class _OfParameters(Module):
    """Makes a container hold parameters. A plain tensor becomes one."""

    def _named_items(self) -> list[tuple[str, Any]]:
        return list(self._own_tensors(lambda x, _: isinstance(x, Parameter)))

    def _add(self, name: str, item: Any) -> None:
        is_plain = isinstance(item, Tensor) and not isinstance(item, Parameter)
        self.register_parameter(name, Parameter(item) if is_plain else item)


class ModuleList(_List):
    """A list of `modules`, which are named 0, 1, 2 and so on in the state dict."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(() if modules is None else modules)

    def _part(self, index: slice) -> Any:
        return ModuleList(list(self)[index])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ParameterList(_OfParameters, _List):
    """A list of the parameters `values`, which are named 0, 1, 2 and so on in the state dict."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        self.extend(() if values is None else values)

    def _part(self, index: slice) -> Any:
        return ParameterList(list(self)[index])


class ModuleDict(_Dict):
    """`modules` by name."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        self.update(modules or {})


class ParameterDict(_OfParameters, _Dict):
    """`parameters` by name. As in PyTorch, those of a plain dict come in the order of names."""

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        self.update(parameters or {})

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        super().update(sorted(items.items()) if type(items) is dict else items)


class DataParallel(Module):
    """Calls `module`, on the one device that it is on. `rc.distributed` uses several."""

    def __init__(self, module: Module, device_ids: object = None) -> None:
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)


class Sequential(_List):
    """Applies its modules in turn.

    An activation that follows a Linear or a Conv1d runs in that layer's kernel, as its epilogue.
    """

    def __init__(self, *modules: Any) -> None:
        """Takes the modules one by one, or one dict of them by name."""
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def _part(self, index: slice) -> Any:
        return Sequential(dict(self._named_items()[index]))  # they keep their names

    def __add__(self, other: Iterable[Module]) -> Sequential:
        return Sequential(*self, *other)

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
    is_epilogue = is_gemm and isinstance(following, Activation) and following.is_epilogue()
    return is_epilogue and not (layer.has_hooks() or following.has_hooks())
