"""Adam and AdamW."""

from __future__ import annotations

from typing import Any

from .optimizer import Optimizer, Parameters


class Adam(Optimizer):
    """Adam, as in PyTorch: `weight_decay` adds to the gradient."""

    kernel_name = "adam"
    state_names = ("exp_avg", "exp_avg_sq")
    decoupled = False

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        )

    def kernel_settings(self, group: dict[str, Any]) -> tuple[float, ...]:
        rate, (beta1, beta2), eps, decay = (
            group["lr"],
            group["betas"],
            group["eps"],
            group["weight_decay"],
        )
        if not (rate >= 0 and eps >= 0 and decay >= 0 and 0 <= beta1 < 1 and 0 <= beta2 < 1):
            raise ValueError(
                f"expected lr, eps and weight_decay of at least 0 and betas in [0, 1), got {rate}, {eps}, {decay} "
                f"and {group['betas']}"
            )
        penalty, shrink = (0.0, rate * decay) if self.decoupled else (decay, 0.0)
        return rate, 1 - beta1, 1 - beta2, eps, penalty, shrink


class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the parameters directly."""

    decoupled = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)
