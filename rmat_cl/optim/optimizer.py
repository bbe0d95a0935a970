"""What optimisers share: groups, state on the device, and a step of two launches in all."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from ..launch import foreach
from ..launch.grid import round_up
from ..nn.module import Module, clear_gradients
from ..ops.copying import zeros
from ..runtime.recording import host_step
from ..tensor import Tensor, int32

SETTINGS_PER_GROUP = 8  # as in generic/optimizers.cl
STATE_ALIGNMENT = 64  # elements; each parameter's state starts on a cache line
_NUMERIC = int, float, np.number, tuple
Parameters = Iterable[Tensor] | Iterable[dict[str, Any]]


class Optimizer:
    """Updates parameters from their gradients.

    Settings in `param_groups` may change between steps, replayed ones too. A gradient that is not
    finite skips the step, and raises FloatingPointError at the next read.

    Args:
        params: Tensors, or dicts that hold some as "params" with settings of their own.
        defaults: The settings of a group that has none of its own.
    """

    kernel_name: ClassVar[str]
    state_names: ClassVar[tuple[str, ...]]  # tensors kept for each parameter

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor | Module):
            raise TypeError(
                f"expected parameters such as model.parameters(), got one {type(params).__name__}"
            )
        listed: list[Any] = list(params)
        groups = listed if listed and isinstance(listed[0], dict) else [{"params": listed}]
        self.param_groups: list[dict[str, Any]] = [
            defaults | group | {"params": _as_list(group["params"])} for group in groups
        ]
        self._parameters: list[Tensor] = [x for group in self.param_groups for x in group["params"]]
        _check(self._parameters)
        self._group_of = [
            number for number, group in enumerate(self.param_groups) for _ in group["params"]
        ]
        device = self._parameters[0].device
        self._steps = zeros(len(self._parameters), dtype=int32, device=device)
        self._settings = zeros(len(groups), SETTINGS_PER_GROUP, device=device)
        self._uploaded: list[tuple[float, ...]] = []
        self._upload_settings()
        sizes = [round_up(x.numel(), STATE_ALIGNMENT) for x in self._parameters]
        starts = list(itertools.accumulate(sizes, initial=0))
        flat = {name: zeros(starts[-1], device=device) for name in self.state_names}
        self.state = {
            x: {name: flat[name].restride(x.shape, x.strides, start) for name in flat}
            for x, start in zip(self._parameters, starts, strict=False)
        }

    def kernel_settings(self, group: dict[str, Any]) -> tuple[float, ...]:
        """Check a group's settings, and give them as the kernel reads them."""
        raise NotImplementedError

    def _upload_settings(self) -> None:
        settings = [self.kernel_settings(group) for group in self.param_groups]
        if settings != self._uploaded:
            self._settings.upload(
                [row + (0.0,) * (SETTINGS_PER_GROUP - len(row)) for row in settings]
            )
            self._uploaded = settings

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or unless `set_to_none` fill them with zeros."""
        clear_gradients(self._parameters, set_to_none)

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        host_step(self._upload_settings)
        checks = []
        updates = []
        for number, parameter in enumerate(self._parameters):
            if (gradient := parameter.grad) is not None:
                gradient = gradient.contiguous()
                checks.append(foreach.Job([gradient], [number]))
                tensors = [parameter, *self.state[parameter].values(), gradient]
                updates.append(foreach.Job(tensors, [number, self._group_of[number]]))
        written = 1 + len(self.state_names)
        foreach.launch(
            "generic/optimizers.cl", "check_gradients", checks, written=0, steps=self._steps
        )
        foreach.launch(
            "generic/optimizers.cl",
            self.kernel_name,
            updates,
            written=written,
            steps=self._steps,
            settings=self._settings,
        )

    def state_dict(self) -> dict[str, Any]:
        """A flat dict for `rc.save`: step counts, parameters' state and groups' settings."""
        flat: dict[str, Any] = {"steps": self._steps}
        for number, parameter in enumerate(self._parameters):
            flat |= {
                f"state.{number}.{name}": value for name, value in self.state[parameter].items()
            }
        for number, group in enumerate(self.param_groups):
            numeric = {name: value for name, value in group.items() if isinstance(value, _NUMERIC)}
            flat |= {f"groups.{number}.{name}": as_bits(value) for name, value in numeric.items()}
        return flat

    def load_state_dict(self, values: Mapping[str, Any]) -> None:
        """Restore what `state_dict` gave. If it does not fit, nothing changes."""
        own = self.state_dict()
        for name in [*own, *(name for name in values if not name.startswith("groups."))]:
            expected = own[name].shape if name in own else "nothing"
            found = values[name].shape if name in values else "nothing"
            if expected != found:
                raise ValueError(
                    f"the state dict does not fit this optimiser: "
                    f"at {name}, expected {expected}, got {found}"
                )
        for name, value in values.items():
            if name.startswith("groups."):
                _, number, setting = name.split(".", 2)
                restored = from_bits(value)
                self.param_groups[int(number)][setting] = (
                    tuple(restored) if isinstance(restored, list) else restored
                )
            else:
                own[name].copy_(value)


def as_bits(numbers: Any) -> Any:
    """Python floats as int64 bits, for a state dict: rc.load would round a float64."""
    return np.array(numbers, np.float64).view(np.int64)


def from_bits(bits: Any) -> Any:
    return np.asarray(bits).view(np.float64).tolist()


def _as_list(params: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [params] if isinstance(params, Tensor) else list(params)


def _check(parameters: list[Tensor]) -> None:
    if not parameters:
        raise ValueError("an optimiser expects at least one parameter, got none")
    if not all(isinstance(x, Tensor) and x.node is None and x.is_contiguous() for x in parameters):
        raise ValueError("an optimiser expects dense leaf tensors, such as a model's parameters")
    places = [(x.storage, x.offset) for x in parameters if x.numel()]
    if len(set(places)) < len(places):  # their updates would race
        raise ValueError(
            "a parameter is listed twice, or two share their memory; "
            "tie weights as `b.weight = a.weight`"
        )


def soft_update(
    targets: Module | Iterable[Tensor], sources: Module | Iterable[Tensor], tau: float
) -> None:
    """Move a target network toward its source, in one launch: w ← τ·source + (1 − τ)·w.

    Args:
        targets: The module or the tensors to change.
        sources: A module or tensors of the same shapes.
        tau: The share of the way to move.
    """
    moved = list(targets.parameters() if isinstance(targets, Module) else targets)
    followed = list(sources.parameters() if isinstance(sources, Module) else sources)
    if len(moved) != len(followed):
        raise ValueError(
            f"expected as many targets as sources, got {len(moved)} and {len(followed)}"
        )
    foreach.update("soft_update", "s * b + (1 - s) * a", moved, followed, tau)
