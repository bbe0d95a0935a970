"""The layers' ops as plain functions, under PyTorch's names."""

# ruff: noqa: F401
from ..ops.arranging import pad
from ..ops.batch_norm import batch_norm
from ..ops.convolution import conv1d
from ..ops.elementwise import elu, gelu, leaky_relu, logsigmoid, relu, sigmoid, silu, softplus, tanh
from ..ops.gathering import one_hot
from ..ops.indexing import embedding
from ..ops.linear import linear
from ..ops.losses import huber_loss, l1_loss, mse_loss, quantile_loss, smooth_l1_loss
from ..ops.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    nll_loss,
)
from ..ops.masked_attention import scaled_dot_product_attention
from ..ops.pooling import adaptive_avg_pool1d, adaptive_max_pool1d, avg_pool1d, max_pool1d
from ..ops.random import dropout
from ..ops.rows import layer_norm, log_softmax, rms_norm, softmax
from ..ops.statistics import normalize
from ..launch.attention import Fork
from ..ops.attention import attention, relative_attention
from ..fusion.chain import weighted_sum
from ..inference.decoding import Cache, cached_attention, sample
from ..ops.gram import gram_linear
from ..inference.projections import Norm, normalized_linear, residual_linear
from ..ops.rotary import Positions, rope
