# Written by .ci/write_stubs.py from the ops' declarations. Do not edit.
from collections.abc import Sequence
from rmat_cl.launch.elementwise import Operand
from rmat_cl.ops.arranging import Axes
from rmat_cl.ops.axes import Dims
from rmat_cl.ops.extremes import Extremes
from rmat_cl.ops.sorting import Interpolation
from rmat_cl.tensor import DeviceSpec
from rmat_cl.tensor import Tensor
from typing import Any
import numpy.typing as npt

class Methods:
    __slots__ = ()
    def __abs__(self) -> Tensor:
        """|x|."""
    def __add__(self, b: Operand) -> Tensor:
        """a + alpha·b."""
    def __and__(self, b: Operand) -> Tensor:
        """a & b."""
    def __floordiv__(self, b: Operand) -> Tensor:
        """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    def __ge__(self, b: Operand) -> Tensor:
        """a >= b."""
    def __getitem__(self, key: Any) -> Tensor:
        """x[key], for integers, slices, None, an ellipsis, and arrays of integers or one mask."""
    def __gt__(self, b: Operand) -> Tensor:
        """a > b."""
    def __iadd__(self, b: Operand) -> Tensor:
        """a + alpha·b."""
    def __iand__(self, b: Operand) -> Tensor:
        """a & b."""
    def __ifloordiv__(self, b: Operand) -> Tensor:
        """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    def __ilshift__(self, b: Operand) -> Tensor:
        """a << b."""
    def __imod__(self, b: Operand) -> Tensor:
        """What is left of a // b. It has the sign of b."""
    def __imul__(self, b: Operand) -> Tensor:
        """a·b."""
    def __invert__(self) -> Tensor:
        """~x."""
    def __ior__(self, b: Operand) -> Tensor:
        """a | b."""
    def __ipow__(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def __irshift__(self, b: Operand) -> Tensor:
        """a >> b."""
    def __isub__(self, b: Operand) -> Tensor:
        """a - alpha·b."""
    def __itruediv__(self, b: Operand) -> Tensor:
        """a / b, as floats."""
    def __ixor__(self, b: Operand) -> Tensor:
        """a ^ b."""
    def __le__(self, b: Operand) -> Tensor:
        """a <= b."""
    def __lshift__(self, b: Operand) -> Tensor:
        """a << b."""
    def __lt__(self, b: Operand) -> Tensor:
        """a < b."""
    def __matmul__(self, b: Tensor) -> Tensor:
        """a @ b, with NumPy's rules for vectors and for broadcasting batches."""
    def __mod__(self, b: Operand) -> Tensor:
        """What is left of a // b. It has the sign of b."""
    def __mul__(self, b: Operand) -> Tensor:
        """a·b."""
    def __neg__(self) -> Tensor:
        """-x."""
    def __or__(self, b: Operand) -> Tensor:
        """a | b."""
    def __pow__(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def __radd__(self, b: Operand) -> Tensor:
        """a + alpha·b."""
    def __rand__(self, b: Operand) -> Tensor:
        """a & b."""
    def __rfloordiv__(self, b: Operand) -> Tensor:
        """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    def __rlshift__(self, b: Operand) -> Tensor:
        """a << b."""
    def __rmod__(self, b: Operand) -> Tensor:
        """What is left of a // b. It has the sign of b."""
    def __rmul__(self, b: Operand) -> Tensor:
        """a·b."""
    def __ror__(self, b: Operand) -> Tensor:
        """a | b."""
    def __rpow__(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def __rrshift__(self, b: Operand) -> Tensor:
        """a >> b."""
    def __rshift__(self, b: Operand) -> Tensor:
        """a >> b."""
    def __rsub__(self, b: Operand) -> Tensor:
        """a - alpha·b."""
    def __rtruediv__(self, b: Operand) -> Tensor:
        """a / b, as floats."""
    def __rxor__(self, b: Operand) -> Tensor:
        """a ^ b."""
    def __setitem__(self, key: Any, value: Any) -> None:
        """x[key] = value, for integers and slices, or for a mask of the leading axes and one value."""
    def __sub__(self, b: Operand) -> Tensor:
        """a - alpha·b."""
    def __truediv__(self, b: Operand) -> Tensor:
        """a / b, as floats."""
    def __xor__(self, b: Operand) -> Tensor:
        """a ^ b."""
    def abs(self) -> Tensor:
        """|x|."""
    def add(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a + alpha·b."""
    def add_(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a + alpha·b."""
    def all(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """Whether no element is zero, over the axes `dim`, by default all."""
    def amax(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The maximum over the axes `dim`, by default all. Ties share the gradient."""
    def amin(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The minimum over the axes `dim`, by default all. Ties share the gradient."""
    def angle(self) -> Tensor:
        """The angle from the positive real axis, from -π to π."""
    def any(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """Whether some element is not zero, over the axes `dim`, by default all."""
    def argmax(self, dim: int | None=None, keepdim: bool=False) -> Tensor:
        """The position of the first maximum or NaN along `dim`, by default in the flattened tensor."""
    def argmin(self, dim: int | None=None, keepdim: bool=False) -> Tensor:
        """The position of the first minimum or NaN along `dim`, by default in the flattened tensor."""
    def argsort(self, dim: int=-1, descending: bool=False, stable: bool=True) -> Tensor:
        """The indices that put the elements along `dim` in order. Always stable."""
    def atan(self) -> Tensor:
        """The angle whose tangent is x, in radians."""
    def backward(self, gradient: Tensor | None=None, retain_graph: bool=False) -> None:
        """Add the gradient of `root` to the `.grad` of every leaf that it was computed from."""
    def ceil(self) -> Tensor:
        """x rounded up."""
    def cfloat(self) -> Tensor:
        """`x` as complex numbers."""
    def chunk(self, chunks: int, dim: int=0) -> tuple[Tensor, ...]:
        """At most `chunks` views along `dim`, of equal size but for the last."""
    def clamp(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    def clamp_(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    def clip(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    def clone(self) -> Tensor:
        """A dense copy, through which gradients flow."""
    def conj(self) -> Tensor:
        """The complex conjugates, as a copy. A real tensor is its own."""
    def contiguous(self) -> Tensor:
        """`x` itself if it is dense, else a dense copy."""
    def copy_(self, source: Tensor | npt.ArrayLike) -> Tensor:
        """Overwrite `target` with a tensor, an array or a number, broadcast and converted to fit."""
    def cos(self) -> Tensor:
        """The cosine of x, in radians."""
    def cumsum(self, dim: int) -> Tensor:
        """Each element plus all those before it along `dim`. Integers and bools give int64."""
    def diff(self, *, dim: int=-1) -> Tensor:
        """Each element minus the one before it along `dim`, which becomes one shorter."""
    def div(self, b: Operand) -> Tensor:
        """a / b, as floats."""
    def div_(self, b: Operand) -> Tensor:
        """a / b, as floats."""
    def eq(self, b: Operand) -> Tensor:
        """a == b."""
    def erf(self) -> Tensor:
        """The error function of x."""
    def exp(self) -> Tensor:
        """eˣ."""
    def expand(self, *shape: int | Sequence[int]) -> Tensor:
        """A view of this `shape`, repeating axes of size one and new leading ones. -1 keeps a size."""
    def expm1(self) -> Tensor:
        """eˣ - 1, accurate for small x."""
    def fill_(self, source: Tensor | npt.ArrayLike) -> Tensor:
        """Overwrite `target` with a tensor, an array or a number, broadcast and converted to fit."""
    def flatten(self, start_dim: int=0, end_dim: int=-1) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim`, both included."""
    def flip(self, dims: Axes, *more: int) -> Tensor:
        """A copy with the order reversed along these axes."""
    def floor(self) -> Tensor:
        """x rounded down."""
    def gather(self, dim: int, index: Tensor) -> Tensor:
        """For dim=1, out[i, j, k] = x[i, index[i, j, k], k]. A bad index raises at the next read."""
    def ge(self, b: Operand) -> Tensor:
        """a >= b."""
    def gt(self, b: Operand) -> Tensor:
        """a > b."""
    def index_select(self, dim: int, ids: Tensor) -> Tensor:
        """The entries of `x` along `dim` that the integers `ids` name. A bad one raises at a read."""
    def is_complex(self) -> bool:
        """Whether the dtype is complex64."""
    def isfinite(self) -> Tensor:
        """Where x is neither infinite nor NaN."""
    def isinf(self) -> Tensor:
        """Where x is infinite, of either sign."""
    def isnan(self) -> Tensor:
        """Where x is NaN."""
    def kthvalue(self, k: int, dim: int=-1, keepdim: bool=False) -> Extremes:
        """The `k`-th smallest element along `dim`, counted from one, and its index."""
    def le(self, b: Operand) -> Tensor:
        """a <= b."""
    def lerp(self, end: Tensor, weight: Operand) -> Tensor:
        """start + weight·(end - start)."""
    def lerp_(self, end: Tensor, weight: Operand) -> Tensor:
        """start + weight·(end - start)."""
    def log(self) -> Tensor:
        """The natural logarithm of x."""
    def log10(self) -> Tensor:
        """The logarithm of x to base 10."""
    def log1p(self) -> Tensor:
        """log(1 + x), accurate for small x."""
    def log2(self) -> Tensor:
        """The logarithm of x to base 2."""
    def log_softmax(self, dim: int=-1) -> Tensor:
        """x - log(sum(exp(x))) along `dim`."""
    def logical_and(self, b: Operand) -> Tensor:
        """Where neither a nor b is zero."""
    def logical_not(self) -> Tensor:
        """Where x is zero."""
    def logical_or(self, b: Operand) -> Tensor:
        """Where a or b is not zero."""
    def logsumexp(self, dim: Dims, keepdim: bool=False) -> Tensor:
        """log(sum(exp(x))) over the axes `dim`, without overflow."""
    def lt(self, b: Operand) -> Tensor:
        """a < b."""
    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """`x`, with `value` where the bool tensor `mask` is true."""
    def masked_fill_(self, mask: Tensor, value: Operand) -> Tensor:
        """`x`, with `value` where the bool tensor `mask` is true."""
    def matmul(self, b: Tensor) -> Tensor:
        """a @ b, with NumPy's rules for vectors and for broadcasting batches."""
    def max(self, dim: int | Tensor | None=None, keepdim: bool=False) -> Any:
        """max(x) is the largest element, max(x, dim) is (values, indices), and max(x, y) `maximum`."""
    def maximum(self, b: Operand) -> Tensor:
        """The larger of a and b, or NaN if either is."""
    def mean(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The mean over the axes `dim`, by default all. That of equal numbers is exact."""
    def median(self, dim: int | None=None, keepdim: bool=False) -> Any:
        """The middle element, or the lower of two; NaN if there is one. With `dim`, and its index."""
    def min(self, dim: int | Tensor | None=None, keepdim: bool=False) -> Any:
        """min(x) is the smallest element, min(x, dim) is (values, indices), and min(x, y) `minimum`."""
    def minimum(self, b: Operand) -> Tensor:
        """The smaller of a and b, or NaN if either is."""
    def movedim(self, source: int, destination: int) -> Tensor:
        """A view in which the axis `source` has become number `destination`."""
    def mul(self, b: Operand) -> Tensor:
        """a·b."""
    def mul_(self, b: Operand) -> Tensor:
        """a·b."""
    def nan_to_num(self, nan: float=0.0, posinf: float | None=None, neginf: float | None=None) -> Tensor:
        """Replace the values of `x` that are not finite."""
    def nanmedian(self, dim: int | None=None, keepdim: bool=False) -> Any:
        """Like `median`, of the elements that are not NaN."""
    def nanquantile(self, q: Tensor | float, dim: int | None=None, keepdim: bool=False, *, interpolation: Interpolation='linear') -> Tensor:
        """Like `quantile`, of the elements that are not NaN."""
    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` elements along `dim`, from `start` on."""
    def ne(self, b: Operand) -> Tensor:
        """a != b."""
    def neg(self) -> Tensor:
        """-x."""
    def norm(self, p: float=2, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The vector norm over the axes `dim`, by default all, for p = 1, 2 or infinity."""
    def permute(self, *dims: int | Sequence[int]) -> Tensor:
        """A view whose axes are those of `x` in the order `dims`."""
    def pow(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def quantile(self, q: Tensor | float, dim: int | None=None, keepdim: bool=False, *, interpolation: Interpolation='linear') -> Tensor:
        """The values below which a share `q` of the elements lie; NaN if there is one."""
    def reciprocal(self) -> Tensor:
        """1 / x."""
    def relu(self, inplace: bool=False) -> Tensor:
        """max(x, 0). With `inplace` the result is written to `x`."""
    def relu_(self, inplace: bool=False) -> Tensor:
        """max(x, 0). With `inplace` the result is written to `x`."""
    def remainder(self, b: Operand) -> Tensor:
        """What is left of a // b. It has the sign of b."""
    def repeat(self, *counts: Axes) -> Tensor:
        """Tile `x` this many times along each axis. More counts than axes add leading ones."""
    def repeat_interleave(self, repeats: int, dim: int | None=None) -> Tensor:
        """Each element `repeats` times in a row, along `dim` or by default in the flattened tensor."""
    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """`x` in a new `shape`, where one size may be -1. A view if the strides allow, else a copy."""
    def roll(self, shifts: Axes, dims: Axes | None=None) -> Tensor:
        """Move elements toward the end; those that pass it come back at the start."""
    def round(self) -> Tensor:
        """x rounded to the nearest whole number, a tie to the even one."""
    def rsqrt(self) -> Tensor:
        """1 / √x."""
    def scatter(self, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] = source[i, j, k]."""
    def scatter_(self, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] = source[i, j, k]."""
    def scatter_add(self, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] += source[i, j, k]."""
    def scatter_add_(self, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] += source[i, j, k]."""
    def sigmoid(self) -> Tensor:
        """1 / (1 + exp(-x))."""
    def sign(self) -> Tensor:
        """-1, 0 or 1, as x is negative, zero or positive."""
    def sin(self) -> Tensor:
        """The sine of x, in radians."""
    def softmax(self, dim: int=-1) -> Tensor:
        """exp(x) / sum(exp(x)) along `dim`."""
    def sort(self, dim: int=-1, descending: bool=False, stable: bool=True) -> Extremes:
        """The elements along `dim` in order, and their indices. Always stable."""
    def split(self, size: int | Sequence[int], dim: int=0) -> tuple[Tensor, ...]:
        """Views along `dim`, of `size` elements each (the last may be shorter) or of listed sizes."""
    def sqrt(self) -> Tensor:
        """√x."""
    def square(self) -> Tensor:
        """x²."""
    def squeeze(self, dim: int | None=None) -> Tensor:
        """Drop the axis `dim` if its size is one; by default, all such axes."""
    def std(self, dim: Dims=None, unbiased: bool=True, keepdim: bool=False, *, correction: float | None=None) -> Tensor:
        """The standard deviation: the square root of `var`, with the same arguments."""
    def sub(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a - alpha·b."""
    def sub_(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a - alpha·b."""
    def sum(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The sum over the axes `dim`, by default all. Integers and bools give int64."""
    def t(self) -> Tensor:
        """A view with the axes in reverse order: a matrix's transpose."""
    def tan(self) -> Tensor:
        """The tangent of x, in radians."""
    def tanh(self) -> Tensor:
        """The hyperbolic tangent of x."""
    def to(self, target: Any=None, dtype: npt.DTypeLike | None=None, device: DeviceSpec=None) -> Tensor:
        """`x` on another device or in another dtype; `x` itself if nothing changes."""
    def topk(self, k: int, dim: int=-1, largest: bool=True, sorted: bool=True) -> Extremes:
        """The `k` largest elements along `dim`, or the smallest, and their indices. Always sorted."""
    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """A view with the axes `dim0` and `dim1` swapped."""
    def tril(self, diagonal: int=0) -> Tensor:
        """Zero what lies above a `diagonal` of the last two axes, counted up from the main one."""
    def triu(self, diagonal: int=0) -> Tensor:
        """Zero what lies below a `diagonal` of the last two axes, counted up from the main one."""
    def trunc(self) -> Tensor:
        """x rounded toward zero."""
    def unbind(self, dim: int=0) -> tuple[Tensor, ...]:
        """A view for each position along `dim`, without that axis."""
    def unflatten(self, dim: int, sizes: Sequence[int]) -> Tensor:
        """Split the axis `dim` into several of these `sizes`, of which one may be -1."""
    def unfold(self, dimension: int, size: int, step: int) -> Tensor:
        """A view of sliding windows, whose elements form a new last axis."""
    def unsqueeze(self, dim: int) -> Tensor:
        """Add an axis of size one, which becomes number `dim`."""
    def var(self, dim: Dims=None, unbiased: bool=True, keepdim: bool=False, *, correction: float | None=None) -> Tensor:
        """The variance: sum((x - mean)²) / (count - correction)."""
    def view(self, *shape: int | Sequence[int]) -> Tensor:
        """Like `reshape`, but it refuses to copy."""
    def zero_(self) -> Tensor:
        """Overwrite `x` with zeros."""
