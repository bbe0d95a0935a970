"""The layers' ops as plain functions, under PyTorch's names. functional.pyi lists them all."""

# ruff: noqa: F401
from ..fusion.chain import weighted_sum
from ..inference.decoding import Cache, cached_attention, sample
from ..inference.projections import Norm, normalized_linear, residual_linear
from ..launch.attention import Fork
from ..ops.registry import EXPORTS as _EXPORTS
from ..ops.rotary import Positions, rope

globals().update(_EXPORTS["F"])
