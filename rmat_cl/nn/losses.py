"""Losses as layers. ops/losses.py gives their formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..ops import losses
from ..ops.losses import Reduction
from ..tensor import Tensor
from .module import Module


class _Loss(Module):
    """Calls a loss function with its settings. They are attributes, and tensors are buffers."""

    def __init__(self, function: Callable[..., Tensor], **settings: Any) -> None:
        self._function = function
        self._settings = tuple(settings)
        for name, value in settings.items():
            if isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        settings = {name: getattr(self, name) for name in self._settings}
        return self._function(input, target, **settings)


class MSELoss(_Loss):
    """The squared error. See `F.mse_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(losses.mse_loss, reduction=reduction)


class L1Loss(_Loss):
    """The absolute error. See `F.l1_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(losses.l1_loss, reduction=reduction)


class HuberLoss(_Loss):
    """Squared up to `delta`, then linear. See `F.huber_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean", delta: float = 1.0) -> None:
        super().__init__(losses.huber_loss, reduction=reduction, delta=delta)


class SmoothL1Loss(_Loss):
    """The Huber loss over `beta`. See `F.smooth_l1_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean", beta: float = 1.0) -> None:
        super().__init__(losses.smooth_l1_loss, reduction=reduction, beta=beta)


class QuantileLoss(_Loss):
    """The pinball loss at `quantiles`. See `F.quantile_loss` for the arguments."""

    def __init__(self, quantiles: float | Sequence[float], reduction: Reduction = "mean") -> None:
        super().__init__(losses.quantile_loss, quantiles=quantiles, reduction=reduction)


class BCELoss(_Loss):
    """For probabilities. See `F.binary_cross_entropy` for the arguments."""

    def __init__(self, weight: Tensor | None = None, reduction: Reduction = "mean") -> None:
        super().__init__(losses.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss):
    """For logits. See `F.binary_cross_entropy_with_logits` for the arguments."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        function = losses.binary_cross_entropy_with_logits
        super().__init__(function, weight=weight, reduction=reduction, pos_weight=pos_weight)


class CrossEntropyLoss(_Loss):
    """For logits over classes. See `F.cross_entropy` for the arguments."""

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
    """For log-probabilities over classes. See `F.nll_loss` for the arguments."""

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
