"""Layers own parameters; ops own derivatives. So a new layer needs only `forward`."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from ..ops.random import host_generator
from ..runtime.device import current_device, find_device
from ..runtime.recording import assign, assume, state
from ..tensor import DeviceSpec, Shape, Tensor, allocate, tensor


class Parameter(Tensor):
    """A tensor that a module learns. Assign it to an attribute, and `parameters()` finds it.

    Args:
        data: Its values: a tensor, whose memory it shares if that is dense, or an array.
        requires_grad: With False it is frozen.
    """

    __slots__ = ()

    def __init__(self, data: Tensor | npt.ArrayLike, requires_grad: bool = True) -> None:
        dense = data.detach().contiguous() if isinstance(data, Tensor) else tensor(data)
        super().__init__(dense.storage, dense.offset, dense.shape, dense.strides, dense.dtype)
        self.requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        return Parameter(self.detach().clone(), self.requires_grad)


class _Building(threading.local):
    filled = True


_building = _Building()


@contextlib.contextmanager
def uninitialized() -> Iterator[None]:
    """Skip drawing initial weights in this block, for a model that is about to be loaded."""
    outer = _building.filled
    _building.filled = False
    try:
        yield
    finally:
        _building.filled = outer


def initial(shape: Shape, draw: Callable[[np.random.Generator], npt.ArrayLike]) -> Parameter:
    """A new parameter.

    Args:
        shape: Its shape.
        draw: Takes the seeded NumPy generator, and gives its values or one value for all.
    """
    if any(not isinstance(size, int | np.integer) or size < 0 for size in shape):
        raise ValueError(f"expected sizes that are whole and not negative, got {shape}")
    data = allocate(tuple(map(int, shape)), current_device())
    if _building.filled:
        data.upload(np.broadcast_to(draw(host_generator()), shape))
    return Parameter(data)


def uniform(shape: Shape, inputs: float) -> Parameter:
    """PyTorch's default for a layer with this many inputs: uniform within ±1/sqrt(inputs)."""
    bound = (inputs or 1) ** -0.5
    return initial(shape, lambda random: (2 * random.random(shape, np.float32) - 1) * bound)


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif (gradient := parameter.grad) is not None:
            gradient.zero_()


class Module:
    """A layer or a model. Its state is its attributes that are parameters, buffers or modules."""

    training = True
    _revision: object = None  # replaced whenever an attribute is, which outdates recordings

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.recording:
            assume(self, "training")
            self.assume_unchanged()
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) or vars(self)[name] is not value:
            if name in vars(self) and name != "_revision":
                # A replay would not repeat this, so a recording under way serves only once.
                assume(self, "_revision")
            object.__setattr__(self, "_revision", object())
        object.__setattr__(self, name, value)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy without the recordings of replayed methods."""
        twin = memo[id(self)] = object.__new__(type(self))
        attributes = vars(self).items()
        kept = {name: value for name, value in attributes if not hasattr(value, "__wrapped__")}
        vars(twin).update(copy.deepcopy(kept, memo))
        return twin

    def assume_unchanged(self) -> None:
        """For code that reads parts without calling them: replacing one outdates its recording."""
        for module in self.modules() if state.recording else ():
            assume(module, "_revision")

    def register_buffer(self, name: str, value: Tensor, persistent: bool = True) -> None:
        """Hold a tensor that is not learned. It moves with the module; `persistent` saves it."""
        vars(self).setdefault("_buffers", {})[name] = persistent
        setattr(self, name, value)

    def add_module(self, name: str, module: Module) -> None:
        """Make `module` a child, under `name`."""
        if not isinstance(module, Module):
            raise TypeError(f"expected a module, got {type(module).__name__}")
        setattr(self, name, module)
        self._revision = object()

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return ((name, value) for name, value in vars(self).items() if isinstance(value, Module))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all below it, with dotted names that start with `prefix`."""
        yield prefix, self
        for name, child in self.named_children():
            yield from child.named_modules(f"{prefix}.{name}" if prefix else name)

    def modules(self) -> Iterator[Module]:
        return iter(dict.fromkeys(module for _, module in self.named_modules()))

    def _tensors(
        self, wanted: Callable[[Tensor, bool | None], bool]
    ) -> Iterator[tuple[str, Tensor]]:
        """`wanted` takes a tensor and its persistence, which is None unless it is a buffer."""
        for prefix, module in self.named_modules():
            buffers = vars(module).get("_buffers", {})
            for name, value in vars(module).items():
                if isinstance(value, Tensor) and wanted(value, buffers.get(name)):
                    yield f"{prefix}.{name}" if prefix else name, value

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Each parameter once, even if it is shared."""
        names: dict[Tensor, str] = {}
        for name, parameter in self._tensors(lambda value, _: isinstance(value, Parameter)):
            names.setdefault(parameter, name)
        return ((name, parameter) for parameter, name in names.items())

    def parameters(self) -> Iterator[Tensor]:
        return (parameter for _, parameter in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return self._tensors(lambda _, persistent: persistent is not None)

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children first."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """Parameters and persistent buffers by name. They share the module's memory."""
        saved = self._tensors(
            lambda value, persistent: isinstance(value, Parameter) or bool(persistent)
        )
        return {name: value.detach() for name, value in saved}

    def load_state_dict(self, values: Mapping[str, Any], strict: bool = True) -> None:
        """Copy in parameters and buffers. If names or shapes do not fit, nothing changes.

        Args:
            values: Tensors or arrays, by the names of `state_dict`.
            strict: Whether a missing or an unexpected name is an error.
        """
        own = self.state_dict()
        problems = []
        if strict:
            problems += [f"{name} is missing" for name in own if name not in values]
            problems += [f"{name} is unexpected" for name in values if name not in own]
        found = {
            name: value if isinstance(value, Tensor) else np.asarray(value)
            for name, value in values.items()
        }
        for name in (name for name in own if name in found):
            if own[name].shape != found[name].shape:
                problems.append(
                    f"{name} should have shape {own[name].shape} but has {found[name].shape}"
                )
            elif (own[name].dtype.kind == "f") != (found[name].dtype.kind == "f"):
                problems.append(f"{name} should be {own[name].dtype} but is {found[name].dtype}")
        if problems:
            more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
            raise ValueError(
                f"the state dict does not fit {type(self).__name__}: "
                f"{'; '.join(problems[:5])}{more}"
            )
        for name, value in found.items():
            if name in own:
                own[name].copy_(value.detach() if isinstance(value, Tensor) else value)

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in train mode, or with False in eval mode."""
        for module in self.modules():
            assign(module, "training", bool(mode))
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

    def to(self, device: DeviceSpec) -> Self:
        """Move parameters and buffers, in place. Make the optimiser afterwards."""
        target = find_device(device)
        moving = [
            value for value in (*self.parameters(), *self.buffers()) if value.device is not target
        ]
        for value in moving:
            moved = value.detach().to(target)
            value.storage = moved.storage
            value.offset = moved.offset
            value.strides = moved.strides
            value.grad = None
        for module in self.modules() if moving else ():
            module._revision = object()
        return self

    def __repr__(self) -> str:
        settings = [
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | tuple)
            if name != "training" and not name.startswith("_")
        ]
        lines = [f"{type(self).__name__}({', '.join(settings)}"]
        for name, child in self.named_children():
            lines.append(f"  ({name}): {child!r}".replace("\n", "\n  "))
        return "\n".join([*lines, ")"]) if len(lines) > 1 else f"{lines[0]})"
