"""A neural-network framework on hand-written OpenCL kernels. Importing it opens no device."""

# ruff: noqa: F401, F403
import contextlib as _contextlib

from math import e, inf, nan, pi

import numpy as _np

from . import autograd, complex_numbers, distributed, fft, nn, onnx, ops, optim, tuner, utils
from . import distributions, linalg, sparse
from .autograd import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    record,
    set_grad_enabled,
)
from .checkpoint import load, load_arrays, save, write_atomically
from .complex_numbers.creation import as_tensor, tensor
from .complex_numbers.tensor import complex64
from .conversions import Size, boolean, float32, int32, int64
from .functions import *
from .fusion.chain import fuse
from .gradient_check import gradcheck
from .launch.grid import ceil_div
from .linalg import inv as inverse, matrix_power, pinverse, plain_svd as svd
from .ops.creation import BoolTensor, FloatTensor, IntTensor, LongTensor, device, finfo, iinfo
from .ops.random import Generator
from .replay import replay
from .runtime.device import Device, current_device, devices, driver_faults, set_device, synchronize
from .runtime.errors import CompileError, DeviceError
from .runtime.kernel import Kernel, kernel, kernel_from_source
from .runtime.profiler import profile
from .runtime.recording import host_step
from .sparse import SparseTensor as sparse_coo_tensor
from .switches import amp, autocast, backends, cuda, jit
from .tensor import Tensor
from .version import VERSION as __version__

with _contextlib.suppress(ImportError):  # einops is optional
    from . import einops

# PyTorch's names
bool = boolean
cfloat = complex64
float = float32
int = int32
long = int64
float64 = double = _np.dtype(_np.float64)  # no tensor has it, but code may ask
from_numpy = tensor
