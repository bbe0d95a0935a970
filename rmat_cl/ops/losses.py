"""Losses.

Each takes the predictions as `input`, and a `target`. Its `reduction` is "mean" or "sum" for one
number, or "none" for each element's loss.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..autograd import record, wants_grad
from ..launch.copies import dense
from ..launch.cross_entropy import CrossEntropy
from ..launch.elementwise import broadcast_shapes, map_new
from ..launch.reduce import sum_axis
from ..tensor import Tensor, constant, float32, int32, int64
from .elementwise import apply, where
from .registry import export, op

Reduction = Literal["mean", "sum", "none"]


def _check_reduction(reduction: Reduction) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"expected the reduction 'mean', 'sum' or 'none', got {reduction!r}")


def _reduced(errors: Tensor, reduction: Reduction) -> Tensor:
    _check_reduction(reduction)
    if reduction == "none":
        return errors
    return errors.mean() if reduction == "mean" else errors.sum()


def _loss(
    formula: str,
    input: Tensor,
    target: Tensor,
    reduction: Reduction,
    *more: Any,
    weight: Tensor | None = None,
) -> Tensor:
    shape = input.shape
    if target.shape != shape:  # broadcasting [n, 1] against [n] is a classic silent mistake
        raise ValueError(f"expected a target of the prediction's shape {shape}, got {target.shape}")
    for factor in (weight, *more):
        if isinstance(factor, Tensor) and broadcast_shapes(factor.shape, shape) != shape:
            raise ValueError(f"expected weights that broadcast to {shape}, got {factor.shape}")
    errors = apply(formula, input, target, *more)
    return _reduced(errors if weight is None else errors * weight, reduction)


@export("F")
def mse_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    """(input - target)², reduced by "mean", "sum" or "none"."""
    return _loss("squared_error", input, target, reduction)


@export("F")
def l1_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    """|input - target|, reduced by "mean", "sum" or "none"."""
    return _loss("absolute_error", input, target, reduction)


@export("F")
def huber_loss(
    input: Tensor, target: Tensor, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor:
    """e² / 2 for an error e = |input - target| up to `delta`, and delta·(e - delta / 2) beyond."""
    if not delta > 0:
        raise ValueError(f"expected a positive delta, got {delta}")
    return _loss("huber", input, target, reduction, delta)


@export("F")
def smooth_l1_loss(
    input: Tensor, target: Tensor, reduction: Reduction = "mean", beta: float = 1.0
) -> Tensor:
    """The Huber loss with delta = beta, divided by beta."""
    if not beta:
        return l1_loss(input, target, reduction)
    return huber_loss(input, target, reduction, beta) / beta


@export("F")
def quantile_loss(
    input: Tensor, target: Tensor, quantiles: float | Sequence[float], reduction: Reduction = "mean"
) -> Tensor:
    """The pinball loss, max(q·e, (q - 1)·e) for e = target - input. It is least at the q-quantile.

    Args:
        input: The predictions; for several quantiles, with a last axis that has one for each.
        target: The outcomes.
        quantiles: One q, or several, between 0 and 1.
        reduction: "mean", "sum" or "none".
    """
    levels = np.asarray(quantiles, np.float32)
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"expected quantiles between 0 and 1, got {quantiles}")
    if levels.ndim == 0:
        return _loss("pinball", input, target, reduction, float(levels))
    expected = (*target.shape, len(levels))
    if input.shape != expected:
        raise ValueError(f"expected predictions of shape {expected}, got {input.shape}")
    errors = apply("pinball", input, target.unsqueeze(-1), constant(levels, input.device))
    return _reduced(errors, reduction)


@export("F")
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: Reduction = "mean"
) -> Tensor:
    """-target·log(input) - (1 - target)·log(1 - input), with each log at least -100.

    Args:
        input: Probabilities.
        target: Labels. Either outside [0, 1] raises at the next read.
        weight: A factor on each element's loss, which broadcasts.
        reduction: "mean", "sum" or "none".
    """
    return _loss("binary_cross_entropy", input, target, reduction, weight=weight)


@export("F")
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The binary cross-entropy of sigmoid(input), exact for logits of any size.

    Args:
        input: Logits.
        target: Labels. One outside [0, 1] raises at the next read, unless the caller can mask it
            out with a `weight` or with no reduction.
        weight: A factor on each element's loss, which broadcasts.
        reduction: "mean", "sum" or "none".
        pos_weight: A factor on the positive class's term, which broadcasts.
    """
    positive = 1.0 if pos_weight is None else pos_weight
    formula = "checked_logistic" if weight is None and reduction != "none" else "logistic"
    return _loss(formula, input, target, reduction, positive, weight=weight)


@export("F")
def kl_div(
    input: Tensor, target: Tensor, *, reduction: Any = "mean", log_target: bool = False
) -> Tensor:
    """target·(log(target) - input).

    Args:
        input: Log-probabilities.
        target: Probabilities, or with `log_target` their logarithms.
        reduction: "mean", "sum", "none", or "batchmean": the sum over the size of axis 0.
        log_target: See `target`.
    """
    terms = target.exp() * (target - input) if log_target else target.xlogy(target) - target * input
    if reduction == "batchmean":
        return terms.sum() / (len(input) if input.ndim else 1)
    return _reduced(terms, reduction)


@export("F")
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> Tensor:
    """(log(var) + (input - target)² / var) / 2.

    Args:
        input: The predicted means.
        target: The outcomes.
        var: The predicted variances; one may serve the whole last axis. A negative one gives NaN.
        full: Add the constant log(2π) / 2.
        eps: The least variance that is used. The gradient passes as if it were not raised.
        reduction: "mean", "sum" or "none".
    """
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    if var.ndim != input.ndim or broadcast_shapes(var.shape, input.shape) != input.shape:
        raise ValueError(f"expected variances that fit shape {input.shape}, got {var.shape}")
    fixed = var.detach()
    var = where(fixed < 0, math.nan, fixed.clamp(min=eps)) + (var - fixed)
    terms = var.log() + mse_loss(input, target, "none") / var
    return _reduced((terms + math.log(2 * math.pi) if full else terms) / 2, reduction)


@export("F")
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    *,
    reduction: Reduction = "mean",
) -> Tensor:
    """max(0, margin - target·(input1 - input2)), for a target of 1 if input1 should lead."""
    if not input1.ndim == input2.ndim == target.ndim:
        raise ValueError(
            f"expected alike shapes, got {input1.shape}, {input2.shape}, {target.shape}"
        )
    return _reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


def _classes_last(input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """[classes] or [batch, classes, ...] as [..., classes], after checking the other two."""
    if input.ndim == 0:
        raise ValueError(
            "expected scores of shape [classes] or [batch, classes, ...], got a single number"
        )
    scores = input.movedim(1, -1) if input.ndim > 2 else input
    expected = input.shape if target.dtype is float32 else scores.shape[:-1]
    if target.shape != expected or target.dtype not in (float32, int32, int64):
        raise ValueError(
            f"scores of shape {input.shape}, with classes on axis 1, expect integer targets of "
            f"shape {scores.shape[:-1]} or probabilities of their own shape, "
            f"got {target.dtype} {target.shape}"
        )
    if weight is not None and (weight.shape != scores.shape[-1:] or wants_grad(weight)):
        raise ValueError(
            f"expected fixed class weights of shape {scores.shape[-1:]}, got {weight.shape}"
        )
    return scores


@op(name="cross_entropy")
def _class_cross_entropy(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: Reduction,
    label_smoothing: float,
) -> Tensor:
    """For logits [..., classes] and class numbers [...]."""
    weight = None if weight is None else dense(weight)
    inputs = CrossEntropy(dense(logits), dense(target), weight, ignore_index, label_smoothing)
    terms, moments = inputs.forward()
    loss, divisor = (terms if reduction == "none" else sum_axis(terms, 1)).unbind()
    if reduction == "mean":
        loss = map_new("div", "a / b", a=loss, b=divisor)

    def backward(g: Tensor) -> list[Tensor]:
        return [inputs.backward(g, moments, divisor if reduction == "mean" else None)]

    loss = loss.reshape(target.shape if reduction == "none" else ())
    return record(loss, [logits], backward, inputs)


@export("F")
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-log softmax(input)[target].

    Args:
        input: Logits [batch, classes, ...].
        target: Class numbers [batch, ...], or probabilities of the input's shape. A number out of
            range raises at the next read.
        weight: A factor for each class.
        ignore_index: Targets with this number have no loss, and do not count toward the mean.
        reduction: "mean", "sum" or "none".
        label_smoothing: The share of each target that is spread evenly over the classes.
    """
    _check_reduction(reduction)
    logits = _classes_last(input, target, weight)
    classes = logits.shape[-1]
    if not 0 <= label_smoothing <= 1 or not classes:
        raise ValueError(
            "expected some classes and label_smoothing in [0, 1], "
            f"got {input.shape}, {label_smoothing}"
        )
    if target.dtype is not float32:
        return _class_cross_entropy(
            logits, target, weight, ignore_index, reduction, label_smoothing
        )
    probabilities = target.movedim(1, -1) if target.ndim > 2 else target
    factors = probabilities * (label_smoothing - 1) - label_smoothing / classes
    if weight is not None:
        factors = factors * weight
    return _reduced((logits.log_softmax() * factors).sum(-1), reduction)


@export("F")
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """-input[target], for log-probabilities. The arguments are as in `cross_entropy`."""
    scores = _classes_last(input, target, weight)
    counted = target != ignore_index
    ids = where(counted, target, 0)
    shares = counted.float() if weight is None else counted * weight[ids]
    picked = scores.gather(-1, ids.unsqueeze(-1)).squeeze(-1)
    errors = where(counted, picked * -shares, 0.0)
    return errors.sum() / shares.sum() if reduction == "mean" else _reduced(errors, reduction)
