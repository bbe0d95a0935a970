# Written by .ci/write_stubs.py from the ops' declarations. Do not edit.
from collections.abc import Sequence
from rmat_cl.launch.elementwise import Operand
from rmat_cl.ops.arranging import Axes
from rmat_cl.ops.axes import Dims
from rmat_cl.ops.copying import Sizes
from rmat_cl.ops.extremes import Extremes
from rmat_cl.ops.extremes import Range
from rmat_cl.ops.sorting import Interpolation
from rmat_cl.tensor import DType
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
    def __contains__(self, value: Any) -> bool:
        ...
    def __copy__(self) -> Tensor:
        ...
    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """Tensors that are copied together share memory as the originals do."""
    def __floordiv__(self, b: Operand) -> Tensor:
        """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    def __ge__(self, b: Operand) -> Tensor:
        """a >= b."""
    def __getitem__(self, key: Any) -> Tensor:
        """x[key], for integers, slices, None, an ellipsis, arrays of integers, and masks."""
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
        """a / b, as floats; or rounded down by the mode "floor", and toward zero by "trunc"."""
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
    def __pos__(self) -> Tensor:
        ...
    def __pow__(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def __radd__(self, b: Operand) -> Tensor:
        """a + alpha·b."""
    def __rand__(self, b: Operand) -> Tensor:
        """a & b."""
    def __reduce__(self) -> tuple[Any, ...]:
        """Tensors load onto the current device. Those of one pickle share memory as they did."""
    def __reversed__(self) -> Tensor:
        ...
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
        """a / b, as floats; or rounded down by the mode "floor", and toward zero by "trunc"."""
    def __rxor__(self, b: Operand) -> Tensor:
        """a ^ b."""
    def __setitem__(self, key: Any, value: Any) -> None:
        """x[key] = value, for any key that can be read. Of equal indices, the last wins."""
    def __sub__(self, b: Operand) -> Tensor:
        """a - alpha·b."""
    def __truediv__(self, b: Operand) -> Tensor:
        """a / b, as floats; or rounded down by the mode "floor", and toward zero by "trunc"."""
    def __xor__(self, b: Operand) -> Tensor:
        """a ^ b."""
    def abs(self) -> Tensor:
        """|x|."""
    def abs_(self) -> Tensor:
        """|x|."""
    def acos(self) -> Tensor:
        """The angle whose cosine is x, in radians."""
    def acosh(self) -> Tensor:
        """The inverse of `cosh`."""
    def add(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a + alpha·b."""
    def add_(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a + alpha·b."""
    def addcdiv(self, tensor1: Tensor, tensor2: Tensor, *, value: float=1) -> Tensor:
        """x + value·tensor1 / tensor2."""
    def addcdiv_(self, tensor1: Tensor, tensor2: Tensor, *, value: float=1) -> Tensor:
        """x + value·tensor1 / tensor2."""
    def addcmul(self, tensor1: Tensor, tensor2: Tensor, *, value: float=1) -> Tensor:
        """x + value·tensor1·tensor2."""
    def addcmul_(self, tensor1: Tensor, tensor2: Tensor, *, value: float=1) -> Tensor:
        """x + value·tensor1·tensor2."""
    def addmm(self, a: Tensor, b: Tensor, *, beta: float=1, alpha: float=1) -> Tensor:
        """beta·x + alpha·(a @ b). With beta=0, `x` is not read."""
    def all(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """Whether no element is zero, over the axes `dim`, by default all."""
    def allclose(self, b: Tensor, rtol: float=1e-05, atol: float=1e-08, equal_nan: bool=False) -> bool:
        """Whether `isclose` of these arguments holds everywhere."""
    def amax(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The maximum over the axes `dim`, by default all. Ties share the gradient."""
    def amin(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The minimum over the axes `dim`, by default all. Ties share the gradient."""
    def aminmax(self, *, dim: int | None=None, keepdim: bool=False) -> Range:
        """(min, max) along `dim`, by default of all elements."""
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
    def argwhere(self, *, as_tuple: bool=False) -> Any:
        """[count, axes]: where `x` is not zero; or with `as_tuple` a vector for each axis."""
    def asin(self) -> Tensor:
        """The angle whose sine is x, in radians."""
    def asinh(self) -> Tensor:
        """The inverse of `sinh`."""
    def atan(self) -> Tensor:
        """The angle whose tangent is x, in radians."""
    def atan2(self, b: Operand) -> Tensor:
        """The angle of the point (b, a), from -π to π."""
    def atanh(self) -> Tensor:
        """The inverse of `tanh`."""
    def backward(self, gradient: Tensor | None=None, retain_graph: bool=False) -> None:
        """Add the gradient of `root` to the `.grad` of every leaf that it was computed from."""
    def baddbmm(self, a: Tensor, b: Tensor, *, beta: float=1, alpha: float=1) -> Tensor:
        """beta·x + alpha·(a @ b). With beta=0, `x` is not read."""
    def bernoulli(self, p: Operand | None=None) -> Tensor:
        """Ones with the probabilities `x`, or `p`, else zeros. A bad one raises at the next read."""
    def bernoulli_(self, p: Operand=0.5) -> Tensor:
        """Overwrite `x` with ones, with the probability `p`, and else zeros."""
    def bmm(self, b: Tensor) -> Tensor:
        """a @ b, with NumPy's rules for vectors and for broadcasting batches."""
    def broadcast_to(self, *shape: int | Sequence[int]) -> Tensor:
        """A view of this `shape`, repeating axes of size one and new leading ones. -1 keeps a size."""
    def ceil(self) -> Tensor:
        """x rounded up."""
    def ceil_(self) -> Tensor:
        """x rounded up."""
    def cfloat(self) -> Tensor:
        """`x` as complex numbers."""
    def chunk(self, chunks: int, dim: int=0) -> tuple[Tensor, ...]:
        """At most `chunks` views along `dim`, of equal size but for the last."""
    def clamp(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    def clamp_(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    def clamp_max(self, max: Operand) -> Tensor:
        """`x`, lowered to `max`."""
    def clamp_max_(self, max: Operand) -> Tensor:
        """`x`, lowered to `max`."""
    def clamp_min(self, min: Operand) -> Tensor:
        """`x`, raised to `min`."""
    def clamp_min_(self, min: Operand) -> Tensor:
        """`x`, raised to `min`."""
    def clip(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`x`, raised to `min` and then lowered to `max`, each a tensor or a number if given."""
    def clip_(self, min: Operand | None=None, max: Operand | None=None) -> Tensor:
        """`clamp`, in place."""
    def clone(self) -> Tensor:
        """A dense copy, through which gradients flow."""
    def conj(self) -> Tensor:
        """The complex conjugates, as a copy. A real tensor is its own."""
    def contiguous(self) -> Tensor:
        """`x` itself if it is dense, else a dense copy."""
    def copy_(self, source: Tensor | npt.ArrayLike) -> Tensor:
        """Overwrite `target` with a tensor, an array or a number, broadcast and converted to fit."""
    def corrcoef(self) -> Tensor:
        """Pearson's correlations of the rows of [variables, samples]."""
    def cos(self) -> Tensor:
        """The cosine of x, in radians."""
    def cos_(self) -> Tensor:
        """The cosine of x, in radians."""
    def cosh(self) -> Tensor:
        """The hyperbolic cosine of x."""
    def count_nonzero(self, dim: Dims=None) -> Tensor:
        """How many elements are not zero, over the axes `dim`, by default all."""
    def cov(self, *, correction: int=1) -> Tensor:
        """The covariances of the rows of [variables, samples], over (samples - correction)."""
    def cpu(self) -> Tensor:
        """The tensor itself, for code written for PyTorch: `numpy()` reads from any device."""
    def cuda(self, index: DeviceSpec=None) -> Tensor:
        """`x` on a GPU, of any make: by default its own, or else the current or the first one."""
    def cummax(self, dim: int) -> Extremes:
        """The largest element so far along `dim`, and where it last stood: (values, indices)."""
    def cummin(self, dim: int) -> Extremes:
        """The smallest element so far along `dim`, and where it last stood: (values, indices)."""
    def cumprod(self, dim: int) -> Tensor:
        """Each element times all those before it along `dim`. Integers and bools give int64."""
    def cumsum(self, dim: int) -> Tensor:
        """Each element plus all those before it along `dim`. Integers and bools give int64."""
    def diag(self, diagonal: int=0) -> Tensor:
        """A copy of a matrix's `diagonal`, or the matrix that has a vector there."""
    def diag_embed(self, offset: int=0, dim1: int=-2, dim2: int=-1) -> Tensor:
        """Square matrices of zeros with the last axis of `x` as their `diagonal` of these arguments."""
    def diagonal(self, offset: int=0, dim1: int=0, dim2: int=1) -> Tensor:
        """A view of a diagonal, as a new last axis."""
    def diff(self, n: int=1, dim: int=-1, prepend: Tensor | None=None, append: Tensor | None=None) -> Tensor:
        """Each element minus the one before it."""
    def div(self, b: Operand, *, rounding_mode: str | None=None) -> Tensor:
        """a / b, as floats; or rounded down by the mode "floor", and toward zero by "trunc"."""
    def div_(self, b: Operand, *, rounding_mode: str | None=None) -> Tensor:
        """a / b, as floats; or rounded down by the mode "floor", and toward zero by "trunc"."""
    def dot(self, b: Tensor) -> Tensor:
        """The sum of a[i]·b[i], for two vectors of one length."""
    def double(self) -> Tensor:
        """Raises: there is no float64."""
    def element_size(self) -> int:
        """The bytes of one element."""
    def eq(self, b: Operand) -> Tensor:
        """a == b."""
    def equal(self, b: Tensor) -> bool:
        """Whether the shapes and all elements are the same."""
    def erf(self) -> Tensor:
        """The error function of x."""
    def erf_(self) -> Tensor:
        """The error function of x."""
    def erfc(self) -> Tensor:
        """1 - erf(x), accurate for large x."""
    def erfinv(self) -> Tensor:
        """The inverse of `erf`."""
    def erfinv_(self) -> Tensor:
        """The inverse of `erf`."""
    def exp(self) -> Tensor:
        """eˣ."""
    def exp2(self) -> Tensor:
        """2ˣ."""
    def exp_(self) -> Tensor:
        """eˣ."""
    def expand(self, *shape: int | Sequence[int]) -> Tensor:
        """A view of this `shape`, repeating axes of size one and new leading ones. -1 keeps a size."""
    def expand_as(self, other: Tensor) -> Tensor:
        """`expand` to the shape of `other`."""
    def expm1(self) -> Tensor:
        """eˣ - 1, accurate for small x."""
    def exponential_(self, lambd: float=1.0) -> Tensor:
        """Overwrite `x` with exponential numbers of the rate `lambd`."""
    def fill_(self, source: Tensor | npt.ArrayLike) -> Tensor:
        """Overwrite `target` with a tensor, an array or a number, broadcast and converted to fit."""
    def fill_diagonal_(self, value: float) -> Tensor:
        """Overwrite the main diagonal of a matrix with `value`."""
    def flatten(self, start_dim: int=0, end_dim: int=-1) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim`, both included."""
    def flip(self, dims: Axes, *more: int) -> Tensor:
        """A copy with the order reversed along these axes."""
    def floor(self) -> Tensor:
        """x rounded down."""
    def floor_(self) -> Tensor:
        """x rounded down."""
    def floor_divide(self, b: Operand) -> Tensor:
        """a / b, rounded down. For integers a zero in b raises, at the latest at the next read."""
    def fmod(self, b: Operand) -> Tensor:
        """What is left of a / b, rounded toward zero. It has the sign of a."""
    def gather(self, dim: int, index: Tensor) -> Tensor:
        """For dim=1, out[i, j, k] = x[i, index[i, j, k], k]. A bad index raises at the next read."""
    def ge(self, b: Operand) -> Tensor:
        """a >= b."""
    def gt(self, b: Operand) -> Tensor:
        """a > b."""
    def index_add(self, dim: int, index: Tensor, source: Tensor, *, alpha: float=1) -> Tensor:
        """A copy of `x` with alpha·source added at the positions `index` along `dim`."""
    def index_add_(self, dim: int, index: Tensor, source: Tensor, *, alpha: float=1) -> Tensor:
        """A copy of `x` with alpha·source added at the positions `index` along `dim`."""
    def index_copy(self, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy of `x` with `source` at the positions `index` along `dim`."""
    def index_copy_(self, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy of `x` with `source` at the positions `index` along `dim`."""
    def index_fill(self, dim: int, index: Tensor, value: Any) -> Tensor:
        """A copy of `x` with one `value` at the positions `index` along `dim`."""
    def index_fill_(self, dim: int, index: Tensor, value: Any) -> Tensor:
        """A copy of `x` with one `value` at the positions `index` along `dim`."""
    def index_put(self, indices: Sequence[Any], values: Tensor, accumulate: bool=False) -> Tensor:
        """A copy of `x` with x[indices] = values, or with `accumulate` plus every one of `values`."""
    def index_put_(self, indices: Sequence[Any], values: Tensor, accumulate: bool=False) -> Tensor:
        """A copy of `x` with x[indices] = values, or with `accumulate` plus every one of `values`."""
    def index_select(self, dim: int, ids: Tensor) -> Tensor:
        """The entries of `x` along `dim` that the integers `ids` name. A bad one raises at a read."""
    def is_complex(self) -> bool:
        """Whether the dtype is complex64."""
    def is_floating_point(self) -> bool:
        """Whether the dtype is float32."""
    def isclose(self, b: Tensor, rtol: float=1e-05, atol: float=1e-08, equal_nan: bool=False) -> Tensor:
        """Where |a - b| <= atol + rtol·|b|. An infinity, and NaN if `equal_nan`, is close to itself."""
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
    def lgamma(self) -> Tensor:
        """log|Γ(x)|."""
    def log(self) -> Tensor:
        """The natural logarithm of x."""
    def log10(self) -> Tensor:
        """The logarithm of x to base 10."""
    def log1p(self) -> Tensor:
        """log(1 + x), accurate for small x."""
    def log1p_(self) -> Tensor:
        """log(1 + x), accurate for small x."""
    def log2(self) -> Tensor:
        """The logarithm of x to base 2."""
    def log_(self) -> Tensor:
        """The natural logarithm of x."""
    def log_softmax(self, dim: int=-1) -> Tensor:
        """x - log(sum(exp(x))) along `dim`."""
    def logaddexp(self, b: Tensor) -> Tensor:
        """log(exp(a) + exp(b)), without overflow."""
    def logical_and(self, b: Operand) -> Tensor:
        """Where neither a nor b is zero."""
    def logical_not(self) -> Tensor:
        """Where x is zero."""
    def logical_or(self, b: Operand) -> Tensor:
        """Where a or b is not zero."""
    def logical_xor(self, b: Tensor) -> Tensor:
        """Where one of a and b is zero, and the other is not."""
    def logit(self, eps: float | None=None) -> Tensor:
        """The inverse of `sigmoid`, after clamping x to [eps, 1 - eps] if that is given."""
    def logsumexp(self, dim: Dims, keepdim: bool=False) -> Tensor:
        """log(sum(exp(x))) over the axes `dim`, without overflow."""
    def lt(self, b: Operand) -> Tensor:
        """a < b."""
    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """`x`, with `value` where the bool tensor `mask` is true."""
    def masked_fill_(self, mask: Tensor, value: Operand) -> Tensor:
        """`x`, with `value` where the bool tensor `mask` is true."""
    def masked_select(self, mask: Tensor) -> Tensor:
        """The elements of `x` where the bool tensor `mask` is true, after both are broadcast."""
    def matmul(self, b: Tensor) -> Tensor:
        """a @ b, with NumPy's rules for vectors and for broadcasting batches."""
    def max(self, dim: int | Tensor | None=None, keepdim: bool=False) -> Any:
        """max(x) is the largest element, max(x, dim) is (values, indices), and max(x, y) `maximum`."""
    def maximum(self, b: Operand) -> Tensor:
        """The larger of a and b, or NaN if either is."""
    def mean(self, dim: Dims=None, keepdim: bool=False, *, dtype: DType | None=None) -> Tensor:
        """The mean over the axes `dim`, by default all. That of equal numbers is exact."""
    def median(self, dim: int | None=None, keepdim: bool=False) -> Any:
        """The middle element, or the lower of two; NaN if there is one. With `dim`, and its index."""
    def min(self, dim: int | Tensor | None=None, keepdim: bool=False) -> Any:
        """min(x) is the smallest element, min(x, dim) is (values, indices), and min(x, y) `minimum`."""
    def minimum(self, b: Operand) -> Tensor:
        """The smaller of a and b, or NaN if either is."""
    def mm(self, b: Tensor) -> Tensor:
        """a @ b, with NumPy's rules for vectors and for broadcasting batches."""
    def mode(self, dim: int=-1, keepdim: bool=False) -> Extremes:
        """The smallest of the commonest values along `dim`, and where it last is: (values, indices)."""
    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
        """A view in which each axis of `source` has the number that `destination` gives it."""
    def movedim(self, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
        """A view in which each axis of `source` has the number that `destination` gives it."""
    def mul(self, b: Operand) -> Tensor:
        """a·b."""
    def mul_(self, b: Operand) -> Tensor:
        """a·b."""
    def multinomial(self, num_samples: int, replacement: bool=False) -> Tensor:
        """Positions along the last axis, drawn in proportion to its weights."""
    def multiply(self, b: Operand) -> Tensor:
        """a·b."""
    def mv(self, b: Tensor) -> Tensor:
        """a @ b, with NumPy's rules for vectors and for broadcasting batches."""
    def nan_to_num(self, nan: float=0.0, posinf: float | None=None, neginf: float | None=None) -> Tensor:
        """Replace the values of `x` that are not finite."""
    def nan_to_num_(self, nan: float=0.0, posinf: float | None=None, neginf: float | None=None) -> Tensor:
        """Replace the values of `x` that are not finite."""
    def nanmean(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The `mean` of the elements that are not NaN; NaN if there are none."""
    def nanmedian(self, dim: int | None=None, keepdim: bool=False) -> Any:
        """Like `median`, of the elements that are not NaN."""
    def nanquantile(self, q: Tensor | float, dim: int | None=None, keepdim: bool=False, *, interpolation: Interpolation='linear') -> Tensor:
        """Like `quantile`, of the elements that are not NaN."""
    def nansum(self, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """The `sum` of the elements that are not NaN."""
    def narrow(self, dim: int, start: int, length: int) -> Tensor:
        """A view of `length` elements along `dim`, from `start` on."""
    def ndimension(self) -> int:
        """The number of axes."""
    def ne(self, b: Operand) -> Tensor:
        """a != b."""
    def neg(self) -> Tensor:
        """-x."""
    def neg_(self) -> Tensor:
        """-x."""
    def nelement(self) -> int:
        """The number of elements."""
    def new(self, *sizes_or_values: Any) -> Tensor:
        """Like `FloatTensor`, with the dtype and the device of `x`."""
    def new_empty(self, *size: Sizes, **options: Any) -> Tensor:
        """An unset tensor of shape `size`, by default with the dtype and the device of `x`."""
    def new_full(self, size: Sizes, value: float, **options: Any) -> Tensor:
        """Like `new_empty`, filled with `value`."""
    def new_ones(self, *size: Sizes, **options: Any) -> Tensor:
        """Like `new_empty`, filled with ones."""
    def new_tensor(self, data: Any, **options: Any) -> Tensor:
        """A copy of `data`, by default with the dtype and the device of `x`."""
    def new_zeros(self, *size: Sizes, **options: Any) -> Tensor:
        """Like `new_empty`, filled with zeros."""
    def nonzero(self, *, as_tuple: bool=False) -> Any:
        """[count, axes]: where `x` is not zero; or with `as_tuple` a vector for each axis."""
    def norm(self, p: float | str | None=2, dim: Dims=None, keepdim: bool=False) -> Tensor:
        """sum(|x|ᵖ)^(1/p) over the axes `dim`, by default all. "fro" is 2, and p may be 0 or ±inf."""
    def normal_(self, mean: float=0.0, std: float=1.0) -> Tensor:
        """Overwrite `x` with normal numbers of this `mean` and `std`."""
    def outer(self, b: Tensor) -> Tensor:
        """The matrix of a[i]·b[j], for two vectors."""
    def permute(self, *dims: int | Sequence[int]) -> Tensor:
        """A view whose axes are those of `x` in the order `dims`."""
    def pow(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def pow_(self, exponent: Operand) -> Tensor:
        """`base` to the power of `exponent`."""
    def prod(self, dim: int | None=None, keepdim: bool=False) -> Tensor:
        """The product along `dim`, by default of all elements. Integers and bools give int64."""
    def quantile(self, q: Tensor | float, dim: int | None=None, keepdim: bool=False, *, interpolation: Interpolation='linear') -> Tensor:
        """The values below which a share `q` of the elements lie; NaN if there is one."""
    def ravel(self) -> Tensor:
        """All elements as one dense vector: a view if `x` is dense, else a copy."""
    def reciprocal(self) -> Tensor:
        """1 / x."""
    def reciprocal_(self) -> Tensor:
        """1 / x."""
    def relu(self, inplace: bool=False) -> Tensor:
        """max(x, 0). With `inplace` the result is written to `x`."""
    def relu_(self, inplace: bool=False) -> Tensor:
        """max(x, 0). With `inplace` the result is written to `x`."""
    def remainder(self, b: Operand) -> Tensor:
        """What is left of a // b. It has the sign of b."""
    def repeat(self, *counts: Axes) -> Tensor:
        """Tile `x` this many times along each axis. More counts than axes add leading ones."""
    def repeat_interleave(self, repeats: int | Tensor, dim: int | None=None) -> Tensor:
        """Each element `repeats` times in a row, along `dim` or by default in the flattened tensor."""
    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """`x` in a new `shape`, where one size may be -1. A view if the strides allow, else a copy."""
    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape` to the shape of `other`."""
    def roll(self, shifts: Axes, dims: Axes | None=None) -> Tensor:
        """Move elements toward the end; those that pass it come back at the start."""
    def round(self, *, decimals: int=0) -> Tensor:
        """x rounded to this many `decimals`, a tie to the even digit."""
    def round_(self, *, decimals: int=0) -> Tensor:
        """x rounded to this many `decimals`, a tie to the even digit."""
    def rsqrt(self) -> Tensor:
        """1 / √x."""
    def rsqrt_(self) -> Tensor:
        """1 / √x."""
    def scatter(self, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] = source[i, j, k]."""
    def scatter_(self, dim: int, index: Tensor, source: Tensor | float) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] = source[i, j, k]."""
    def scatter_add(self, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] += source[i, j, k]."""
    def scatter_add_(self, dim: int, index: Tensor, source: Tensor) -> Tensor:
        """A copy of `x` where, for dim=1, out[i, index[i, j, k], k] += source[i, j, k]."""
    def select(self, dim: int, index: int) -> Tensor:
        """A view of position `index` along `dim`, without that axis."""
    def sigmoid(self) -> Tensor:
        """1 / (1 + exp(-x))."""
    def sigmoid_(self) -> Tensor:
        """1 / (1 + exp(-x))."""
    def sign(self) -> Tensor:
        """-1, 0 or 1, as x is negative, zero or positive."""
    def sign_(self) -> Tensor:
        """-1, 0 or 1, as x is negative, zero or positive."""
    def sin(self) -> Tensor:
        """The sine of x, in radians."""
    def sin_(self) -> Tensor:
        """The sine of x, in radians."""
    def sinc(self) -> Tensor:
        """sin(πx) / (πx), and 1 at zero."""
    def sinh(self) -> Tensor:
        """The hyperbolic sine of x."""
    def softmax(self, dim: int=-1) -> Tensor:
        """exp(x) / sum(exp(x)) along `dim`."""
    def sort(self, dim: int=-1, descending: bool=False, stable: bool=True) -> Extremes:
        """The elements along `dim` in order, and their indices. Always stable."""
    def split(self, size: int | Sequence[int], dim: int=0) -> tuple[Tensor, ...]:
        """Views along `dim`, of `size` elements each (the last may be shorter) or of listed sizes."""
    def sqrt(self) -> Tensor:
        """√x."""
    def sqrt_(self) -> Tensor:
        """√x."""
    def square(self) -> Tensor:
        """x²."""
    def square_(self) -> Tensor:
        """x²."""
    def squeeze(self, dim: int | Sequence[int] | None=None) -> Tensor:
        """Drop those of the axes `dim` whose size is one; by default, all such axes."""
    def std(self, dim: Dims=None, unbiased: bool=True, keepdim: bool=False, *, correction: float | None=None) -> Tensor:
        """The standard deviation: the square root of `var`, with the same arguments."""
    def stride(self, dim: int | None=None) -> Any:
        """The elements between neighbours along the axis `dim`, or by default along each."""
    def sub(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a - alpha·b."""
    def sub_(self, b: Operand, *, alpha: float=1) -> Tensor:
        """a - alpha·b."""
    def sum(self, dim: Dims=None, keepdim: bool=False, *, dtype: DType | None=None) -> Tensor:
        """The sum over the axes `dim`, by default all. Integers and bools give int64, or `dtype`."""
    def swapaxes(self, dim0: int, dim1: int) -> Tensor:
        """A view with the axes `dim0` and `dim1` swapped."""
    def swapdims(self, dim0: int, dim1: int) -> Tensor:
        """A view with the axes `dim0` and `dim1` swapped."""
    def t(self) -> Tensor:
        """A view with the axes in reverse order: a matrix's transpose."""
    def take_along_dim(self, indices: Tensor, dim: int | None=None) -> Tensor:
        """Like `gather`, but the other axes broadcast. By default both tensors are flattened."""
    def tan(self) -> Tensor:
        """The tangent of x, in radians."""
    def tanh(self) -> Tensor:
        """The hyperbolic tangent of x."""
    def tanh_(self) -> Tensor:
        """The hyperbolic tangent of x."""
    def tensor_split(self, indices_or_sections: Any, dim: int=0) -> tuple[Tensor, ...]:
        """Views along `dim`: this many of nearly equal size, or those between these positions."""
    def tile(self, *dims: Axes) -> Tensor:
        """Like `repeat`, where the counts may be for the last axes only."""
    def to(self, target: Any=None, dtype: npt.DTypeLike | None=None, device: DeviceSpec=None, *, copy: bool=False) -> Tensor:
        """`x` on another device or in another dtype; `x` itself if nothing changes."""
    def topk(self, k: int, dim: int=-1, largest: bool=True, sorted: bool=True) -> Extremes:
        """The `k` largest elements along `dim`, or the smallest, and their indices. Always sorted."""
    def trace(self) -> Tensor:
        """The sum of a matrix's diagonal."""
    def transpose(self, dim0: int, dim1: int) -> Tensor:
        """A view with the axes `dim0` and `dim1` swapped."""
    def tril(self, diagonal: int=0) -> Tensor:
        """Zero what lies above a `diagonal` of the last two axes, counted up from the main one."""
    def tril_(self, diagonal: int=0) -> Tensor:
        """Zero what lies above a `diagonal` of the last two axes, counted up from the main one."""
    def triu(self, diagonal: int=0) -> Tensor:
        """Zero what lies below a `diagonal` of the last two axes, counted up from the main one."""
    def triu_(self, diagonal: int=0) -> Tensor:
        """Zero what lies below a `diagonal` of the last two axes, counted up from the main one."""
    def trunc(self) -> Tensor:
        """x rounded toward zero."""
    def trunc_(self) -> Tensor:
        """x rounded toward zero."""
    def type(self, dtype: Any=None) -> Any:
        """`x` in a dtype, or in that of a class such as `FloatTensor`; with none, that class's name."""
    def type_as(self, other: Tensor) -> Tensor:
        """`x` in the dtype of `other`."""
    def unbind(self, dim: int=0) -> tuple[Tensor, ...]:
        """A view for each position along `dim`, without that axis."""
    def unflatten(self, dim: int, sizes: Sequence[int]) -> Tensor:
        """Split the axis `dim` into several of these `sizes`, of which one may be -1."""
    def unfold(self, dimension: int, size: int, step: int) -> Tensor:
        """A view of sliding windows, whose elements form a new last axis."""
    def uniform_(self, low: float=0.0, high: float=1.0) -> Tensor:
        """Overwrite `x` with numbers that are uniform in [low, high)."""
    def unique(self, sorted: bool=True, return_inverse: bool=False, return_counts: bool=False) -> Any:
        """The distinct elements, in ascending order. How many these are is read back."""
    def unsqueeze(self, dim: int) -> Tensor:
        """Add an axis of size one, which becomes number `dim`."""
    def var(self, dim: Dims=None, unbiased: bool=True, keepdim: bool=False, *, correction: float | None=None) -> Tensor:
        """The variance: sum((x - mean)²) / (count - correction)."""
    def view(self, *shape: int | Sequence[int]) -> Tensor:
        """Like `reshape`, but it refuses to copy."""
    def view_as(self, other: Tensor) -> Tensor:
        """`view` in the shape of `other`."""
    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """`x` where the bool tensor `condition` is true, and `other` elsewhere."""
    def xlogy(self, b: Operand) -> Tensor:
        """a·log(b), and zero where a is zero."""
    def zero_(self) -> Tensor:
        """Overwrite `x` with zeros."""
