"""A neural-network framework on hand-written OpenCL kernels. Importing it opens no device."""

# ruff: noqa: F401
from .tensor import Tensor, boolean, float32, int32, int64, tensor  # first: it loads the ops in a workable order

# isort: split
from . import nn, optim
from .autograd import no_grad, record
from .checkpoint import load, load_arrays, save, write_atomically
from .ops.copying import arange, cat, empty, full, full_like, ones, ones_like, stack, zeros, zeros_like
from .ops.derived import derived
from .ops.elementwise import (
    abs,
    add,
    clamp,
    cos,
    div,
    exp,
    log,
    maximum,
    minimum,
    mul,
    pow,
    relu,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    square,
    sub,
    tanh,
    where,
)
from .ops.indexing import index_select
from .ops.linear import matmul
from .ops.random import get_rng_state, manual_seed, rand, rand_like, randint, randn, randn_like, set_rng_state
from .ops.reduce import amax, amin, mean, sum
from .ops.rows import softmax
from .ops.views import chunk, split
from .replay import replay
from .runtime.device import Device, current_device, devices, set_device, synchronize
from .runtime.errors import CompileError, DeviceError
from .runtime.kernel import Kernel, kernel, kernel_from_source
from .runtime.profiler import profile
from .runtime.recording import host_step

bool = boolean
