"""Neighbouring layers in one launch.

Each function gives what calling its layers would give. Where they are the framework's own and no
gradient is wanted, it reads their weights and takes a fused kernel instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..autograd import is_tracked, mode
from ..inference import projections
from ..inference.kv_cache import SplitAttention
from ..launch.derived import derived
from ..ops.indexing import embedding
from ..ops.linear import linear
from ..ops.registry import tracing
from ..runtime.profiler import note_unfused
from ..tensor import Tensor
from .linear import Embedding, Linear
from .module import Module
from .normalization import RMSNorm


def is_stock(layer: object, kind: type[Module]) -> bool:
    """Whether calling `layer` runs `kind`'s own code, so that other code may compute it instead.

    Args:
        layer: It is not stock if it is a subclass or a wrapper, or has hooks or its own `forward`.
        kind: The class that it was made as.
    """
    if type(layer) is not kind or "forward" in vars(layer) or layer.has_hooks():
        return False
    # A function that was patched onto the class comes from another module.
    return bool(getattr(kind.forward, "__globals__", {}).get("__name__") == kind.__module__)


def _obstacle(layers: Sequence[Any], norm: Any, bias: bool | None) -> str | None:
    for layer in layers:
        if not is_stock(layer, Linear):
            return f"a {type(layer).__name__} stands for a plain Linear"
        if bias is not None and (layer.bias is not None) != bias:
            return "a Linear lacks a bias" if bias else "a Linear has a bias"
    if norm is None:
        return None
    if not is_stock(norm, RMSNorm) or norm.weight is None or norm.weight.ndim != 1:
        return f"a {type(norm).__name__} stands for a plain RMSNorm"
    return None


def fuses(
    path: str,
    inputs: Sequence[Tensor],
    layers: Sequence[Any],
    norm: Module | None = None,
    bias: bool | None = None,
) -> bool:
    """Whether a fused kernel may stand for `layers` after `norm`. If not, the profile says why.

    Args:
        path: The kernel's name in the profile.
        inputs: The other tensors that it would read.
        layers: They must be plain Linears.
        norm: If there is one, it must be a plain RMSNorm.
        bias: Whether the layers must have a bias or must lack one; None if either will do.
    """
    if tracing.tracer or is_tracked(*inputs):
        return False
    if reason := _obstacle(layers, norm, bias):
        if not mode.enabled:
            note_unfused(inputs[0].device, path, reason)
        return False
    parts: Sequence[Any] = layers if norm is None else [*layers, norm]
    return not is_tracked(*(part.weight for part in parts), *(layer.bias for layer in layers))


def folded(norm: Any) -> projections.Norm:
    """A plain RMSNorm, as the fused kernels take it."""
    return projections.Norm(norm.weight, norm.eps)


def project(layer: Any, x: Tensor, before: Any = None) -> Tensor:
    """layer(before(x)).

    Args:
        layer: A Linear, or any layer in its place.
        x: The input.
        before: An RMSNorm, which is folded into the weights; an Embedding, whose table is mapped
            ahead of time; or any other layer.
    """
    if is_stock(before, Embedding):
        if fuses("mapped table", [x, before.weight], [layer], bias=True):
            return embedding(x, derived(linear, [before.weight, layer.weight, layer.bias]))
    elif before is not None and fuses("norm and projection", [x], [layer], before):
        return projections.normalized_linear(x, folded(before), layer.weight, layer.bias)
    y: Tensor = layer(x if before is None else before(x))
    return y


def project_onto(layer: Any, x: Tensor | SplitAttention, residual: Tensor | None) -> Tensor:
    """residual + layer(x).

    Args:
        layer: A Linear, or any layer in its place.
        x: The input.
        residual: Shaped like the result, or None.
    """
    given = x.parts if isinstance(x, SplitAttention) else x
    if residual is not None and fuses("projection and residual", [given, residual], [layer]):
        return projections.residual_linear(x, layer.weight, layer.bias, residual)
    y: Tensor = layer(x.merged() if isinstance(x, SplitAttention) else x)
    return y if residual is None else residual + y


def project_all(layers: Sequence[Any], x: Tensor) -> tuple[Tensor, ...]:
    """layer(x) for each layer.

    Args:
        layers: Linears with biases, or any layers in their places.
        x: The input of all.
    """
    if fuses("joined projections", [x], layers, bias=True):
        weights = [layer.weight for layer in layers]
        return projections.joined_linear(x, weights, [layer.bias for layer in layers])
    return tuple(layer(x) for layer in layers)
