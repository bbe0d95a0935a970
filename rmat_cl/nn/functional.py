"""The layers' ops as plain functions, under PyTorch's names. functional.pyi lists them all."""

# ruff: noqa: F401
from ..fusion.chain import weighted_sum
from ..inference.cacheability import cache_layout
from ..inference.decoding import decoding
from ..inference.kv_cache import Cache, SplitAttention, cached_attention, split_attention
from ..inference.projections import Norm, normalized_linear, residual_linear
from ..inference.sampling import sample
from ..launch.attention import Fork
from ..launch.rotary import Positions
from ..ops.registry import published as _published

globals().update(_published("F", __name__))
