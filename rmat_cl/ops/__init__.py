"""Differentiable ops, one file per family. These are the ones that tensors have as methods."""

# ruff: noqa: F401
from ..launch import foreach
from .arranging import flip, repeat, repeat_interleave, roll, tril, triu, unfold
from .cumulative import cumsum, diff
from .copying import cat, clone, contiguous, copy_, full_like, to, zero_
from .elementwise import (
    add,
    div,
    floor_divide,
    lerp,
    maximum,
    minimum,
    mul,
    neg,
    pow,
    reciprocal,
    remainder,
    sub,
)
from .elementwise import abs, ceil, clamp, floor, masked_fill, nan_to_num, round, sign, trunc, where
from .elementwise import erf, exp, expm1, log, log1p, log2, log10, rsqrt, sqrt, square
from .elementwise import atan, cos, relu, sigmoid, sin, tan, tanh
from .elementwise import (
    eq,
    ge,
    gt,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    lt,
    ne,
)
from .elementwise import (
    add_all,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
)
from .elementwise import bitwise_xor
from .extremes import argmax, argmin, max, min
from .gathering import gather, scatter, scatter_add
from .in_place import updating, writing
from .indexing import assign_at, index, index_select
from .linear import matmul
from .reduce import all, amax, amin, any, mean, sum
from .rows import log_softmax, softmax
from .statistics import logsumexp, norm, std, var
from .views import (
    chunk,
    expand,
    flatten,
    movedim,
    narrow,
    permute,
    reshape,
    split,
    squeeze,
    transpose,
)
from .views import reverse_axes, unbind, unflatten, unsqueeze, view
