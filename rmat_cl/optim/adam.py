"""Adam and AdamW."""

from __future__ import annotations

from typing import Any

from .optimizer import Optimizer, Parameters


class Adam(Optimizer):
    """p -= lr·m / (sqrt(v) + eps), for running means m of g and v of g² (Kingma and Ba, 2015).

    Args:
        params: Tensors, or dicts that hold some as "params" with settings of their own.
        lr: The learning rate.
        betas: How much of m and of v is kept at each step.
        eps: Keeps the divisor from zero.
        weight_decay: This multiple of each parameter is added to its gradient.
        maximize: Climb the gradient instead.
    """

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
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": tuple(betas), "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults, maximize)

    def kernel_settings(self, group: dict[str, Any]) -> tuple[float, ...]:
        rate = group["lr"]
        beta1, beta2 = group["betas"]
        eps = group["eps"]
        decay = group["weight_decay"]
        if not (rate >= 0 and eps >= 0 and decay >= 0 and 0 <= beta1 < 1 and 0 <= beta2 < 1):
            raise ValueError(
                f"expected lr, eps and weight_decay of at least 0 and betas in [0, 1), "
                f"got {rate}, {eps}, {decay} and {group['betas']}"
            )
        penalty, shrink = (0.0, rate * decay) if self.decoupled else (decay, 0.0)
        return rate, 1 - beta1, 1 - beta2, eps, penalty, shrink


class AdamW(Adam):
    """Adam whose parameters shrink by lr·weight_decay a step (Loshchilov and Hutter, 2019).

    The arguments are `Adam`'s.
    """

    decoupled = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, maximize=maximize)
