"""Ops on each row of the last axis: softmax and the normalisations."""

from __future__ import annotations

from collections.abc import Sequence

from ..autograd import Gradient, Summands, record, wants_grad
from ..launch import rows
from ..tensor import Tensor
from .axes import as_axis
from .registry import export, op

FLOAT32_EPS = 2**-23


@op(name="softmax")
def _softmax(x: Tensor, dim: int, log: bool) -> Tensor:
    """`dim` counts from the front."""
    if dim != x.ndim - 1 and not rows.has_column_softmax(x, dim):
        return _softmax(x.transpose(dim, -1), x.ndim - 1, log).transpose(dim, -1)
    y = rows.softmax(x, dim, log)
    return record(y.detach(), [x], lambda g: [rows.softmax_backward(g, y, dim, log)], [y])


def _along(x: Tensor, dim: int, log: bool) -> Tensor:
    if x.ndim == 0:
        return _softmax(x.reshape(1), 0, log).reshape(())
    return _softmax(x, as_axis(dim, x.ndim), log)


@export("rc", "Tensor")
def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`."""
    return _along(x, dim, log=False)


@export("rc", "Tensor")
def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    """x - log(sum(exp(x))) along `dim`."""
    return _along(x, dim, log=True)


def _given_or_last(x: Tensor, dim: int | None) -> int:
    if dim is None and x.ndim > 2:
        raise ValueError(
            f"softmax of shape {x.shape} needs an axis: dim=-1 is the last, and "
            f"dim={0 if x.ndim == 3 else 1} is what PyTorch takes where none is given"
        )
    return -1 if dim is None else dim


@export("F.softmax")
def functional_softmax(x: Tensor, dim: int | None = None) -> Tensor:
    """exp(x) / sum(exp(x)) along `dim`, which only a vector or a matrix's rows can do without."""
    return _along(x, _given_or_last(x, dim), log=False)


@export("F.log_softmax")
def functional_log_softmax(x: Tensor, dim: int | None = None) -> Tensor:
    """x - log(sum(exp(x))) along `dim`, as in `F.softmax`."""
    return _along(x, _given_or_last(x, dim), log=True)


@op()
def normalize_rows(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centered: bool
) -> Tensor:
    """Layer normalisation of the last axis if `centered`, else RMS normalisation."""
    source = x.detach().contiguous()
    to_weight = wants_grad(weight)
    to_bias = wants_grad(bias)

    def backward(g: Tensor) -> list[Gradient]:
        dx, *terms = rows.normalize_rows_backward(
            g, source, weight, eps, centered, to_weight=to_weight, to_bias=to_bias
        )
        return [dx, *(None if parts is None else Summands(parts) for parts in terms)]

    y = rows.normalize_rows(source, weight, bias, eps, centered)
    return record(y, [x, weight, bias], backward, [x, weight])


def _normalize(
    x: Tensor,
    shape: int | Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centered: bool,
) -> Tensor:
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    if x.shape[-len(shape) :] != shape:
        sizes = ", ".join(map(str, shape))
        raise ValueError(f"expected an input of shape [..., {sizes}], got {x.shape}")
    for parameter in (weight, bias):
        if parameter is not None and parameter.shape != shape:
            raise ValueError(
                f"expected a weight and a bias of shape {shape}, got {parameter.shape}"
            )
    if len(shape) == 1:
        return normalize_rows(x, weight, bias, eps, centered)
    weight = None if weight is None else weight.flatten()
    bias = None if bias is None else bias.flatten()
    return normalize_rows(x.flatten(-len(shape)), weight, bias, eps, centered).reshape(x.shape)


@export("F")
def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(x - mean) / sqrt(variance + eps) · weight + bias.

    Args:
        x: [..., *normalized_shape].
        normalized_shape: The last axes, over which the mean and variance are taken.
        weight: A gain of that shape.
        bias: A shift of that shape.
        eps: Keeps the divisor from zero.
    """
    return _normalize(x, normalized_shape, weight, bias, eps, centered=True)


@export("F")
def rms_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """x / sqrt(mean(x²) + eps) · weight.

    Args:
        x: [..., *normalized_shape].
        normalized_shape: The last axes, over which the mean is taken.
        weight: A gain of that shape.
        eps: Keeps the divisor from zero; by default float32's own, as in PyTorch.
    """
    eps = FLOAT32_EPS if eps is None else eps
    return _normalize(x, normalized_shape, weight, None, eps, centered=False)
