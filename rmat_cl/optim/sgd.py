"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from .optimizer import Optimizer, Parameters


class SGD(Optimizer):
    """p -= lr·v, where v = momentum·v + (1 - dampening)·g.

    Args:
        params: Tensors, or dicts that hold some as "params" with settings of their own.
        lr: The learning rate.
        momentum: How much of v is kept at each step.
        dampening: The share of each new gradient that is left out of v.
        weight_decay: This multiple of each parameter is added to its gradient.
        nesterov: Step along g + momentum·v instead of v.
        maximize: Climb the gradient instead.
    """

    kernel_name = "sgd"
    state_names = ("momentum_buffer",)
    first_state = -0.0  # tells the kernel that no gradient has entered it

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
        }
        super().__init__(params, {"lr": lr} | settings, maximize)

    def kernel_settings(self, group: dict[str, Any]) -> tuple[float, ...]:
        rate = group["lr"]
        momentum = group["momentum"]
        decay = group["weight_decay"]
        if not (rate >= 0 and momentum >= 0 and decay >= 0):
            raise ValueError(
                f"expected lr, momentum and weight_decay of at least 0, "
                f"got {rate}, {momentum}, {decay}"
            )
        if group["nesterov"] and (not momentum or group["dampening"]):
            raise ValueError("nesterov expects some momentum and no dampening")
        return rate, momentum, group["dampening"], decay, float(group["nesterov"])
