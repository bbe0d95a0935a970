"""The layers' ops as plain functions, under PyTorch's names."""

# ruff: noqa: F401
from ..ops.elementwise import leaky_relu, relu, sigmoid, silu, tanh
from ..ops.indexing import embedding
from ..ops.linear import linear
from ..ops.losses import mse_loss
from ..ops.rows import layer_norm, log_softmax, rms_norm, softmax
