"""The tensor: a buffer, an offset, a shape, strides and a dtype. Its methods are the functions of `ops`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

from .runtime.device import Device, find_device
from .runtime.memory import Storage
from .runtime.recording import assign, assume, recording_into, refuse_while_recording, state

Shape = tuple[int, ...]
DType = np.dtype[Any]
DeviceSpec = Device | str | int | None
float32, int32, int64, boolean = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.bool_)
C_NAMES: dict[DType, str] = {float32: "float", int32: "int", int64: "long", boolean: "uchar"}
MOST_ELEMENTS = 2**31 - 2**20  # kernels index with int, and step a little past the end

Function = TypeVar("Function")


class _LateMethod:
    """Ops import this module, so a method finds its op at first use, and then becomes it."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self.find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        setattr(Tensor, self.name, self.find())
        return self.find().__get__(instance, owner)


def _op(find: Callable[[], Function]) -> Function:
    return cast(Function, _LateMethod(find))


def _reflected(find: Callable[[], Callable[[Any, Any], Tensor]]) -> Callable[[Tensor, float], Tensor]:
    return lambda self, other: find()(other, self)


class Tensor:
    """An array on an OpenCL device. Make one with `rc.tensor`; it follows PyTorch's names."""

    __slots__ = ("_grad", "dtype", "node", "offset", "output", "requires_grad", "shape", "storage", "strides")
    __array_priority__ = 1000  # NumPy scalars defer to our operators

    def __init__(self, storage: Storage, offset: int, shape: Shape, strides: Shape, dtype: DType) -> None:
        self.storage = storage
        self.offset = offset  # in elements, from the start of the buffer
        self.shape = shape
        self.strides = strides  # in elements
        self.dtype = dtype
        self.requires_grad = False
        self.node: autograd.Node | None = None  # the op that made this tensor, as its output number `output`
        self.output = 0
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
        return self.shape if dim is None else self.shape[dim]

    def is_contiguous(self) -> bool:
        return _is_contiguous(self.shape, self.strides)

    def restride(self, shape: Shape, strides: Shape, skip: int = 0) -> Tensor:
        """Another layout over the same memory, starting `skip` elements on. Unchecked, and outside autograd."""
        return Tensor(self.storage, self.offset + skip, shape, strides, self.dtype)

    def detach(self) -> Tensor:
        return Tensor(self.storage, self.offset, self.shape, self.strides, self.dtype)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @property
    def grad(self) -> Tensor | None:
        return cast("Tensor | None", assume(self, "_grad"))

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None and gradient.shape != self.shape:
            raise ValueError(f"a gradient must have its tensor's shape {self.shape}, got {gradient.shape}")
        assign(self, "_grad", gradient)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        if requires_grad and self.dtype is not float32:
            raise TypeError(f"only float32 tensors have gradients, got {self.dtype}")
        assign(self, "requires_grad", requires_grad)
        return self

    def numpy(self) -> npt.NDArray[Any]:
        """A copy on the host. It waits for the device, and raises what kernels have reported since the last read."""
        refuse_while_recording("read a tensor back")
        source = self.detach().contiguous()
        array = np.empty(self.shape, self.dtype)
        if array.size:
            self.device.read(source.storage.buffer, source.offset * array.itemsize, array)
        return array

    def upload(self, values: npt.ArrayLike) -> Tensor:
        """Overwrite this tensor with host values of the same shape."""
        refuse_while_recording("upload data")
        array = np.asarray(values, self.dtype, order="C")
        if array.shape != self.shape:
            raise ValueError(f"expected values of shape {self.shape}, got {array.shape}")
        if not self.is_contiguous():
            self.detach().copy_(tensor(array, device=self.device))
        elif array.size:
            self.storage.version += 1
            self.device.write(self.storage.buffer, self.offset * array.itemsize, array)
        return self

    def item(self) -> Any:
        if self.numel() != 1:
            raise ValueError(f"expected a tensor of one element, got shape {self.shape}")
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(ops.unbind(self))

    def __repr__(self) -> str:
        if state.recording:
            return f"tensor(shape={self.shape}, {self.dtype})"
        values = np.array2string(self.numpy(), precision=4, separator=", ", prefix="tensor(")
        return f"tensor({values}{', requires_grad=True' if self.requires_grad else ''})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.detach().clone().requires_grad_(self.requires_grad)

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: Any) -> Any:
        return ops.eq(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return ops.ne(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    @property
    def T(self) -> Tensor:
        return ops.reverse_axes(self)

    @property
    def mT(self) -> Tensor:
        return ops.transpose(self, -2, -1)

    def t(self) -> Tensor:
        return self.T

    def cpu(self) -> Tensor:
        """The tensor itself, for code written for PyTorch: `numpy()` reads from any device."""
        return self

    def expand_as(self, other: Tensor) -> Tensor:
        return ops.expand(self, other.shape)

    def type_as(self, other: Tensor) -> Tensor:
        return ops.to(self, other.dtype)

    def new_zeros(self, *size: int | Sequence[int]) -> Tensor:
        return allocate(as_shape(size), self.device, self.dtype).zero_()

    def view_as(self, other: Tensor) -> Tensor:
        return ops.view(self, other.shape)

    backward = _op(lambda: autograd.backward)

    __add__ = _op(lambda: ops.add)
    __sub__ = _op(lambda: ops.sub)
    __mul__ = _op(lambda: ops.mul)
    __truediv__ = _op(lambda: ops.div)
    __floordiv__ = _op(lambda: ops.floor_divide)
    __mod__ = _op(lambda: ops.remainder)
    __pow__ = _op(lambda: ops.pow)
    __matmul__ = _op(lambda: ops.matmul)
    __radd__ = _reflected(lambda: ops.add)
    __rsub__ = _reflected(lambda: ops.sub)
    __rmul__ = _reflected(lambda: ops.mul)
    __rtruediv__ = _reflected(lambda: ops.div)
    __rpow__ = _reflected(lambda: ops.pow)
    __iadd__ = _op(lambda: ops.updating(ops.add))
    __isub__ = _op(lambda: ops.updating(ops.sub))
    __imul__ = _op(lambda: ops.updating(ops.mul))
    __itruediv__ = _op(lambda: ops.updating(ops.div))
    __neg__ = _op(lambda: ops.neg)
    __abs__ = _op(lambda: ops.abs)
    __lt__ = _op(lambda: ops.lt)
    __le__ = _op(lambda: ops.le)
    __gt__ = _op(lambda: ops.gt)
    __ge__ = _op(lambda: ops.ge)
    __and__ = _op(lambda: ops.bitwise_and)
    __or__ = _op(lambda: ops.bitwise_or)
    __xor__ = _op(lambda: ops.bitwise_xor)
    __lshift__ = _op(lambda: ops.bitwise_left_shift)
    __rshift__ = _op(lambda: ops.bitwise_right_shift)
    __invert__ = _op(lambda: ops.bitwise_not)
    __getitem__ = _op(lambda: ops.index)
    __setitem__ = _op(lambda: ops.assign_at)

    abs = _op(lambda: ops.abs)
    add = _op(lambda: ops.add)
    add_ = _op(lambda: ops.writing(ops.add))
    all = _op(lambda: ops.all)
    amax = _op(lambda: ops.amax)
    amin = _op(lambda: ops.amin)
    any = _op(lambda: ops.any)
    argmax = _op(lambda: ops.argmax)
    argmin = _op(lambda: ops.argmin)
    atan = _op(lambda: ops.atan)
    ceil = _op(lambda: ops.ceil)
    chunk = _op(lambda: ops.chunk)
    clamp = _op(lambda: ops.clamp)
    clamp_ = _op(lambda: ops.writing(ops.clamp))
    clip = _op(lambda: ops.clamp)
    clone = _op(lambda: ops.clone)
    contiguous = _op(lambda: ops.contiguous)
    copy_ = _op(lambda: ops.copy_)
    cos = _op(lambda: ops.cos)
    cumsum = _op(lambda: ops.cumsum)
    diff = _op(lambda: ops.diff)
    div = _op(lambda: ops.div)
    div_ = _op(lambda: ops.writing(ops.div))
    eq = _op(lambda: ops.eq)
    erf = _op(lambda: ops.erf)
    exp = _op(lambda: ops.exp)
    expand = _op(lambda: ops.expand)
    expm1 = _op(lambda: ops.expm1)
    fill_ = _op(lambda: ops.copy_)
    flatten = _op(lambda: ops.flatten)
    flip = _op(lambda: ops.flip)
    floor = _op(lambda: ops.floor)
    gather = _op(lambda: ops.gather)
    ge = _op(lambda: ops.ge)
    gt = _op(lambda: ops.gt)
    index_select = _op(lambda: ops.index_select)
    isfinite = _op(lambda: ops.isfinite)
    isinf = _op(lambda: ops.isinf)
    isnan = _op(lambda: ops.isnan)
    le = _op(lambda: ops.le)
    lerp = _op(lambda: ops.lerp)
    lerp_ = _op(lambda: ops.writing(ops.lerp))
    log = _op(lambda: ops.log)
    log10 = _op(lambda: ops.log10)
    log1p = _op(lambda: ops.log1p)
    log2 = _op(lambda: ops.log2)
    log_softmax = _op(lambda: ops.log_softmax)
    logical_and = _op(lambda: ops.logical_and)
    logical_not = _op(lambda: ops.logical_not)
    logical_or = _op(lambda: ops.logical_or)
    logsumexp = _op(lambda: ops.logsumexp)
    lt = _op(lambda: ops.lt)
    masked_fill = _op(lambda: ops.masked_fill)
    masked_fill_ = _op(lambda: ops.writing(ops.masked_fill))
    matmul = _op(lambda: ops.matmul)
    max = _op(lambda: ops.max)
    maximum = _op(lambda: ops.maximum)
    mean = _op(lambda: ops.mean)
    min = _op(lambda: ops.min)
    minimum = _op(lambda: ops.minimum)
    movedim = _op(lambda: ops.movedim)
    mul = _op(lambda: ops.mul)
    mul_ = _op(lambda: ops.writing(ops.mul))
    nan_to_num = _op(lambda: ops.nan_to_num)
    narrow = _op(lambda: ops.narrow)
    ne = _op(lambda: ops.ne)
    neg = _op(lambda: ops.neg)
    norm = _op(lambda: ops.norm)
    permute = _op(lambda: ops.permute)
    pow = _op(lambda: ops.pow)
    reciprocal = _op(lambda: ops.reciprocal)
    relu = _op(lambda: ops.relu)
    remainder = _op(lambda: ops.remainder)
    repeat = _op(lambda: ops.repeat)
    repeat_interleave = _op(lambda: ops.repeat_interleave)
    reshape = _op(lambda: ops.reshape)
    roll = _op(lambda: ops.roll)
    round = _op(lambda: ops.round)
    rsqrt = _op(lambda: ops.rsqrt)
    scatter = _op(lambda: ops.scatter)
    scatter_ = _op(lambda: ops.writing(ops.scatter))
    scatter_add = _op(lambda: ops.scatter_add)
    scatter_add_ = _op(lambda: ops.writing(ops.scatter_add))
    sigmoid = _op(lambda: ops.sigmoid)
    sign = _op(lambda: ops.sign)
    sin = _op(lambda: ops.sin)
    softmax = _op(lambda: ops.softmax)
    split = _op(lambda: ops.split)
    sqrt = _op(lambda: ops.sqrt)
    square = _op(lambda: ops.square)
    squeeze = _op(lambda: ops.squeeze)
    std = _op(lambda: ops.std)
    sub = _op(lambda: ops.sub)
    sub_ = _op(lambda: ops.writing(ops.sub))
    sum = _op(lambda: ops.sum)
    tan = _op(lambda: ops.tan)
    tanh = _op(lambda: ops.tanh)
    to = _op(lambda: ops.to)
    transpose = _op(lambda: ops.transpose)
    tril = _op(lambda: ops.tril)
    triu = _op(lambda: ops.triu)
    trunc = _op(lambda: ops.trunc)
    unbind = _op(lambda: ops.unbind)
    unflatten = _op(lambda: ops.unflatten)
    unfold = _op(lambda: ops.unfold)
    unsqueeze = _op(lambda: ops.unsqueeze)
    var = _op(lambda: ops.var)
    view = _op(lambda: ops.view)
    zero_ = _op(lambda: ops.zero_)

    # These hide the builtins from the rest of the class body, so they come last.
    def float(self) -> Tensor:
        return ops.to(self, float32)

    def bool(self) -> Tensor:
        return ops.to(self, boolean)

    def int(self) -> Tensor:
        return ops.to(self, int32)

    def long(self) -> Tensor:
        return ops.to(self, int64)


_SEQUENCES = tuple, list, range, np.ndarray  # far quicker to test for than Sequence
_OPERANDS: Any = Tensor | int | float | np.generic


@functools.lru_cache(maxsize=4096)
def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=4096)
def _is_contiguous(shape: Shape, strides: Shape) -> bool:
    layout = zip(shape, strides, dense_strides(shape), strict=True)
    return 0 in shape or all(size == 1 or stride == dense for size, stride, dense in layout)


def as_shape(sizes: Sequence[int | Sequence[int]]) -> Shape:
    """Sizes given one by one, or as one sequence."""
    listed: Any = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], _SEQUENCES) else sizes
    return tuple(map(int, listed))


def as_dtype(dtype: npt.DTypeLike) -> DType:
    known = {known: known for known in C_NAMES}.get(np.dtype(dtype))  # dtypes are compared by identity
    if known is None:
        raise TypeError(f"expected one of float32, int32, int64 and bool, got {np.dtype(dtype)}")
    return known


def checked_count(shape: Shape) -> int:
    count = math.prod(shape)
    if count > MOST_ELEMENTS:
        raise ValueError(f"a tensor holds at most {MOST_ELEMENTS:,} elements, but shape {shape} has {count:,}")
    return count


def allocate(shape: Shape, device: Device, dtype: DType = float32) -> Tensor:
    """An uninitialised dense tensor. Ops make their outputs with this."""
    count = checked_count(shape)
    recording = state.recording
    pool = recording.pool_on(device) if recording else device.pool
    storage = Storage(device, pool, count * dtype.itemsize)
    return Tensor(storage, storage.block[1] // dtype.itemsize, shape, dense_strides(shape), dtype)


def tensor(
    data: Any, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None, requires_grad: bool = False
) -> Tensor:
    """Copy an array, a list or a number to the device. Floats become float32."""
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected numbers, got values of type {array.dtype}")
    if dtype is None:
        dtype = array.dtype if array.dtype in C_NAMES else float32 if array.dtype.kind == "f" else int64
    result = allocate(array.shape, find_device(device), as_dtype(dtype)).upload(array)
    return result.requires_grad_() if requires_grad else result


def as_tensor(data: Any, dtype: npt.DTypeLike | None = None, device: DeviceSpec = None) -> Tensor:
    """Like `tensor`, but a tensor that already fits is returned as it is."""
    return data.to(dtype=dtype, device=device) if isinstance(data, Tensor) else tensor(data, dtype, device)


def constant(values: npt.NDArray[Any], device: Device) -> Tensor:
    """Upload values that never change. Unlike `tensor`, this is allowed while recording."""
    with recording_into(None):
        return tensor(values, device=device)


from . import autograd, ops  # noqa: E402
