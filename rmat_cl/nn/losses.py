"""Losses as layers. ops/losses.py gives their formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..ops import losses
from ..ops.losses import Reduction
from ..tensor import Tensor
from .module import Module


class _Loss(Module):
    """Calls a loss function with its settings, which are attributes. Tensors among them are buffers."""

    def __init__(self, function: Callable[..., Tensor], **settings: Any) -> None:
        self._function, self._settings = function, tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return self._function(
            input, target, **{name: getattr(self, name) for name in self._settings}
        )


class MSELoss(_Loss):
    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(losses.mse_loss, reduction=reduction)


class L1Loss(_Loss):
    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(losses.l1_loss, reduction=reduction)


class HuberLoss(_Loss):
    def __init__(self, reduction: Reduction = "mean", delta: float = 1.0) -> None:
        super().__init__(losses.huber_loss, reduction=reduction, delta=delta)


class SmoothL1Loss(_Loss):
    def __init__(self, reduction: Reduction = "mean", beta: float = 1.0) -> None:
        super().__init__(losses.smooth_l1_loss, reduction=reduction, beta=beta)


class QuantileLoss(_Loss):
    def __init__(self, quantiles: float | Sequence[float], reduction: Reduction = "mean") -> None:
        super().__init__(losses.quantile_loss, quantiles=quantiles, reduction=reduction)


class BCELoss(_Loss):
    def __init__(self, weight: Tensor | None = None, reduction: Reduction = "mean") -> None:
        super().__init__(losses.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        function = losses.binary_cross_entropy_with_logits
        super().__init__(function, weight=weight, reduction=reduction, pos_weight=pos_weight)


class CrossEntropyLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        settings = {
            "ignore_index": ignore_index,
            "reduction": reduction,
            "label_smoothing": label_smoothing,
        }
        super().__init__(losses.cross_entropy, weight=weight, **settings)


class NLLLoss(_Loss):
    def __init__(
        self,
        weight: Tensor | None = None,
        *,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(
            losses.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction
        )
