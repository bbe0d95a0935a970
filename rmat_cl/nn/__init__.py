"""Layer objects, with PyTorch's names, arguments and state-dict layouts."""

# ruff: noqa: F401
from . import functional, utils
from .activations import Flatten, Identity, LeakyReLU, ReLU, Sigmoid, SiLU, Softmax, Tanh, Transpose
from .containers import ModuleList, Sequential
from .linear import Embedding, Linear
from .losses import MSELoss
from .module import Module, Parameter, uninitialized
from .normalization import LayerNorm, RMSNorm
