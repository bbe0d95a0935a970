"""Losses."""

from __future__ import annotations

from typing import Literal

from ..tensor import Tensor
from .elementwise import apply

Reduction = Literal["mean", "sum", "none"]


def _reduced(errors: Tensor, reduction: Reduction) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"expected the reduction 'mean', 'sum' or 'none', got {reduction!r}")
    return errors if reduction == "none" else errors.mean() if reduction == "mean" else errors.sum()


def _check_shapes(prediction: Tensor, target: Tensor) -> None:
    if prediction.shape != target.shape:  # broadcasting [n, 1] against [n] is a classic silent mistake
        raise ValueError(f"expected a target of the prediction's shape {prediction.shape}, got {target.shape}")


def mse_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    """The mean of (input - target)²."""
    _check_shapes(input, target)
    return _reduced(apply("squared_error", input, target), reduction)
