"""The complex tensor, and how a function gets a second definition for it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, cast

import numpy as np
import numpy.typing as npt

from ..ops.copying import zeros_like
from ..ops.registry import EXPORTS
from ..runtime.device import Device
from ..tensor import COMPLEX_REFUSAL, Shape, Tensor

complex64 = np.dtype(np.complex64)
Function = Callable[..., Any]


class ComplexTensor(Tensor):
    """A tensor of complex64. Make one with `rc.complex`, `rc.fft` or `dtype=rc.cfloat`.

    Attributes:
        parts: The real and the imaginary part: float tensors of one shape.
    """

    __slots__ = ("parts",)

    def __init__(self, real: Tensor, imag: Tensor) -> None:
        self.parts = real, imag
        self.shape = real.shape
        self.dtype = complex64

    def _refuse(self) -> NoReturn:
        raise TypeError(COMPLEX_REFUSAL)

    # An op without a complex definition looks at one of these first.
    storage: Any = property(_refuse)
    offset: Any = property(_refuse)
    strides: Any = property(_refuse)
    node: Any = property(_refuse)

    @property
    def real(self) -> Tensor:
        return self.parts[0][...]

    @real.setter
    def real(self, values: Any) -> None:
        self.parts[0].copy_(values)

    @property
    def imag(self) -> Tensor:
        return self.parts[1][...]

    @imag.setter
    def imag(self, values: Any) -> None:
        self.parts[1].copy_(values)

    @property
    def device(self) -> Device:
        return self.parts[0].device

    @property
    def requires_grad(self) -> bool:
        return any(part.requires_grad for part in self.parts)

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        for part in self.parts:
            part.requires_grad_(requires_grad)
        return self

    @property
    def grad(self) -> Tensor | None:
        """The loss's derivative by the real part, plus i times that by the imaginary part."""
        if all(part.grad is None for part in self.parts):
            return None
        for part in self.parts:
            if part.grad is None:  # kept, so that a write to the gradient is not lost
                part.grad = zeros_like(part)
        return ComplexTensor(*(cast(Tensor, part.grad) for part in self.parts))

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        gradients = (None, None) if gradient is None else parts_of(gradient)
        for part, own in zip(self.parts, gradients, strict=True):
            part.grad = own

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        for part, own in zip(self.parts, parts_of(value), strict=True):
            part.data = own

    def detach(self) -> Tensor:
        return ComplexTensor(*(part.detach() for part in self.parts))

    def is_contiguous(self) -> bool:
        return all(part.is_contiguous() for part in self.parts)

    def numpy(self) -> npt.NDArray[Any]:
        return np.stack([part.numpy() for part in self.parts], -1).view(complex64)[..., 0]

    def __complex__(self) -> complex:
        return complex(self.item())

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), self.parts, self.shape)

    def __copy__(self) -> Any:
        return _rebuilt(type(self), self.parts, self.shape)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _rebuilt(type(self), copy.deepcopy(self.parts, memo), self.shape)


def _rebuilt(kind: type[ComplexTensor], parts: tuple[Tensor, Tensor], shape: Shape) -> Tensor:
    z = object.__new__(kind)
    z.parts = parts
    z.shape = shape
    z.dtype = complex64
    return z


def parts_of(x: Any) -> tuple[Any, Any]:
    """The real and the imaginary part of a tensor, an array or a number."""
    if isinstance(x, ComplexTensor):
        return x.parts
    if isinstance(x, Tensor):
        return x.float(), zeros_like(x.float())
    return np.real(x), np.imag(x)


def real_tensors(tensors: Iterable[Tensor]) -> Iterator[Tensor]:
    """The tensors, with a complex one's two parts in its place."""
    for x in tensors:
        yield from x.parts if isinstance(x, ComplexTensor) else [x]


def is_complex_value(value: Any) -> bool:
    """Whether an argument is a complex tensor, number or dtype, or lists a complex tensor."""
    if type(value) in (list, tuple):
        return any(map(is_complex_value, value))
    return isinstance(value, (ComplexTensor, complex, np.complexfloating)) or value is complex64


@functools.lru_cache(maxsize=256)
def _may_be_complex(kind: type) -> bool:
    """Spares most calls of real ops a look at each argument."""
    return issubclass(kind, (ComplexTensor, complex, np.complexfloating, list, tuple, np.dtype))


def overload(*names: str) -> Callable[[Function], Function]:
    """Declare what the ops of these names do when an argument is complex.

    The definition gets the real op, and then the call's arguments.
    """

    def declare(definition: Function) -> Function:
        for name in names:
            for owner in ("rc", "F"):
                if name in EXPORTS[owner]:
                    EXPORTS[owner][name] = either(EXPORTS[owner][name], definition)
            if name in EXPORTS["Tensor"]:
                setattr(Tensor, name, either(getattr(Tensor, name), definition))
        return definition

    return declare


def either(real_op: Function, definition: Function) -> Function:
    """`real_op`, or where an argument is complex, its complex `definition`."""

    @functools.wraps(real_op)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values()) if kwargs else args
        if any(map(_may_be_complex, map(type, given))) and any(map(is_complex_value, given)):
            return definition(real_op, *args, **kwargs)
        return real_op(*args, **kwargs)

    return dispatch
