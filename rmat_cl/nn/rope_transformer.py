"""The causal transformer block of Kronos and its kin: RMSNorm, rotary attention and SwiGLU.

Without gradients a block is five launches (fused.py). Any of its layers may be replaced.
"""

from __future__ import annotations

import numpy as np

from ..inference import decoding, projections
from ..ops.elementwise import apply
from ..ops.rotary import rope
from ..tensor import Tensor, tensor
from .fused import folded, fuses, is_stock, project_onto
from .linear import Linear
from .module import Module
from .normalization import RMSNorm


class RoPEAttention(Module):
    """Causal self-attention with rotary positions in half-split form.

    It maps [batch, tokens, width] to the same shape. Under `F.decoding` it can use a KV cache.

    Args:
        width: The size of a token.
        heads: Their size, width / heads, must be even.
        base: Pair d of a head turns by base^(-2d / size) for each position.
    """

    def __init__(self, width: int, heads: int, base: float = 10000.0) -> None:
        if heads < 1 or width % (2 * heads):
            raise ValueError(f"expected a width that gives {heads} heads an even size, got {width}")
        self.width = width
        self.heads = heads
        self.q_proj = Linear(width, width)
        self.k_proj = Linear(width, width)
        self.v_proj = Linear(width, width)
        self.out_proj = Linear(width, width)
        self.rotary = Module()
        exponents = np.linspace(0, 1, width // heads // 2, endpoint=False)
        self.rotary.register_buffer("inv_freq", tensor(base**-exponents))

    @property
    def frequencies(self) -> Tensor:
        """The angle per position of each pair of a head's dimensions."""
        frequencies: Tensor = vars(self.rotary)["inv_freq"]
        return frequencies

    def forward(self, x: Tensor, pre_norm: Module | None = None) -> Tensor:
        """With `pre_norm`, the whole residual branch: x + attention(pre_norm(x))."""
        if x.ndim != 3:
            raise ValueError(
                f"expected an input of shape [batch, tokens, {self.width}], got {x.shape}"
            )
        mixed = decoding.self_attention(*self._rotated_qkv(x, pre_norm)).flatten(2)
        return project_onto(self.out_proj, mixed, None if pre_norm is None else x)

    def _rotated_qkv(self, x: Tensor, norm: Module | None) -> tuple[Tensor, ...]:
        layers = self.q_proj, self.k_proj, self.v_proj
        frequencies = self.frequencies
        positions = decoding.current.positions
        if norm is not None:
            if fuses("norm, QKV and rotation", [x, frequencies], layers, norm, bias=True):
                weights = [layer.weight for layer in layers]
                biases = [layer.bias for layer in layers if layer.bias is not None]
                return projections.rotated_qkv(
                    x, folded(norm), weights, biases, frequencies, positions
                )
            x = norm(x)
        q, k, v = (layer(x).unflatten(2, (self.heads, -1)) for layer in layers)
        return rope(q, frequencies, positions), rope(k, frequencies, positions), v


class SwiGLU(Module):
    """w2(silu(w1(x)) * w3(x)), without biases: [..., width] in and out.

    Args:
        width: The size of a token.
        hidden: The size between the layers.
    """

    def __init__(self, width: int, hidden: int) -> None:
        self.w1 = Linear(width, hidden, bias=False)
        self.w3 = Linear(width, hidden, bias=False)
        self.w2 = Linear(hidden, width, bias=False)

    def forward(self, x: Tensor, pre_norm: Module | None = None) -> Tensor:
        """With `pre_norm`, the whole residual branch: x + swiglu(pre_norm(x))."""
        return project_onto(self.w2, self._gated(x, pre_norm), None if pre_norm is None else x)

    def _gated(self, x: Tensor, norm: Module | None) -> Tensor:
        if norm is not None:
            if fuses("norm and gate", [x], (self.w1, self.w3), norm, bias=False):
                return projections.gated(x, folded(norm), self.w1.weight, self.w3.weight)
            x = norm(x)
        return apply("swiglu", self.w1(x), self.w3(x))


class TransformerBlock(Module):
    """x + self_attn(norm1(x)), then x + ffn(norm2(x)): [batch, tokens, width] in and out.

    Args:
        width: The size of a token.
        heads: Of the attention.
        hidden: The size inside the SwiGLU.
        eps: Of both RMS normalisations.
    """

    def __init__(self, width: int, heads: int, hidden: int, eps: float = 1e-5) -> None:
        self.norm1 = RMSNorm(width, eps)
        self.self_attn = RoPEAttention(width, heads)
        self.norm2 = RMSNorm(width, eps)
        self.ffn = SwiGLU(width, hidden)

    def forward(self, x: Tensor) -> Tensor:
        for norm, layer in ((self.norm1, self.self_attn), (self.norm2, self.ffn)):
            if is_stock(layer, RoPEAttention) or is_stock(layer, SwiGLU):
                x = layer(x, pre_norm=norm)
            else:
                x = x + layer(norm(x))
        return x
