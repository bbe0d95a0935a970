"""Layer objects, with PyTorch's names, arguments and state-dict layouts."""

# ruff: noqa: F401
from . import functional, init, utils
from .activations import CELU, ELU, GELU, GLU, SELU, LeakyReLU, Mish, PReLU, ReLU, ReLU6, SiLU
from .activations import LogSigmoid, LogSoftmax, Sigmoid, Softmax, Softplus, Softsign, Tanh
from .activations import Hardshrink, Hardsigmoid, Hardswish, Hardtanh, Softshrink, Tanhshrink
from .activations import Dropout, Dropout1d, Dropout2d, Threshold
from .activations import Flatten, Identity, Transpose, Unflatten
from .attention import AttentionPooling, MultiheadAttention
from .building import initial, uninitialized
from .containers import DataParallel, ModuleDict, ModuleList, Sequential
from .containers import ParameterDict, ParameterList
from .convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from .fused import is_stock, project, project_all, project_onto
from .linear import Bilinear, Embedding, Linear
from .losses import HuberLoss, L1Loss, MSELoss, QuantileLoss, SmoothL1Loss
from .losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, NLLLoss
from .losses import CosineSimilarity, GaussianNLLLoss, KLDivLoss, MarginRankingLoss
from .module import Module
from .normalization import BatchNorm1d, BatchNorm2d, InstanceNorm1d, InstanceNorm2d
from .normalization import GroupNorm, LayerNorm, RMSNorm
from .overview import summary
from .parameters import Parameter
from .paths import modules, parameter
from .pooling import AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d, Upsample
from .pooling import AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveMaxPool1d
from .pooling import CircularPad1d, ConstantPad1d, ReflectionPad1d, ReplicationPad1d, ZeroPad1d
from .pooling import ReplicationPad2d, ZeroPad2d
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from .rmat import RMAT, RelativeSelfAttention, ResidualConv
from .rope_transformer import RoPEAttention, SwiGLU, TransformerBlock
from .transformer import Transformer, TransformerDecoder, TransformerDecoderLayer
from .transformer import TransformerEncoder, TransformerEncoderLayer
