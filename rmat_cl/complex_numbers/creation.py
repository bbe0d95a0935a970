"""Making complex tensors, and going between them and real ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..autograd import record
from ..conversions import host_array
from ..ops.aliases import Selected
from ..ops.copying import stack, zeros_like
from ..ops.registry import export
from ..tensor import Tensor, float32
from ..tensor import as_tensor as _as_real_tensor
from ..tensor import tensor as _real_tensor
from .tensor import ComplexTensor, Function, complex64, overload, parts_of


@export("rc")
def complex(real: Tensor, imag: Tensor) -> Tensor:
    """real + i·imag, from float tensors that broadcast."""
    if real.dtype is not float32 or imag.dtype is not float32:
        raise TypeError(f"expected two float32 tensors, got {real.dtype} and {imag.dtype}")
    shape = np.broadcast_shapes(real.shape, imag.shape)
    return ComplexTensor(real.expand(shape).clone(), imag.expand(shape).clone())


@export("rc")
def real(z: Tensor) -> Tensor:
    """A view of the real part, as `z.real` is."""
    return z.real if isinstance(z, ComplexTensor) else z


@export("rc")
def imag(z: Tensor) -> Tensor:
    """A view of the imaginary part, as `z.imag` is."""
    if not isinstance(z, ComplexTensor):
        raise TypeError(f"a tensor of {z.dtype} has no imaginary part")
    return z.imag


@export("rc", "Tensor")
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is complex64."""
    return isinstance(x, ComplexTensor)


@export("rc")
def view_as_complex(pairs: Tensor) -> Tensor:
    """A complex view of floats whose last axis holds a real and an imaginary part."""
    if pairs.dtype is not float32 or pairs.shape[-1:] != (2,):
        raise ValueError(f"expected floats [..., 2], got {pairs.dtype} of shape {pairs.shape}")
    return ComplexTensor(*pairs.unbind(-1))


@export("rc")
def view_as_real(z: Tensor) -> Tensor:
    """The real and the imaginary part along a new last axis. It is a copy, and refuses writes."""
    y = stack([real(z), imag(z)], -1)
    return record(
        Selected(y.storage, y.offset, y.shape, y.strides, y.dtype), [y], lambda g: [g], ()
    )


@export("Tensor")
def cfloat(x: Tensor) -> Tensor:
    """`x` as complex numbers."""
    if isinstance(x, ComplexTensor):
        return x
    return ComplexTensor(x.float().clone(), zeros_like(x.float()))


def _as_real(argument: Any) -> Any:
    """A complex dtype or tensor among a call's settings gives way to that of a part."""
    if isinstance(argument, ComplexTensor):
        return argument.parts[0]
    return float32 if argument is complex64 else argument


def _maker(real_op: Function, *args: Any, **kwargs: Any) -> Function:
    return functools.partial(
        real_op, *map(_as_real, args), **{name: _as_real(x) for name, x in kwargs.items()}
    )


def _wants_real(kwargs: dict[str, Any]) -> bool:
    return kwargs.get("dtype") is not None and kwargs["dtype"] is not complex64


@overload(
    "empty", "zeros", "rand", "empty_like", "zeros_like", "rand_like", "new_zeros", "new_empty"
)
def _alike(real_op: Function, *args: Any, **kwargs: Any) -> Any:
    make = _maker(real_op, *args, **kwargs)
    return make() if _wants_real(kwargs) else ComplexTensor(make(), make())


@overload("randn", "randn_like")
def _normal(real_op: Function, *args: Any, **kwargs: Any) -> Any:
    z = _alike(real_op, *args, **kwargs)
    if isinstance(z, ComplexTensor):
        z.detach().mul_(0.5**0.5)  # the two parts share a variance of one
    return z


@overload("ones", "ones_like", "new_ones", "eye")
def _without_imaginary_part(real_op: Function, *args: Any, **kwargs: Any) -> Any:
    x = _maker(real_op, *args, **kwargs)()
    if _wants_real(kwargs):
        return x
    return ComplexTensor(x, zeros_like(x).requires_grad_(x.requires_grad))


@overload("to", "type")
def _converted(real_op: Function, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    settings = (*args, *kwargs.values())
    dtypes = [getattr(one, "dtype", one) for one in settings]
    if any(isinstance(one, np.dtype | type) and one is not complex64 for one in dtypes):
        raise TypeError("a complex tensor has no real dtype; take .real or .abs()")
    real, imag = (_maker(real_op, part, *args, **kwargs)() for part in parts_of(cfloat(x)))
    return x if isinstance(x, ComplexTensor) and real is x.parts[0] else ComplexTensor(real, imag)


def _taking_complex_data(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @functools.wraps(make)
    def either(data: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(data, Tensor) and make is _as_real_tensor:
            return make(data, dtype, *args, **kwargs)
        data = host_array(data)
        if dtype is complex64 or (dtype is None and data.dtype.kind == "c"):
            return ComplexTensor(*(make(x, float32, *args, **kwargs) for x in parts_of(data)))
        return make(data, dtype, *args, **kwargs)

    return either


tensor = _taking_complex_data(_real_tensor)
as_tensor = _taking_complex_data(_as_real_tensor)
