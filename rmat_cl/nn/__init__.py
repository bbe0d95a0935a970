"""Layer objects, with PyTorch's names, arguments and state-dict layouts."""

# ruff: noqa: F401
from . import functional, init, utils
from .activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from .activations import Dropout, Flatten, Identity, Transpose
from .attention import (
    AttentionPooling,
    MultiheadAttention,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from .containers import ModuleDict, ModuleList, Sequential
from .convolution import AdaptiveAvgPool1d, AdaptiveMaxPool1d, AvgPool1d, Conv1d, MaxPool1d
from .fused import is_stock, project, project_all, project_onto
from .linear import Embedding, Linear
from .losses import HuberLoss, L1Loss, MSELoss, QuantileLoss, SmoothL1Loss
from .losses import BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, NLLLoss
from .module import Module, Parameter, initial, uninitialized
from .normalization import BatchNorm1d, LayerNorm, RMSNorm
from .overview import summary
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from .rmat import RMAT, RelativeSelfAttention, ResidualConv
from .rope_transformer import RoPEAttention, SwiGLU, TransformerBlock
