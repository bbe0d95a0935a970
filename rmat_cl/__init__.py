"""A neural-network framework on hand-written OpenCL kernels. Importing it opens no device."""

# ruff: noqa: F401
from .tensor import (
    Tensor,
    as_tensor,
    boolean,
    float32,
    int32,
    int64,
    tensor,
)  # first: it loads the ops in order

from . import autograd, nn, ops, optim, distributed
from .autograd import no_grad, record
from .checkpoint import load, load_arrays, save, write_atomically
from .gradient_check import gradcheck
from .ops.arranging import flip, repeat_interleave, roll, tril, triu, windows
from .fusion.chain import fuse
from .ops.copying import (
    arange,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from .ops.copying import cat, stack
from .ops.cumulative import cumsum, diff
from .launch.derived import derived
from .ops.einsum import dot, einsum, outer
from .ops.elementwise import (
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
from .ops.elementwise import (
    abs,
    ceil,
    clamp,
    floor,
    masked_fill,
    nan_to_num,
    round,
    sign,
    trunc,
    where,
)
from .ops.elementwise import erf, exp, expm1, log, log1p, log2, log10, rsqrt, sqrt, square
from .ops.elementwise import atan, cos, relu, sigmoid, sin, tan, tanh
from .ops.elementwise import (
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
from .ops.extremes import argmax, argmin, max, min
from .ops.gathering import gather, scatter, scatter_add
from .ops.indexing import index_select
from .ops.linear import matmul
from .ops.random import (
    get_rng_state,
    manual_seed,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    set_rng_state,
)
from .ops.reduce import all, amax, amin, any, mean, sum
from .ops.rows import log_softmax, softmax
from .ops.statistics import allclose, equal, logsumexp, norm, std, var
from .ops.views import (
    chunk,
    flatten,
    movedim,
    narrow,
    permute,
    reshape,
    split,
    squeeze,
    transpose,
    unbind,
    unsqueeze,
)
from .launch.grid import ceil_div
from .replay import replay
from .runtime.device import Device, current_device, devices, set_device, synchronize
from .runtime.errors import CompileError, DeviceError
from .runtime.kernel import Kernel, kernel, kernel_from_source
from .runtime.profiler import profile
from .runtime.recording import host_step

bool, long, from_numpy, mm, bmm = boolean, int64, tensor, matmul, matmul
