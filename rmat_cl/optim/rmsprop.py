"""RMSprop."""

from __future__ import annotations

from typing import Any

from .optimizer import Optimizer, Parameters


class RMSprop(Optimizer):
    """p -= lr·g / (sqrt(v) + eps), for a running mean v of g² (Tieleman and Hinton, 2012).

    Args:
        params: Tensors, or dicts that hold some as "params" with settings of their own.
        lr: The learning rate.
        alpha: How much of v is kept at each step.
        eps: Keeps the divisor from zero.
        weight_decay: This multiple of each parameter is added to its gradient.
        momentum: How much of the last step is added to the next.
        maximize: Climb the gradient instead.
    """

    kernel_name = "rmsprop"
    state_names = ("square_avg", "momentum_buffer")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, {"lr": lr} | settings, maximize)

    def kernel_settings(self, group: dict[str, Any]) -> tuple[float, ...]:
        settings = {
            name: group[name] for name in ("lr", "alpha", "eps", "weight_decay", "momentum")
        }
        if not all(value >= 0 for value in settings.values()):
            raise ValueError(f"expected settings of at least 0, got {settings}")
        rate, alpha, *rest = settings.values()
        return rate, 1 - alpha, *rest
