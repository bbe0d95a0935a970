"""The operators and methods of a tensor that are simply functions of `ops`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import rmat_cl as rc

if TYPE_CHECKING:
    from .tensor import Tensor

Function = TypeVar("Function")


class _LateMethod:
    """Ops import this module, so a method finds its op at first use, and then becomes it."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self.find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        setattr(Methods, self.name, self.find())
        return self.find().__get__(instance, owner)


def _op(find: Callable[[], Function]) -> Function:
    return cast(Function, _LateMethod(find))


def _reflected(
    find: Callable[[], Callable[[Any, Any], Tensor]],
) -> Callable[[Tensor, float], Tensor]:
    return lambda self, other: find()(other, self)


class Methods:
    __slots__ = ()

    backward = _op(lambda: rc.autograd.backward)

    __add__ = _op(lambda: rc.ops.add)
    __sub__ = _op(lambda: rc.ops.sub)
    __mul__ = _op(lambda: rc.ops.mul)
    __truediv__ = _op(lambda: rc.ops.div)
    __floordiv__ = _op(lambda: rc.ops.floor_divide)
    __mod__ = _op(lambda: rc.ops.remainder)
    __pow__ = _op(lambda: rc.ops.pow)
    __matmul__ = _op(lambda: rc.ops.matmul)
    __radd__ = _reflected(lambda: rc.ops.add)
    __rsub__ = _reflected(lambda: rc.ops.sub)
    __rmul__ = _reflected(lambda: rc.ops.mul)
    __rtruediv__ = _reflected(lambda: rc.ops.div)
    __rpow__ = _reflected(lambda: rc.ops.pow)
    __iadd__ = _op(lambda: rc.ops.updating(rc.ops.add))
    __isub__ = _op(lambda: rc.ops.updating(rc.ops.sub))
    __imul__ = _op(lambda: rc.ops.updating(rc.ops.mul))
    __itruediv__ = _op(lambda: rc.ops.updating(rc.ops.div))
    __neg__ = _op(lambda: rc.ops.neg)
    __abs__ = _op(lambda: rc.ops.abs)
    __lt__ = _op(lambda: rc.ops.lt)
    __le__ = _op(lambda: rc.ops.le)
    __gt__ = _op(lambda: rc.ops.gt)
    __ge__ = _op(lambda: rc.ops.ge)
    __and__ = _op(lambda: rc.ops.bitwise_and)
    __or__ = _op(lambda: rc.ops.bitwise_or)
    __xor__ = _op(lambda: rc.ops.bitwise_xor)
    __lshift__ = _op(lambda: rc.ops.bitwise_left_shift)
    __rshift__ = _op(lambda: rc.ops.bitwise_right_shift)
    __invert__ = _op(lambda: rc.ops.bitwise_not)
    __getitem__ = _op(lambda: rc.ops.index)
    __setitem__ = _op(lambda: rc.ops.assign_at)

    abs = _op(lambda: rc.ops.abs)
    add = _op(lambda: rc.ops.add)
    add_ = _op(lambda: rc.ops.writing(rc.ops.add))
    all = _op(lambda: rc.ops.all)
    amax = _op(lambda: rc.ops.amax)
    amin = _op(lambda: rc.ops.amin)
    any = _op(lambda: rc.ops.any)
    argmax = _op(lambda: rc.ops.argmax)
    argmin = _op(lambda: rc.ops.argmin)
    atan = _op(lambda: rc.ops.atan)
    ceil = _op(lambda: rc.ops.ceil)
    chunk = _op(lambda: rc.ops.chunk)
    clamp = _op(lambda: rc.ops.clamp)
    clamp_ = _op(lambda: rc.ops.writing(rc.ops.clamp))
    clip = _op(lambda: rc.ops.clamp)
    clone = _op(lambda: rc.ops.clone)
    contiguous = _op(lambda: rc.ops.contiguous)
    copy_ = _op(lambda: rc.ops.copy_)
    cos = _op(lambda: rc.ops.cos)
    cumsum = _op(lambda: rc.ops.cumsum)
    diff = _op(lambda: rc.ops.diff)
    div = _op(lambda: rc.ops.div)
    div_ = _op(lambda: rc.ops.writing(rc.ops.div))
    eq = _op(lambda: rc.ops.eq)
    erf = _op(lambda: rc.ops.erf)
    exp = _op(lambda: rc.ops.exp)
    expand = _op(lambda: rc.ops.expand)
    expm1 = _op(lambda: rc.ops.expm1)
    fill_ = _op(lambda: rc.ops.copy_)
    flatten = _op(lambda: rc.ops.flatten)
    flip = _op(lambda: rc.ops.flip)
    floor = _op(lambda: rc.ops.floor)
    gather = _op(lambda: rc.ops.gather)
    ge = _op(lambda: rc.ops.ge)
    gt = _op(lambda: rc.ops.gt)
    index_select = _op(lambda: rc.ops.index_select)
    isfinite = _op(lambda: rc.ops.isfinite)
    isinf = _op(lambda: rc.ops.isinf)
    isnan = _op(lambda: rc.ops.isnan)
    le = _op(lambda: rc.ops.le)
    lerp = _op(lambda: rc.ops.lerp)
    lerp_ = _op(lambda: rc.ops.writing(rc.ops.lerp))
    log = _op(lambda: rc.ops.log)
    log10 = _op(lambda: rc.ops.log10)
    log1p = _op(lambda: rc.ops.log1p)
    log2 = _op(lambda: rc.ops.log2)
    log_softmax = _op(lambda: rc.ops.log_softmax)
    logical_and = _op(lambda: rc.ops.logical_and)
    logical_not = _op(lambda: rc.ops.logical_not)
    logical_or = _op(lambda: rc.ops.logical_or)
    logsumexp = _op(lambda: rc.ops.logsumexp)
    lt = _op(lambda: rc.ops.lt)
    masked_fill = _op(lambda: rc.ops.masked_fill)
    masked_fill_ = _op(lambda: rc.ops.writing(rc.ops.masked_fill))
    matmul = _op(lambda: rc.ops.matmul)
    max = _op(lambda: rc.ops.max)
    maximum = _op(lambda: rc.ops.maximum)
    mean = _op(lambda: rc.ops.mean)
    min = _op(lambda: rc.ops.min)
    minimum = _op(lambda: rc.ops.minimum)
    movedim = _op(lambda: rc.ops.movedim)
    mul = _op(lambda: rc.ops.mul)
    mul_ = _op(lambda: rc.ops.writing(rc.ops.mul))
    nan_to_num = _op(lambda: rc.ops.nan_to_num)
    narrow = _op(lambda: rc.ops.narrow)
    ne = _op(lambda: rc.ops.ne)
    neg = _op(lambda: rc.ops.neg)
    norm = _op(lambda: rc.ops.norm)
    permute = _op(lambda: rc.ops.permute)
    pow = _op(lambda: rc.ops.pow)
    reciprocal = _op(lambda: rc.ops.reciprocal)
    relu = _op(lambda: rc.ops.relu)
    remainder = _op(lambda: rc.ops.remainder)
    repeat = _op(lambda: rc.ops.repeat)
    repeat_interleave = _op(lambda: rc.ops.repeat_interleave)
    reshape = _op(lambda: rc.ops.reshape)
    roll = _op(lambda: rc.ops.roll)
    round = _op(lambda: rc.ops.round)
    rsqrt = _op(lambda: rc.ops.rsqrt)
    scatter = _op(lambda: rc.ops.scatter)
    scatter_ = _op(lambda: rc.ops.writing(rc.ops.scatter))
    scatter_add = _op(lambda: rc.ops.scatter_add)
    scatter_add_ = _op(lambda: rc.ops.writing(rc.ops.scatter_add))
    sigmoid = _op(lambda: rc.ops.sigmoid)
    sign = _op(lambda: rc.ops.sign)
    sin = _op(lambda: rc.ops.sin)
    softmax = _op(lambda: rc.ops.softmax)
    split = _op(lambda: rc.ops.split)
    sqrt = _op(lambda: rc.ops.sqrt)
    square = _op(lambda: rc.ops.square)
    squeeze = _op(lambda: rc.ops.squeeze)
    std = _op(lambda: rc.ops.std)
    sub = _op(lambda: rc.ops.sub)
    sub_ = _op(lambda: rc.ops.writing(rc.ops.sub))
    sum = _op(lambda: rc.ops.sum)
    tan = _op(lambda: rc.ops.tan)
    tanh = _op(lambda: rc.ops.tanh)
    to = _op(lambda: rc.ops.to)
    transpose = _op(lambda: rc.ops.transpose)
    tril = _op(lambda: rc.ops.tril)
    triu = _op(lambda: rc.ops.triu)
    trunc = _op(lambda: rc.ops.trunc)
    unbind = _op(lambda: rc.ops.unbind)
    unflatten = _op(lambda: rc.ops.unflatten)
    unfold = _op(lambda: rc.ops.unfold)
    unsqueeze = _op(lambda: rc.ops.unsqueeze)
    var = _op(lambda: rc.ops.var)
    view = _op(lambda: rc.ops.view)
    zero_ = _op(lambda: rc.ops.zero_)
