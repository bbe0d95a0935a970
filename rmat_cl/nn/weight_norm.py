"""Weight normalisation (Salimans and Kingma, 2016). Users find it in `nn.utils`."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from ..tensor import Tensor
from .containers import ModuleDict
from .module import Module
from .parameters import Parameter

Layer = TypeVar("Layer", bound=Module)


def _norms(v: Tensor, dim: int | None) -> Tensor:
    """Over all axes but `dim`. As in PyTorch, -1 means over all."""
    if dim is None or dim == -1:
        return v.norm()
    others = [axis for axis in range(v.ndim) if axis != dim % v.ndim]
    return v.norm(2, others, keepdim=True) if others else v.abs()


@functools.cache
def _normalized(kind: type[Module], name: str, dim: int | None, is_nested: bool) -> type[Module]:
    """A subclass whose attribute `name` is computed at each read, so that no call stores it."""

    def weight(layer: Any) -> Tensor:
        g, v = (getattr(*place) for place in _places(layer, name, is_nested))
        y: Tensor = v * (g / _norms(v, dim))
        return y

    def reduced(layer: Module, protocol: int) -> tuple[Any, ...]:
        return _blank, (_recipe(type(layer)),), vars(layer)

    members = {name: property(weight), "__reduce_ex__": reduced, "__module__": __name__}
    return type(kind.__name__, (kind,), members | {"_normalizes": (name, dim, is_nested)})


def _recipe(kind: Any) -> list[Any]:
    """The class that was written, and then each normalisation of it."""
    own = vars(kind).get("_normalizes")
    return [*_recipe(kind.__base__), own] if own else [kind]


def _class_of(recipe: list[Any]) -> Any:
    return functools.reduce(lambda kind, settings: _normalized(kind, *settings), recipe)


def _blank(recipe: list[Any]) -> Any:
    return object.__new__(_class_of(recipe))


def _places(layer: Any, name: str, is_nested: bool) -> list[tuple[Module, str]]:
    """The owner and the name of the length, and of the direction."""
    if is_nested:
        return [(layer.parametrizations[name], f"original{number}") for number in range(2)]
    return [(layer, f"{name}_g"), (layer, f"{name}_v")]


def _normalize(layer: Any, name: str, dim: int | None, is_nested: bool) -> None:
    weight = vars(layer).get(name)
    if not isinstance(weight, Parameter):
        raise ValueError(f"this {type(layer).__name__} has no plain parameter {name!r}")
    parts = _norms(weight.detach(), dim), weight.detach()
    if is_nested:
        vars(layer).setdefault("parametrizations", ModuleDict())[name] = Module()
    delattr(layer, name)
    for (owner, own_name), part in zip(_places(layer, name, is_nested), parts, strict=True):
        setattr(owner, own_name, Parameter(part))
    layer.__class__ = _class_of([type(layer), (name, dim, is_nested)])


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a length and a direction: weight = weight_g · weight_v / |weight_v|.

    Args:
        module: The layer, which is changed and returned.
        name: Its parameter.
        dim: The axis along which each slice has a length of its own; None for one length.
    """
    _normalize(module, name, dim, is_nested=False)
    return module


def parametrized_weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """`weight_norm`, with its parts at parametrizations.weight.original0 and original1."""
    _normalize(module, name, dim, is_nested=True)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Make what `weight_norm` did to the weight `name` of `module` a plain parameter again."""
    kind, *steps = _recipe(type(module))
    kept = [step for step in steps if step[0] != name or step[2]]
    if kept == steps:
        raise ValueError(f"this {type(module).__name__} has no weight_norm of {name!r}")
    weight = Parameter(getattr(module, name).detach())
    module.__class__ = _class_of([kind, *kept])
    for _, part in _places(module, name, is_nested=False):
        delattr(module, part)
    setattr(module, name, weight)
    return module
