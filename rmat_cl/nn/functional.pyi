# Written by .ci/write_stubs.py from the ops' declarations. Do not edit.
from rmat_cl.inference.kv_cache import Cache as Cache
from rmat_cl.launch.attention import Fork as Fork
from rmat_cl.inference.projections import Norm as Norm
from rmat_cl.launch.rotary import Positions as Positions
from rmat_cl.ops.pooling import adaptive_avg_pool1d as adaptive_avg_pool1d
from rmat_cl.ops.pooling import adaptive_max_pool1d as adaptive_max_pool1d
from rmat_cl.ops.attention import attention as attention
from rmat_cl.ops.pooling import avg_pool1d as avg_pool1d
from rmat_cl.ops.batch_norm import batch_norm as batch_norm
from rmat_cl.ops.losses import binary_cross_entropy as binary_cross_entropy
from rmat_cl.ops.losses import binary_cross_entropy_with_logits as binary_cross_entropy_with_logits
from rmat_cl.inference.cacheability import cache_layout as cache_layout
from rmat_cl.inference.kv_cache import cached_attention as cached_attention
from rmat_cl.ops.convolution import conv1d as conv1d
from rmat_cl.ops.losses import cross_entropy as cross_entropy
from rmat_cl.inference.decoding import decoding as decoding
from rmat_cl.ops.random import dropout as dropout
from rmat_cl.ops.activations import elu as elu
from rmat_cl.ops.indexing import embedding as embedding
from rmat_cl.ops.activations import gelu as gelu
from rmat_cl.ops.gram import gram_linear as gram_linear
from rmat_cl.ops.losses import huber_loss as huber_loss
from rmat_cl.ops.losses import l1_loss as l1_loss
from rmat_cl.ops.rows import layer_norm as layer_norm
from rmat_cl.ops.activations import leaky_relu as leaky_relu
from rmat_cl.ops.linear import linear as linear
from rmat_cl.ops.rows import functional_log_softmax
from rmat_cl.ops.activations import logsigmoid as logsigmoid
from rmat_cl.ops.pooling import max_pool1d as max_pool1d
from rmat_cl.ops.losses import mse_loss as mse_loss
from rmat_cl.ops.losses import nll_loss as nll_loss
from rmat_cl.ops.statistics import normalize as normalize
from rmat_cl.inference.projections import normalized_linear as normalized_linear
from rmat_cl.ops.gathering import one_hot as one_hot
from rmat_cl.ops.arranging import pad as pad
from rmat_cl.ops.losses import quantile_loss as quantile_loss
from rmat_cl.ops.attention import relative_attention as relative_attention
from rmat_cl.ops.activations import relu as relu
from rmat_cl.inference.projections import residual_linear as residual_linear
from rmat_cl.ops.rows import rms_norm as rms_norm
from rmat_cl.ops.rotary import rope as rope
from rmat_cl.inference.sampling import sample as sample
from rmat_cl.ops.masked_attention import scaled_dot_product_attention as scaled_dot_product_attention
from rmat_cl.ops.activations import sigmoid as sigmoid
from rmat_cl.ops.activations import silu as silu
from rmat_cl.ops.losses import smooth_l1_loss as smooth_l1_loss
from rmat_cl.ops.rows import functional_softmax
from rmat_cl.ops.activations import softplus as softplus
from rmat_cl.ops.activations import tanh as tanh
from rmat_cl.fusion.chain import weighted_sum as weighted_sum

log_softmax = functional_log_softmax
softmax = functional_softmax
