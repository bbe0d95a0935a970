"""Checking an op's backward pass against its forward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .autograd import no_grad, wants_grad
from .tensor import Tensor, tensor

MAX_CHECKED = 64  # elements of each input


def gradcheck(
    func: Callable[..., Tensor],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-2,
    atol: float = 1e-3,
    rtol: float = 1e-2,
) -> bool:
    """Compare gradients with central differences. A mismatch raises AssertionError.

    The defaults suit float32: small inputs near one in size, and further than `eps` from any
    corner such as ReLU's.

    Args:
        func: Computes one tensor from the inputs.
        inputs: Its arguments. Those that require a gradient are checked.
        eps: The step of the differences.
        atol: The absolute tolerance.
        rtol: The tolerance relative to the differences' value.
    """
    given = [inputs] if isinstance(inputs, Tensor) else inputs
    arguments = [x.detach().clone().requires_grad_() if wants_grad(x) else x for x in given]
    checked = {number: x for number, x in enumerate(arguments) if wants_grad(x)}
    if not checked:
        raise ValueError("gradcheck expects at least one input with requires_grad=True")
    random = np.random.default_rng(0)
    output = func(*arguments)
    weights = random.standard_normal(output.shape)
    output.backward(tensor(weights, device=output.device))

    def nudged(x: Tensor, values: Any, at: tuple[int, ...], step: float) -> float:
        moved = values.copy()
        moved[at] += step
        x.upload(moved)
        with no_grad():
            return float((weights * func(*arguments).numpy()).sum())

    for number, x in checked.items():
        values = x.numpy()
        found = np.zeros(x.shape) if x.grad is None else x.grad.numpy()
        for flat in np.sort(random.permutation(x.numel())[:MAX_CHECKED]):
            at = tuple(map(int, np.unravel_index(flat, x.shape)))
            expected = (nudged(x, values, at, eps) - nudged(x, values, at, -eps)) / (2 * eps)
            if not abs(found[at] - expected) <= atol + rtol * abs(expected):
                raise AssertionError(
                    f"input {number} at {list(at)}: backward gives {found[at]:.5g}, "
                    f"differences give {expected:.5g}"
                )
        x.upload(values)
    return True
