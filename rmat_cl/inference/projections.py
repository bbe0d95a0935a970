"""Projections for inference: normalisation, GEMM, and rotation, gate or residual in one launch.

They have no gradients. Their weights are joined and reordered ahead of time, and again whenever
they change.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..launch.copies import dense
from ..launch.derived import derived
from ..launch.epilogue import Epilogue
from ..launch.gemm import gemm
from ..launch.gemv import gemv, takes_rows
from ..launch.rotary import Positions, rotation
from ..ops.copying import cat, stack
from ..ops.linear import as_matrix, check_linear, linear
from ..tensor import Tensor
from .kv_cache import SplitAttention


class Norm(NamedTuple):
    """An RMS normalisation to apply first: x / sqrt(mean(x²) + eps) * gain.

    Args:
        gain: [width]. It is folded into the weights that follow.
        eps: Keeps the root above zero.
    """

    gain: Tensor
    eps: float


def _joined(*tensors: Tensor) -> Tensor:
    return cat(tensors)


def _joined_qkv(q: Tensor, k: Tensor, v: Tensor, head: int) -> Tensor:
    """Weights or biases, with the halves of q's and k's heads interleaved: that changes no q·k."""
    q, k = (x.unflatten(0, (-1, 2, head // 2)).transpose(1, 2).flatten(0, 2) for x in (q, k))
    return cat([q, k, v])


def _scaled_qkv(q: Tensor, k: Tensor, v: Tensor, gain: Tensor, head: int) -> Tensor:
    return _joined_qkv(q, k, v, head) * gain


def _scaled_pairs(gate: Tensor, up: Tensor, gain: Tensor) -> Tensor:
    return stack([gate, up], 1).flatten(0, 1) * gain


def _scaled(weight: Tensor, gain: Tensor) -> Tensor:
    return weight * gain


def _dense_bias(bias: Tensor | None) -> Tensor | None:
    return None if bias is None else dense(bias)


def _project(x: Tensor, weight: Tensor, epilogue: Epilogue, norm: Norm | None) -> Tensor:
    check_linear(x.shape, weight, epilogue.bias)
    y = gemm(as_matrix(x.detach()), weight, epilogue, eps=norm and norm.eps, fixed_b=True)
    return y.reshape(*x.shape[:-1], y.shape[1])


def rotated_qkv(
    x: Tensor,
    norm: Norm,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    frequencies: Tensor,
    positions: Positions,
) -> tuple[Tensor, ...]:
    """x [batch, tokens, width] gives q, k and v, each [batch, tokens, heads, dim].

    q and k are rotated, and the two halves of their heads interleaved.
    """
    head = 2 * len(frequencies)
    turn = rotation(frequencies, 2 * len(weights[0]), x.shape[1], positions)
    epilogue = Epilogue(derived(_joined_qkv, biases, head), rotation=turn)
    y = _project(x, derived(_scaled_qkv, [*weights, norm.gain], head), epilogue, norm)
    return y.unflatten(2, (3, -1, head)).unbind(2)


def gated(x: Tensor, norm: Norm, gate: Tensor, up: Tensor) -> Tensor:
    """silu(x·gateᵀ) * (x·upᵀ), of the normalised x."""
    weight = derived(_scaled_pairs, [gate, up, norm.gain])
    return _project(x, weight, Epilogue(activation="swiglu"), norm)


def joined_linear(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """x·weightᵀ + bias for each weight and bias, as views of one result."""
    y = linear(x.detach(), derived(_joined, weights), derived(_joined, biases))
    return y.split([len(weight) for weight in weights], -1)


def normalized_linear(x: Tensor, norm: Norm, weight: Tensor, bias: Tensor | None) -> Tensor:
    """norm(x)·weightᵀ + bias.

    Args:
        x: [..., inputs].
        norm: The RMS normalisation.
        weight: [outputs, inputs].
        bias: [outputs], or None.
    """
    return _project(x, derived(_scaled, [weight, norm.gain]), Epilogue(_dense_bias(bias)), norm)


def residual_linear(
    x: Tensor | SplitAttention, weight: Tensor, bias: Tensor | None, residual: Tensor
) -> Tensor:
    """residual + x·weightᵀ + bias.

    Args:
        x: [..., inputs].
        weight: [outputs, inputs].
        bias: [outputs], or None.
        residual: [..., outputs].
    """
    expected = (*x.shape[:-1], len(weight))
    if residual.shape != expected:
        raise ValueError(f"expected a residual of shape {expected}, got {residual.shape}")
    epilogue = Epilogue(_dense_bias(bias), residual=residual.detach().contiguous())
    if isinstance(x, SplitAttention):
        check_linear(x.shape, weight, bias)
        if math.prod(expected[:-1]) == len(x.parts) and takes_rows(len(x.parts), weight):
            return gemv(x.parts, weight, epilogue).reshape(expected)
        x = x.merged()
    return _project(x, weight, epilogue, None)
