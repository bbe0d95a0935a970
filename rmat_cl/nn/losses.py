"""Losses as layers. ops/losses.py gives their formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..ops import losses, statistics
from ..ops.losses import Reduction
from ..tensor import Tensor
from .activations import Configured
from .module import Module


class _Loss(Module):
    """PyTorch's base class, for losses of one's own."""

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction


class _Comparison(Configured, _Loss):
    """Calls a function on predictions and targets."""

    def forward(self, input: Tensor, target: Tensor) -> Any:  # type: ignore[override]
        return self._call(input, target)


class MSELoss(_Comparison):
    """The squared error. See `F.mse_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(losses.mse_loss, reduction=reduction)


class L1Loss(_Comparison):
    """The absolute error. See `F.l1_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean") -> None:
        super().__init__(losses.l1_loss, reduction=reduction)


class HuberLoss(_Comparison):
    """Squared up to `delta`, then linear. See `F.huber_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean", delta: float = 1.0) -> None:
        super().__init__(losses.huber_loss, reduction=reduction, delta=delta)


class SmoothL1Loss(_Comparison):
    """The Huber loss over `beta`. See `F.smooth_l1_loss` for the arguments."""

    def __init__(self, reduction: Reduction = "mean", beta: float = 1.0) -> None:
        super().__init__(losses.smooth_l1_loss, reduction=reduction, beta=beta)


class QuantileLoss(_Comparison):
    """The pinball loss at `quantiles`. See `F.quantile_loss` for the arguments."""

    def __init__(self, quantiles: float | Sequence[float], reduction: Reduction = "mean") -> None:
        super().__init__(losses.quantile_loss, quantiles=quantiles, reduction=reduction)


class BCELoss(_Comparison):
    """For probabilities. See `F.binary_cross_entropy` for the arguments."""

    def __init__(self, weight: Tensor | None = None, reduction: Reduction = "mean") -> None:
        super().__init__(losses.binary_cross_entropy, weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Comparison):
    """For logits. See `F.binary_cross_entropy_with_logits` for the arguments."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        pos_weight: Tensor | None = None,
    ) -> None:
        function = losses.binary_cross_entropy_with_logits
        super().__init__(function, weight=weight, reduction=reduction, pos_weight=pos_weight)


class CrossEntropyLoss(_Comparison):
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


class NLLLoss(_Comparison):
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


class KLDivLoss(_Comparison):
    """The divergence of log-probabilities from a target. See `F.kl_div` for the arguments."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(losses.kl_div, reduction=reduction, log_target=log_target)


class GaussianNLLLoss(Configured, _Loss):
    """For a mean and a variance. See `F.gaussian_nll_loss` for the arguments."""

    def __init__(
        self, *, full: bool = False, eps: float = 1e-6, reduction: Reduction = "mean"
    ) -> None:
        super().__init__(losses.gaussian_nll_loss, full=full, eps=eps, reduction=reduction)

    def forward(self, input: Tensor, target: Tensor, var: Tensor) -> Any:  # type: ignore[override]
        return self._call(input, target, var)


class MarginRankingLoss(Configured, _Loss):
    """For the order of pairs. See `F.margin_ranking_loss` for the arguments."""

    def __init__(self, margin: float = 0.0, *, reduction: Reduction = "mean") -> None:
        super().__init__(losses.margin_ranking_loss, margin=margin, reduction=reduction)

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Any:  # type: ignore[override]
        return self._call(input1, input2, target)


class CosineSimilarity(Configured):
    """The cosine of the angle between vectors along `dim`. Norms count as at least `eps`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__(statistics.cosine_similarity, dim=dim, eps=eps)

    def forward(self, x1: Tensor, x2: Tensor) -> Any:  # type: ignore[override]
        return self._call(x1, x2)
