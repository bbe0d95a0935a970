"""Layers own parameters; ops own derivatives. So a new layer needs only `forward`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import numpy.typing as npt

from ..complex_numbers.tensor import complex64, real_tensors
from ..conversions import host_array
from ..ops.calling import refuse_foreign
from ..ops.creation import gpu
from ..runtime.device import Device, find_device
from ..runtime.recording import placement
from ..tensor import DeviceSpec, Tensor, float32, gradient_of
from .hooks import Hookable, call_with_hooks
from .parameters import Parameter

Part = TypeVar("Part")
_Wanted = Callable[[Tensor, bool | None], bool]  # a tensor, and a buffer's persistence or else None


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in real_tensors(parameters):
        if set_to_none:
            parameter.grad = None
        elif (gradient := gradient_of(parameter)) is not None:
            gradient.zero_()


class IncompatibleKeys(NamedTuple):
    """The names that `load_state_dict` found on one side only."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _each_once(named: Iterable[tuple[str, Part]]) -> Iterator[tuple[str, Part]]:
    """Each object under its first name."""
    seen: dict[int, Part] = {}
    for name, part in named:
        if id(part) not in seen:
            seen[id(part)] = part
            yield name, part


@functools.lru_cache(maxsize=1024)
def _is_member(kind: type) -> bool:
    return issubclass(kind, Tensor | Module)


def _is_saved(value: Tensor, persistent: bool | None) -> bool:
    return isinstance(value, Parameter) or bool(persistent)


def _detached(value: Any) -> Tensor | npt.NDArray[Any]:
    return value.detach() if isinstance(value, Tensor) else host_array(value)


def _check_replacement(name: str, old: object, new: object) -> None:
    """Anything else in a parameter's or a module's place would silently leave the state dict."""
    for kind in (Parameter, Module):
        if isinstance(old, kind) and not isinstance(new, kind | None):
            raise TypeError(
                f"{name} is a {kind.__name__} and can be replaced only by one or by None, got "
                f"{type(new).__name__}; wrap that in nn.{kind.__name__}, or `del` the old one first"
            )


class Module(Hookable):
    """A layer or a model. Its state is its attributes that are parameters, buffers or modules."""

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._registered_hooks:
                return call_with_hooks(self, args, kwargs)
            return self.forward(*args, **kwargs)
        except Exception as error:
            if type(self).forward.__module__.startswith(__package__):  # a user's may take arrays
                refuse_foreign(type(self).__name__, [*args, *kwargs.values()], error)
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            _check_replacement(name, vars(self)[name], value)
            if isinstance(value, Parameter):  # in a buffer's place
                vars(self).get("_buffers", {}).pop(name, None)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        vars(self).get("_buffers", {}).pop(name, None)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Hold a parameter, as assigning it to the attribute `name` does."""
        if not isinstance(param, Parameter | None):
            raise TypeError(f"expected an nn.Parameter or None, got {type(param).__name__}")
        setattr(self, name, param)

    def register_buffer(self, name: str, value: Tensor | None, persistent: bool = True) -> None:
        """Hold a tensor that is not learned. It moves with the module; `persistent` saves it."""
        if not isinstance(value, Tensor | None):
            raise TypeError(f"expected a tensor or None, got {type(value).__name__}; use rc.tensor")
        vars(self).setdefault("_buffers", {})[name] = persistent
        setattr(self, name, value)

    def add_module(self, name: str, module: Module) -> None:
        """Make `module` a child, under `name`."""
        if not isinstance(module, Module):
            raise TypeError(f"expected a module, got {type(module).__name__}")
        setattr(self, name, module)

    register_module = add_module

    def get_submodule(self, target: str) -> Module:
        """The module of this dotted name."""
        return cast(Module, self._find_member(target, Module))

    def get_parameter(self, target: str) -> Parameter:
        """The parameter of this dotted name."""
        return cast(Parameter, self._find_member(target, Parameter))

    def _find_member(self, target: str, kind: type) -> Any:
        found = operator.attrgetter(target)(self) if target else self
        if not isinstance(found, kind):
            raise AttributeError(f"{target} is not a {kind.__name__}")
        return found

    @property
    def _modules(self) -> Mapping[str, Module]:
        """PyTorch's table of the children, to read."""
        return MappingProxyType(dict(self._all_children()))

    def _all_children(self) -> Iterator[tuple[str, Module]]:
        """A shared module under each of its names."""
        return iter([item for item in vars(self).items() if isinstance(item[1], Module)])

    def _all_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        yield prefix, self
        for name, child in self._all_children():
            yield from child._all_modules(f"{prefix}.{name}" if prefix else name)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return _each_once(self._all_children())

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and each below it once, with dotted names that start with `prefix`."""
        return _each_once(self._all_modules(prefix))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _own_tensors(self, wanted: _Wanted) -> Iterator[tuple[str, Tensor]]:
        buffers = vars(self).get("_buffers", {})
        for name, value in list(vars(self).items()):
            if isinstance(value, Tensor) and wanted(value, buffers.get(name)):
                yield name, value

    def _tensors(self, wanted: _Wanted, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
        """Its own and then its children's, in one pass: `zero_grad` takes it at every step."""
        members = vars(self).copy()
        children = []
        for name in itertools.compress(members, map(_is_member, map(type, members.values()))):
            value = members[name]
            if isinstance(value, Module):
                children.append(name)
            elif wanted(value, members.get("_buffers", {}).get(name)):
                yield prefix + name, value
        for name in children:
            yield from members[name]._tensors(wanted, f"{prefix}{name}.")

    def _named_tensors(
        self, wanted: _Wanted, prefix: str, recurse: bool
    ) -> Iterator[tuple[str, Tensor]]:
        named = _each_once(self._tensors(wanted) if recurse else self._own_tensors(wanted))
        return ((f"{prefix}.{name}", value) for name, value in named) if prefix else named

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each parameter once, named after `prefix`; those of the children only with `recurse`."""
        return self._named_tensors(lambda value, _: isinstance(value, Parameter), prefix, recurse)

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors(lambda _, persistent: persistent is not None, prefix, recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children first."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def state_dict(
        self,
        *,
        destination: dict[str, Tensor] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Tensor]:
        """Parameters and persistent buffers by name. They share the module's memory.

        Args:
            destination: The dict to add them to, as when a parent calls this for each child.
            prefix: Starts every name.
            keep_vars: Give the tensors themselves, not detached.
        """
        saved = {} if destination is None else destination
        for name, value in self._own_tensors(_is_saved):
            saved[prefix + name] = value if keep_vars else value.detach()
        for name, child in self._all_children():
            child.state_dict(destination=saved, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        return saved

    def load_state_dict(self, values: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copy in parameters and buffers. If names or shapes do not fit, nothing changes.

        Args:
            values: Tensors or arrays, by the names of `state_dict`.
            strict: Whether a missing or an unexpected name is an error. If not, it is returned.
        """
        own = dict(self._tensors(_is_saved))
        missing = [name for name in own if name not in values]
        unexpected = [name for name in values if name not in own]
        problems = []
        if strict:
            problems += [f"{name} is missing" for name in missing]
            problems += [f"{name} is unexpected" for name in unexpected]
        found = {name: _detached(values[name]) for name in own if name in values}
        for name, value in found.items():
            if own[name].shape != value.shape:
                problems.append(f"{name} should have shape {own[name].shape} but has {value.shape}")
            elif any((own[name].dtype.kind == kind) != (value.dtype.kind == kind) for kind in "fc"):
                problems.append(f"{name} should be {own[name].dtype} but is {value.dtype}")
        if problems:
            more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
            raise ValueError(
                f"the state dict does not fit {type(self).__name__}: "
                f"{'; '.join(problems[:5])}{more}"
            )
        for name, value in found.items():
            own[name].detach().copy_(value)
        return IncompatibleKeys(missing, unexpected)

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in train mode, or with False in eval mode."""
        self.training = bool(mode)
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or unless `set_to_none` fill them with zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def to(self, device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Self:
        """Move parameters and buffers, in place. Make the optimiser afterwards.

        Args:
            device: Where to; or a dtype, or a tensor that has both.
            dtype: float32, which changes nothing, or complex64.
            non_blocking: Changes nothing.
        """
        if isinstance(device, Tensor):
            return self.to(device.device, device.dtype)
        if isinstance(device, np.dtype | type):
            return self.to(None, device)
        if dtype is not None and np.dtype(dtype) == complex64:
            self._make_complex()
        elif dtype is not None and np.dtype(dtype) != float32:
            raise TypeError(f"a module's numbers are float32 or complex64, got {np.dtype(dtype)}")
        if device is not None:
            self._move_tensors(find_device(device))
        return self

    def cpu(self) -> Self:
        """The module itself, as `x.cpu()` is the tensor: both can be read from any device."""
        return self

    def cuda(self, device: DeviceSpec = None) -> Self:
        """Move to a GPU of any make: this one, or else the current or the first."""
        return self.to(gpu(device))

    def double(self) -> Self:
        """Raises: there is no float64."""
        return self.to(np.float64)

    def _make_complex(self) -> None:
        made: dict[Tensor, Tensor] = {}  # what was shared stays shared
        for module in self.modules():
            for name, x in module._own_tensors(
                lambda x, is_kept: isinstance(x, Parameter) or is_kept is not None
            ):
                if x.dtype is float32:
                    z = x.detach().cfloat()
                    new = Parameter(z, x.requires_grad) if isinstance(x, Parameter) else z
                    setattr(module, name, made.setdefault(x, new))

    def _move_tensors(self, target: Device) -> None:
        held = real_tensors([*self.parameters(), *self.buffers()])
        moving = [value for value in held if value.device is not target]
        for value in moving:
            moved = value.detach().to(target)
            value.storage = moved.storage
            value.offset = moved.offset
            value.strides = moved.strides
            value.grad = None if value.grad is None else value.grad.to(target)
        if moving:
            placement.token = object()

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | tuple)
            if name != "training" and not name.startswith("_")
        )

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__}({self.extra_repr()}"]
        for name, child in self._all_children():
            lines.append(f"  ({name}): {child!r}".replace("\n", "\n  "))
        return "\n".join([*lines, ")"]) if len(lines) > 1 else f"{lines[0]})"

    # This hides the builtin from the rest of the class body, so it comes last.
    def float(self) -> Self:
        """The module itself, whose numbers are float32 already."""
        return self
