"""The causal transformer block of Kronos and its kin: RMSNorm, rotary attention and SwiGLU."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..autograd import is_tracked
from ..inference import projections
from ..ops.attention import attention
from ..ops.elementwise import apply
from ..ops.rotary import Positions, rope
from ..tensor import Tensor, tensor
from .linear import Linear
from .module import Module
from .normalization import RMSNorm

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
FROM_START = Positions()


class RoPEAttention(Module):
    """Causal self-attention with rotary positions in half-split form: [batch, tokens, width] in and out."""

    def __init__(self, width: int, heads: int, base: float = 10000.0) -> None:
        if heads < 1 or width % (2 * heads):
            raise ValueError(f"expected a width that gives {heads} heads an even size, got {width}")
        self.width, self.heads = width, heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(width, width) for _ in range(4)
        )
        self.rotary = Module()
        self.rotary.register_buffer(
            "inv_freq", tensor(base ** -np.linspace(0, 1, width // heads // 2, endpoint=False))
        )

    @property
    def frequencies(self) -> Tensor:
        frequencies: Tensor = vars(self.rotary)["inv_freq"]
        return frequencies

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 3:
            raise ValueError(
                f"expected an input of shape [batch, tokens, {self.width}], got {x.shape}"
            )
        q, k, v = (
            part(x).unflatten(2, (self.heads, -1))
            for part in (self.q_proj, self.k_proj, self.v_proj)
        )
        mixed = attention(rope(q, self.frequencies), rope(k, self.frequencies), v, causal=True)
        y: Tensor = self.out_proj(mixed.flatten(2))
        return y


class SwiGLU(Module):
    """w2(silu(w1(x)) * w3(x)), without biases: [..., width] in and out."""

    def __init__(self, width: int, hidden: int) -> None:
        self.w1 = Linear(width, hidden, bias=False)
        self.w3 = Linear(width, hidden, bias=False)
        self.w2 = Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.w2(apply("swiglu", self.w1(x), self.w3(x)))
        return y


class TransformerBlock(Module):
    """x + self_attn(norm1(x)), then x + ffn(norm2(x)): [batch, tokens, width] in and out."""

    def __init__(self, width: int, heads: int, hidden: int, eps: float = 1e-5) -> None:
        self.norm1 = RMSNorm(width, eps)
        self.self_attn = RoPEAttention(width, heads)
        self.norm2 = RMSNorm(width, eps)
        self.ffn = SwiGLU(width, hidden)

    def forward(self, x: Tensor) -> Tensor:
        if not is_tracked(x, *self.parameters()) and self._is_stock():
            return self.infer(x)
        x = x + self.self_attn(self.norm1(x))
        y: Tensor = x + self.ffn(self.norm2(x))
        return y

    def _is_stock(self) -> bool:
        """Whether every part is still of the kind that `infer` computes."""
        own, ffn, norms = self.self_attn, self.ffn, (self.norm1, self.norm2)
        return (
            (type(own), type(ffn)) == (RoPEAttention, SwiGLU)
            and all(type(norm) is RMSNorm for norm in norms)
            and all(
                type(x) is Linear and x.bias is not None
                for x in (own.q_proj, own.k_proj, own.v_proj)
            )
            and all(type(x) is Linear and x.bias is None for x in (ffn.w1, ffn.w2, ffn.w3))
            and type(own.out_proj) is Linear
        )

    def infer(
        self, x: Tensor, positions: Positions = FROM_START, attend: Attend | None = None
    ) -> Tensor:
        """The block in five launches, without gradients. `attend(q, k, v)` replaces the attention, to use a cache."""
        if x.ndim != 3:
            raise ValueError(
                f"expected an input of shape [batch, tokens, {self.self_attn.width}], got {x.shape}"
            )
        self.assume_unchanged()
        own, ffn = self.self_attn, self.ffn
        first, second = (
            projections.Norm(norm.weight, norm.eps) for norm in (self.norm1, self.norm2)
        )
        parts = own.q_proj, own.k_proj, own.v_proj
        weights, biases = (
            [part.weight for part in parts],
            [part.bias for part in parts if part.bias is not None],
        )
        q, k, v = projections.rotated_qkv(x, first, weights, biases, own.frequencies, positions)
        mixed = attend(q, k, v) if attend else attention(q, k, v, causal=True, fork=positions.fork)
        x = projections.residual_linear(
            mixed.reshape(x.shape), own.out_proj.weight, own.out_proj.bias, x
        )
        hidden = projections.gated(x, second, ffn.w1.weight, ffn.w3.weight)
        return projections.residual_linear(hidden, ffn.w2.weight, None, x)
