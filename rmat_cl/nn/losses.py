"""Losses as layers."""

from __future__ import annotations

from ..ops import losses
from ..ops.losses import Reduction
from ..tensor import Tensor
from .module import Module


class MSELoss(Module):
    def __init__(self, reduction: Reduction = "mean") -> None:
        self.reduction = reduction

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.mse_loss(input, target, self.reduction)
