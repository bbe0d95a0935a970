"""Learning-rate schedules.

Each takes the optimiser whose rates it sets. Call `step()` after the optimiser's, inside or
outside a replayed function.
"""

from __future__ import annotations

import bisect
import copy
import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, SupportsFloat

import numpy as np

from ..runtime.recording import host_step, prevent_replay
from ..tensor import Tensor
from .optimizer import Optimizer
from .stored import as_bits, from_bits, is_plain


class LRScheduler:
    """A schedule gives each group's rate for step number `last_epoch` in `get_lr`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.base_lrs: list[float] = [
            group.setdefault("initial_lr", float(group["lr"])) for group in optimizer.param_groups
        ]
        self._go_to(0)

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def get_last_lr(self) -> list[float]:
        """Each group's present rate."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def step(self) -> None:
        host_step(lambda: self._go_to(self.last_epoch + 1))

    def _go_to(self, step: int) -> None:
        self.last_epoch: int = step
        self._set_rates(self.get_lr())

    def _set_rates(self, rates: Sequence[float]) -> None:
        groups = self.optimizer.param_groups
        if len(rates) != len(groups):
            raise ValueError(
                f"the schedule has rates for {len(rates)} parameter groups, and the optimiser has "
                f"{len(groups)}; add all groups before making the schedule"
            )
        for group, rate in zip(groups, rates, strict=True):
            present = group["lr"]
            group["lr"] = present.fill_(rate) if isinstance(present, Tensor) else rate

    def state_dict(self) -> dict[str, Any]:
        """A dict for `rc.save`: the step, the rates, and the attributes of numbers and text."""
        attributes = {
            path: {name: copy.deepcopy(x) for name, x in vars(part).items() if is_plain(x)}
            for path, part in _stateful_parts(self)
        }
        rates = {"lrs": as_bits(self.get_last_lr()), "base_lrs": as_bits(self.base_lrs)}
        return {"last_epoch": np.array(self.last_epoch, np.int64), "attributes": attributes} | rates

    def load_state_dict(self, values: Mapping[str, Any]) -> None:
        expected, found = (
            {name: getattr(x, "shape", None) for name, x in state.items() if name != "attributes"}
            for state in (self.state_dict(), values)
        )
        if expected != found:
            raise ValueError(
                f"the state dict does not fit this schedule: expected {expected}, got {found}"
            )
        for path, part in [*_stateful_parts(self)]:
            vars(part).update(copy.deepcopy(values.get("attributes", {}).get(path, {})))
        self.last_epoch = int(values["last_epoch"])
        self.base_lrs = from_bits(values["base_lrs"])
        self._set_rates(from_bits(values["lrs"]))


def _stateful_parts(
    owner: object, path: str = "self", outer: tuple[int, ...] = ()
) -> Iterator[tuple[str, object]]:
    """`owner`, and the schedules and LambdaLR's callable objects in it, each with its path."""
    yield path, owner
    outer += (id(owner),)
    for name, value in vars(owner).items():
        for number, x in enumerate(value if isinstance(value, list | tuple) else [value]):
            is_factor = name == "lr_lambdas" and hasattr(x, "__dict__") and not inspect.isroutine(x)
            if (is_factor or isinstance(x, LRScheduler)) and id(x) not in outer:
                yield from _stateful_parts(x, f"{path}.{name}.{number}", outer)


def _check_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise ValueError(f"expected a positive {name}, got {value}")


def _per_group(value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    listed = list(value) if isinstance(value, list | tuple) else [value] * count
    if len(listed) != count:
        raise ValueError(
            f"expected one value, or one for each of the {count} parameter groups, "
            f"got {len(listed)}"
        )
    return listed


class LambdaLR(LRScheduler):
    """The initial rate times lr_lambda(step)."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
    ) -> None:
        self.lr_lambdas = _per_group(lr_lambda, optimizer)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return [
            base * factor(self.last_epoch)
            for base, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]


class _Relative(LRScheduler):
    """Multiplies the present rate at each step, so that schedules on one optimiser combine."""

    def _change(self, step: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._change(self.last_epoch) for rate in self.get_last_lr()]


class StepLR(_Relative):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        _check_positive(step_size=step_size)
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer)

    def _change(self, step: int) -> float:
        return self.gamma if step and step % self.step_size == 0 else 1


class MultiStepLR(_Relative):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self.milestones = tuple(milestones)
        self.gamma = gamma
        super().__init__(optimizer)

    def _change(self, step: int) -> float:
        return self.gamma ** self.milestones.count(step)


class ExponentialLR(StepLR):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class LinearLR(_Relative):
    """Moves a factor on the rate from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        _check_positive(start_factor=start_factor, total_iters=total_iters)
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer)

    def _factor(self, step: int) -> float:
        rise = (self.end_factor - self.start_factor) * (step / self.total_iters)
        return 1 if step < 0 else self.start_factor + rise

    def _change(self, step: int) -> float:
        return self._factor(step) / self._factor(step - 1) if step <= self.total_iters else 1


class ConstantLR(_Relative):
    """Multiplies the rate by `factor` for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5) -> None:
        _check_positive(factor=factor, total_iters=total_iters)
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer)

    def _change(self, step: int) -> float:
        return {0: self.factor, self.total_iters: 1 / self.factor}.get(step, 1)


def _cosine(progress: float) -> float:
    """Falls from one to zero as `progress` goes from zero to one."""
    return (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine from the initial rate down to `eta_min` at step `T_max`."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        _check_positive(T_max=T_max)
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        before = _cosine(max(self.last_epoch - 1, 0) / self.T_max)
        now = _cosine(self.last_epoch / self.T_max)
        rates = self.get_last_lr()
        if not before:  # it rises again
            pairs = zip(rates, self.base_lrs, strict=True)
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [self.eta_min + (rate - self.eta_min) * (now / before) for rate in rates]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows half a cosine down to `eta_min` in `T_0` steps, and again, `T_mult` times slower."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0
    ) -> None:
        _check_positive(T_0=T_0, T_mult=T_mult // 1)
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        length = self.T_0
        step = self.last_epoch % length if self.T_mult == 1 else self.last_epoch
        while step >= length:
            step -= length
            length *= self.T_mult
        share = _cosine(step / length)
        return [self.eta_min + (base - self.eta_min) * share for base in self.base_lrs]


class OneCycleLR(LRScheduler):
    """The rate rises to a peak and then falls far lower. Momentum (or beta1) does the reverse.

    Args:
        optimizer: Whose rates it sets.
        max_lr: The peak, or one for each group.
        total_steps: The cycle's length; by default epochs · steps_per_epoch.
        epochs: See `total_steps`.
        steps_per_epoch: See `total_steps`.
        pct_start: The share of the cycle that rises.
        anneal_strategy: The shape of both slopes, "cos" or "linear".
        cycle_momentum: Whether momentum moves too.
        base_momentum: Momentum at the peak.
        max_momentum: Momentum at both ends.
        div_factor: The peak over the first rate.
        final_div_factor: The first rate over the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int = 0,
        steps_per_epoch: int = 0,
        pct_start: float = 0.3,
        anneal_strategy: Literal["cos", "linear"] = "cos",
        cycle_momentum: bool = True,
        base_momentum: float = 0.85,
        max_momentum: float = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
    ) -> None:
        self.total_steps = epochs * steps_per_epoch if total_steps is None else total_steps
        _check_positive(
            total_steps=self.total_steps, div_factor=div_factor, final_div_factor=final_div_factor
        )
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"expected pct_start in [0, 1] and 'cos' or 'linear', "
                f"got {pct_start}, {anneal_strategy!r}"
            )
        self._turn = pct_start * self.total_steps - 1
        self._is_cosine = anneal_strategy == "cos"
        self._factors = 1.0, div_factor, 1 / final_div_factor
        self._momenta = (max_momentum, base_momentum, max_momentum) if cycle_momentum else None
        for group, peak in zip(optimizer.param_groups, _per_group(max_lr, optimizer), strict=True):
            group["initial_lr"] = peak / div_factor
        super().__init__(optimizer)

    def _between(self, first: float, middle: float, last: float) -> float:
        step = min(self.last_epoch, self.total_steps - 1)
        if step < self._turn:
            start = first
            end = middle
            progress = step / self._turn
        else:
            start = middle
            end = last
            progress = (step - self._turn) / (self.total_steps - 1 - self._turn or 1)
        return end + (start - end) * (_cosine(progress) if self._is_cosine else 1 - progress)

    def get_lr(self) -> list[float]:
        return [base * self._between(*self._factors) for base in self.base_lrs]

    def _set_rates(self, rates: Sequence[float]) -> None:
        super()._set_rates(rates)
        if self._momenta:
            momentum = self._between(*self._momenta)
            for group in self.optimizer.param_groups:
                if "betas" in group:
                    group["betas"] = momentum, group["betas"][1]
                else:
                    group["momentum"] = momentum


class SequentialLR(LRScheduler):
    """Hands over to the next schedule at each milestone. Each starts from the initial rate."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        foreign = any(one.optimizer is not optimizer for one in schedulers)
        if foreign or len(milestones) != len(schedulers) - 1:
            raise ValueError(
                "expected schedules of this optimiser, and one milestone fewer than schedules"
            )
        if any(isinstance(one, ReduceLROnPlateau) for one in schedulers):
            raise TypeError("a ReduceLROnPlateau needs a measure at each step, so step it yourself")
        if list(milestones) != sorted(milestones):
            raise ValueError(f"expected milestones in ascending order, got {milestones}")
        self.schedulers = schedulers
        self._starts = [0, *milestones]
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        number = bisect.bisect_right(self._starts, self.last_epoch) - 1
        own_step = self.last_epoch - self._starts[number]
        if own_step == 0:
            self._set_rates(self.base_lrs)
        self.schedulers[number]._go_to(own_step)
        return self.get_last_lr()


class ReduceLROnPlateau(LRScheduler):
    """Lowers the rate when a measure stops improving. Call `step(measure)` after each validation.

    Args:
        optimizer: Whose rates it sets.
        mode: Whether "min" or "max" is better.
        factor: What the rate is multiplied by.
        patience: How many steps without improvement pass before that.
        threshold: The least change that counts as an improvement.
        threshold_mode: It is "rel", a share of the best measure, or "abs".
        cooldown: Steps that do not count, after the rate was lowered.
        min_lr: The lowest rate, or one for each group.
        eps: A change of the rate up to this is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if (
            mode not in ("min", "max")
            or threshold_mode not in ("rel", "abs")
            or not 0 <= factor < 1
        ):
            raise ValueError(
                "expected 'min' or 'max', 'rel' or 'abs', and a factor in [0, 1), "
                f"got {mode!r}, {threshold_mode!r} and {factor}"
            )
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lr = min_lr
        self.eps = eps
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = 0
        self.cooldown_counter = 0
        _per_group(min_lr, optimizer)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        return self.get_last_lr()

    def _improves(self, measure: float) -> bool:
        change = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + change) if self.threshold_mode == "rel" else self.best + change
        return measure < bar if self.mode == "min" else measure > bar

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        prevent_replay("it steps a ReduceLROnPlateau")
        measure = float(metrics)
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(measure):
            self.best = measure
            self.num_bad_epochs = 0
        if self.cooldown_counter:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter = self.cooldown
            self.num_bad_epochs = 0
            floors = _per_group(self.min_lr, self.optimizer)
            rates = self.get_last_lr()
            for number, (rate, floor) in enumerate(zip(rates, floors, strict=True)):
                lowered = max(rate * self.factor, floor)
                if rate - lowered > self.eps:
                    rates[number] = lowered
            self._set_rates(rates)


_LRScheduler = LRScheduler  # its older name in PyTorch
