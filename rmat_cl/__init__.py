"""A neural-network framework on hand-written OpenCL kernels. Importing it opens no device."""

# ruff: noqa: F401, F403
from . import autograd, complex_numbers, distributed, fft, nn, onnx, ops, optim
from .autograd import is_grad_enabled, no_grad, record
from .checkpoint import load, load_arrays, save, write_atomically
from .complex_numbers.creation import as_tensor, tensor
from .complex_numbers.tensor import complex64
from .functions import *
from .fusion.chain import fuse
from .gradient_check import gradcheck
from .launch.grid import ceil_div
from .replay import replay
from .runtime.device import Device, current_device, devices, driver_faults, set_device, synchronize
from .runtime.errors import CompileError, DeviceError
from .runtime.kernel import Kernel, kernel, kernel_from_source
from .runtime.profiler import profile
from .runtime.recording import host_step
from .tensor import Tensor, boolean, float32, int32, int64

# PyTorch's names
bool = boolean
cfloat = complex64
long = int64
from_numpy = tensor
