"""The tensor: a buffer, an offset, a shape, strides and a dtype.

Most of its methods are ops, which are attached as they are declared (see methods.py).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import numpy.typing as npt

from .conversions import DType as DType
from .conversions import Shape as Shape
from .conversions import Size, as_array, as_dtype, dtype_for, host_array, shape_among
from .conversions import boolean as boolean
from .conversions import float32 as float32
from .conversions import int32 as int32
from .conversions import int64 as int64
from .methods import Methods
from .runtime.device import Device, find_device
from .runtime.memory import PrivatePool, Storage
from .runtime.recording import assign, assume, placement, prevent_replay, recording_into, state

if TYPE_CHECKING:
    from .autograd import Node

DeviceSpec = Device | str | int | None
MAX_ELEMENTS = 2**31 - 2**20  # kernels index with int, and step a little past the end
COMPLEX_REFUSAL = "this op takes no complex tensor; give it z.real, z.imag or z.abs()"


class _CNames(dict[DType, str]):
    def __missing__(self, dtype: DType) -> str:
        raise TypeError(COMPLEX_REFUSAL)


C_NAMES = _CNames({float32: "float", int32: "int", int64: "long", boolean: "uchar"})


class Tensor(Methods):
    """An array on an OpenCL device. Make one with `rc.tensor`; it follows PyTorch's names.

    As there, `Tensor(2, 3)` and `Tensor([1, 2])` make floats of a shape and from values.
    """

    __slots__ = (
        "__dict__",
        "_grad",
        "dtype",
        "node",
        "offset",
        "output",
        "requires_grad",
        "shape",
        "storage",
        "strides",
    )
    __array_priority__ = 1000  # NumPy scalars defer to our operators

    storage: Storage
    offset: int  # in elements, from the start of the buffer
    shape: Shape
    strides: Shape  # in elements
    dtype: DType
    requires_grad: bool

    def __init__(self, *layout: Any) -> None:
        if not layout or not isinstance(layout[0], Storage):
            made = from_sizes_or_values(layout, float32)
            if made.requires_grad:
                raise TypeError("Tensor(x) would cut x off from the tape; use x, or x.detach()")
            layout = layout_of(made)
        self.storage, self.offset, self.shape, self.strides, self.dtype = layout
        self.requires_grad = False
        self.node: Node | None = None  # the op that made this tensor
        self.output = 0  # which of that op's outputs it is
        self._grad: Tensor | None = None

    @property
    def device(self) -> Device:
        return self.storage.device

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return len(self.shape)

    def numel(self) -> int:
        return math.prod(self.shape)

    def size(self, dim: int | None = None) -> Any:
        """The size of the axis `dim`, or by default the shape."""
        return Size(self.shape) if dim is None else self.shape[dim]

    @property
    def is_cuda(self) -> bool:
        """Whether it is on a GPU, of any make."""
        return self.device.kind == "gpu"

    @property
    def is_leaf(self) -> bool:
        return self.node is None

    @property
    def grad_fn(self) -> Node | None:
        return self.node

    @property
    def real(self) -> Tensor:
        return self

    def is_contiguous(self) -> bool:
        return _is_contiguous(self.shape, self.strides)

    def restride(self, shape: Shape, strides: Shape, skip: int = 0) -> Tensor:
        """Another layout over this memory, from `skip` elements on. Unchecked, with no gradient."""
        return Tensor(self.storage, self.offset + skip, shape, strides, self.dtype)

    def detach(self) -> Tensor:
        """The same memory, cut off from the tape."""
        return Tensor(self.storage, self.offset, self.shape, self.strides, self.dtype)

    @property
    def data(self) -> Tensor:
        """The same memory, cut off from the tape."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        """From now on, share the memory of `value`."""
        if not isinstance(value, Tensor):
            raise TypeError(f"expected a tensor, got {type(value).__name__}; use rc.tensor")
        if is_same_view(self, value):  # as `x.data -= y` ends
            return
        if self.requires_grad and value.dtype is not float32:
            raise TypeError(f"only float32 tensors have gradients, got {value.dtype}")
        if self.node is not None and value.shape != self.shape:
            raise ValueError(f"expected data of the result's shape {self.shape}, got {value.shape}")
        prevent_replay("it assigns to a tensor's `data`; use `x.data.copy_(values)`")
        if (value.shape, value.device) != (self.shape, self.device):
            self.grad = None
        self.node = self.node  # a view lets go of its base
        self.storage, self.offset, self.shape, self.strides, self.dtype = layout_of(value)
        placement.token = object()

    def detach_(self) -> Tensor:
        """Cut this tensor itself off from the tape."""
        recording = state.recording
        if recording and self.storage.pool is not recording.pool and assume(self, "requires_grad"):
            prevent_replay("it cuts a tensor from outside off from the tape")
        self.requires_grad = False
        self.node = None
        self.output = 0
        return self

    @property
    def grad(self) -> Tensor | None:
        """What `backward` calls have added up for this tensor."""
        gradient = gradient_of(self)
        if gradient is not None and isinstance(pool := gradient.storage.pool, PrivatePool):
            is_own = state.recording and pool is state.recording.pool
            if not is_own:  # the caller may keep it, and the next replay would overwrite it
                self.grad = gradient = gradient.clone()
        return gradient

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            _check_gradient(self, gradient)
        assign(self, "_grad", gradient)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Set whether `backward` gives this tensor a gradient."""
        if requires_grad and self.dtype is not float32:
            raise TypeError(f"only float32 tensors have gradients, got {self.dtype}")
        if not requires_grad and self.node is not None:
            raise RuntimeError("only a leaf tensor can be frozen; use x.detach()")
        assign(self, "requires_grad", requires_grad)
        return self

    def numpy(self) -> npt.NDArray[Any]:
        """A copy on the host. It waits for the device, and raises what kernels have reported."""
        prevent_replay("it reads a tensor back to the host")
        source = self.detach().contiguous()
        array = np.empty(self.shape, self.dtype)
        if array.size:
            self.device.read(source.storage.buffer, source.offset * array.itemsize, array)
        return array

    def upload(self, values: npt.ArrayLike) -> Tensor:
        """Overwrite this tensor with host values of the same shape."""
        prevent_replay("it uploads data")
        array = as_array(values, self.dtype)
        if array.shape != self.shape:
            raise ValueError(f"expected values of shape {self.shape}, got {array.shape}")
        if not self.is_contiguous():
            self.detach().copy_(tensor(array, device=self.device))
        elif array.size:
            self.storage.version += 1
            self.device.write(self.storage.buffer, self.offset * array.itemsize, array)
        return self

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.numel() != 1:
            raise ValueError(f"expected a tensor of one element, got shape {self.shape}")
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "ib" or self.numel() != 1:
            raise TypeError(f"only one integer can be an index, got {self.dtype} {self.shape}")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.unbind())

    def __repr__(self) -> str:
        values = np.array2string(self.numpy(), precision=4, separator=", ", prefix="tensor(")
        return f"tensor({values}{', requires_grad=True' if self.requires_grad else ''})"

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: Any) -> Any:
        return self.eq(other) if isinstance(other, _OPERANDS) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return self.ne(other) if isinstance(other, _OPERANDS) else NotImplemented

    @property
    def T(self) -> Tensor:
        """A view with the axes in reverse order."""
        return self.t()

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return self.transpose(-2, -1)

    # These hide the builtins from the rest of the class body, so they come last.
    def float(self) -> Tensor:
        return self.to(float32)

    def bool(self) -> Tensor:
        return self.to(boolean)

    def int(self) -> Tensor:
        return self.to(int32)

    def long(self) -> Tensor:
        return self.to(int64)


_OPERANDS: Any = Tensor | int | float | np.generic


@functools.lru_cache(maxsize=4096)
def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=4096)
def _is_contiguous(shape: Shape, strides: Shape) -> bool:
    layout = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or stride == dense for size, stride, dense in layout)


def layout_of(x: Tensor) -> tuple[Storage, int, Shape, Shape, DType]:
    """The arguments that make another tensor over the same elements."""
    return x.storage, x.offset, x.shape, x.strides, x.dtype


def from_sizes_or_values(
    arguments: Sequence[Any], dtype: DType, device: DeviceSpec = None
) -> Tensor:
    """What PyTorch's `Tensor(...)` makes: whole numbers are a shape, filled here with zeros."""
    shape = shape_among(arguments)
    if shape is None:
        return as_tensor(arguments[0], dtype, device)
    return allocate(shape, find_device(device), dtype).zero_()


def is_same_view(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors have the same elements of the same memory, in the same places."""
    return (a.storage, a.offset, a.shape, a.strides) == (b.storage, b.offset, b.shape, b.strides)


def _check_gradient(x: Tensor, gradient: object) -> None:
    if not isinstance(gradient, Tensor):
        raise TypeError(f"expected a tensor or None, got {type(gradient).__name__}; use rc.tensor")
    if gradient.dtype is not x.dtype:
        raise TypeError(f"a gradient must have its tensor's dtype {x.dtype}, got {gradient.dtype}")
    if gradient.shape != x.shape:
        raise ValueError(f"a gradient must have its tensor's shape {x.shape}, got {gradient.shape}")


def gradient_of(leaf: Tensor) -> Tensor | None:
    """`leaf.grad` where it lies, for code that does not keep it."""
    return cast("Tensor | None", assume(leaf, "_grad"))


def checked_count(shape: Shape) -> int:
    count = math.prod(shape)
    if count > MAX_ELEMENTS:
        raise ValueError(
            f"a tensor holds at most {MAX_ELEMENTS:,} elements, but shape {shape} has {count:,}"
        )
    return count


def allocate(shape: Shape, device: Device, dtype: DType = float32) -> Tensor:
    """An uninitialised dense tensor. Ops make their outputs with this."""
    count = checked_count(shape)
    recording = state.recording
    pool = recording.pool_on(device) if recording else device.pool
    storage = Storage(device, pool, count * dtype.itemsize)
    return Tensor(storage, storage.block[1] // dtype.itemsize, shape, dense_strides(shape), dtype)


def tensor(
    data: Any,
    dtype: npt.DTypeLike | None = None,
    device: DeviceSpec = None,
    requires_grad: bool = False,
) -> Tensor:
    """Copy values to a device.

    Args:
        data: An array, nested lists or a number.
        dtype: float32, int32, int64 or bool. By default floats become float32, and integers of
            other sizes int64.
        device: Where it lives; by default on the current device.
        requires_grad: Whether `backward` gives it a gradient.
    """
    array = host_array(data)
    if dtype is None:
        dtype = dtype_for(array)
    with recording_into(None):
        result = allocate(array.shape, find_device(device), as_dtype(dtype)).upload(array)
    if state.recording:  # a replay checks what `data` came from, and starts from a fresh copy
        result = result.clone()
    return result.requires_grad_() if requires_grad else result


def as_tensor(data: Any, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None) -> Tensor:
    """Like `tensor`, but a tensor that already fits is returned as it is."""
    if isinstance(data, Tensor):
        return data.to(dtype=dtype, device=device)
    return tensor(data, dtype, device)


def constant(values: npt.NDArray[Any], device: Device) -> Tensor:
    """Upload values that outlive any recording under way."""
    with recording_into(None):
        return tensor(values, device=device)
