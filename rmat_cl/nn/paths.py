"""The paths under `nn.modules` and `nn.parameter` from which PyTorch code imports layers."""

from types import ModuleType
from typing import Any

from ..namespaces import namespace
from . import (
    activations,
    attention,
    containers,
    convolution,
    linear,
    losses,
    module,
    normalization,
    pooling,
    recurrent,
    transformer,
)
from .parameters import Parameter


def _classes(*homes: ModuleType) -> dict[str, type]:
    members = (item for home in homes for item in vars(home).items())
    return {
        name: value
        for name, value in members
        if isinstance(value, type) and issubclass(value, module.Module)
    }


_HOMES = {
    "activation": (activations, attention),
    "batchnorm": (normalization,),
    "container": (containers,),
    "conv": (convolution,),
    "dropout": (activations,),
    "flatten": (activations,),
    "instancenorm": (normalization,),
    "linear": (linear, activations),
    "loss": (losses,),
    "module": (module,),
    "normalization": (normalization,),
    "padding": (pooling,),
    "pooling": (pooling,),
    "rnn": (recurrent,),
    "sparse": (linear,),
    "transformer": (transformer,),
    "upsampling": (pooling,),
}
_members: dict[str, Any] = {}
for _name, _homes in _HOMES.items():
    _members |= _classes(*_homes)
    _members[_name] = namespace(f"{__package__}.modules.{_name}", "Layers.", **_classes(*_homes))

modules = namespace(f"{__package__}.modules", "Layers, at PyTorch's paths.", **_members)
parameter = namespace(f"{__package__}.parameter", "A learned tensor.", Parameter=Parameter)
