"""What optimisers share: groups, state on the device, and a step of two launches in all."""

from __future__ import annotations

import copy
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from ..complex_numbers.tensor import ComplexTensor, real_tensors
from ..grad_mode import enable_grad
from ..launch import foreach
from ..launch.copies import dense
from ..launch.grid import round_up
from ..nn.module import Module, clear_gradients
from ..ops.aliases import extent, overlaps_itself, positions
from ..ops.copying import full, zeros, zeros_like
from ..runtime.recording import assume, early_host_step, host_step, placement, recording_into
from ..tensor import Tensor, dense_strides, gradient_of, int32
from .stored import as_bits, from_bits, is_plain

SETTINGS_PER_GROUP = 8  # as in generic/optimizers.cl; the last is `maximize`
STATE_ALIGNMENT = 64  # elements; each parameter's state starts on a cache line
_UNSUPPORTED_OPTIONS = "amsgrad", "centered", "decoupled_weight_decay", "differentiable"

Parameters = Iterable[Tensor] | Iterable[dict[str, Any]]


class _Layout:
    """The parameters that the groups held at one time, and what the kernels read about them."""

    def __init__(self, groups: list[dict[str, Any]], earlier: _Layout | None) -> None:
        self.sizes = [len(group["params"]) for group in groups]
        self.parameters: list[Tensor] = [x for group in groups for x in group["params"]]
        _check(self.parameters)
        self.group_of = [number for number, size in enumerate(self.sizes) for _ in range(size)]
        device = self.parameters[0].device
        self.settings = zeros(len(groups), SETTINGS_PER_GROUP, device=device)
        self.token: object = None  # `placement.token`, when they were last checked
        self.uploaded: list[tuple[float, ...]] = []
        self.steps = zeros(len(self.parameters), dtype=int32, device=device)
        self.retired: dict[Tensor, int] = {}  # the step counts of parameters, should they return
        if earlier:
            counts = zip(earlier.parameters, earlier.steps.tolist(), strict=True)
            self.retired = earlier.retired | dict(counts)
            self.steps.upload([self.retired.pop(x, 0) for x in self.parameters])

    def describes(self, groups: list[dict[str, Any]]) -> bool:
        lists = [group["params"] for group in groups]
        same = map(operator.is_, itertools.chain.from_iterable(lists), self.parameters)
        return list(map(len, lists)) == self.sizes and all(same)


class Optimizer:
    """Updates parameters from their gradients.

    `param_groups` may change between steps, replayed ones too. A gradient that is not
    finite skips the step, and raises FloatingPointError at the next read.

    Args:
        params: Tensors, or dicts that hold some as "params" with settings of their own.
        defaults: The settings of a group that has none of its own.
        maximize: Climb the gradient, in the groups that do not say otherwise.
    """

    kernel_name: ClassVar[str]
    state_names: ClassVar[tuple[str, ...]]  # tensors kept for each parameter
    first_state: ClassVar[float] = 0.0

    def __init__(
        self, params: Parameters, defaults: dict[str, Any], maximize: bool = False
    ) -> None:
        if isinstance(params, Tensor | Module):
            raise TypeError(
                f"expected parameters such as model.parameters(), got one {type(params).__name__}"
            )
        if maximize:  # only then, since a state dict must have every setting of a group
            defaults = defaults | {"maximize": True}
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self._state: dict[Tensor, dict[str, Tensor]] = {}
        self._other_part: dict[Tensor, Tensor] = {}  # of a complex parameter
        self._known: _Layout | None = None
        listed: list[Any] = list(params)
        for group in listed if listed and isinstance(listed[0], dict) else [{"params": listed}]:
            self.param_groups.append(self._completed(group))
        self._upload_settings(self._layout)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Also update the "params" of this dict, with its settings or else the defaults."""
        group = self._completed(param_group)
        self._settings_of(group)
        _check([*self._layout.parameters, *group["params"]])
        self.param_groups.append(group)

    def _completed(self, group: dict[str, Any]) -> dict[str, Any]:
        """`group` with the defaults, and with each complex parameter as its two parts."""
        params = group["params"]
        listed = [params] if isinstance(params, Tensor) else list(params)
        for z in listed:
            if isinstance(z, ComplexTensor):
                self._other_part.update([z.parts, z.parts[::-1]])
        return self.defaults | group | {"params": list(real_tensors(listed))}

    def _gradient(self, x: Tensor) -> Tensor | None:
        """Where only one part of a complex parameter was used, the other's gradient is zero."""
        gradient = gradient_of(x)
        other = self._other_part.get(x) if gradient is None else None
        return gradient if other is None or gradient_of(other) is None else zeros_like(x)

    @property
    def state(self) -> Mapping[Tensor, Mapping[str, Tensor]]:
        """Each parameter's tensors, such as "exp_avg". Write to them in place."""
        return MappingProxyType({x: MappingProxyType(own) for x, own in self._state.items()})

    @property
    def _layout(self) -> _Layout:
        """The same object for as long as the groups hold the same parameters."""
        if self._known is None or not self._known.describes(self.param_groups):
            with recording_into(None):
                self._known = _Layout(self.param_groups, self._known)
                self._add_state(self._known.parameters)
        if self._known.token is not placement.token:  # a parameter may have other memory
            _check(self._known.parameters)
            self._check_state(self._known.parameters)
            self._known.token = placement.token
        return self._known

    @property
    def _reads_tensors(self) -> bool:
        """Whether a setting is a tensor, which the launches before a step may have written."""
        for group in self.param_groups:
            for name in self.defaults:
                for part in _parts(group.get(name)):
                    if isinstance(part, Tensor):
                        return True
        return False

    def _check_state(self, parameters: list[Tensor]) -> None:
        for x in parameters:
            for kept in self._state[x].values():
                if (kept.shape, kept.device) != (x.shape, x.device):
                    raise ValueError(
                        f"a parameter of shape {kept.shape} on {kept.device} now has shape "
                        f"{x.shape} on {x.device}; make a new optimiser"
                    )

    def _add_state(self, parameters: list[Tensor]) -> None:
        """State for the parameters that are new, in one block for each name."""
        new = [x for x in parameters if x not in self._state]
        sizes = [round_up(x.numel(), STATE_ALIGNMENT) for x in new]
        starts = list(itertools.accumulate(sizes, initial=0))
        device = parameters[0].device
        flat = {
            name: full(starts[-1], self.first_state, device=device) for name in self.state_names
        }
        for x, start in zip(new, starts, strict=False):
            strides = dense_strides(x.shape)
            self._state[x] = {name: flat[name].restride(x.shape, strides, start) for name in flat}

    def kernel_settings(self, group: dict[str, Any]) -> tuple[float, ...]:
        """Check a group's settings, and give them as the kernel reads them."""
        raise NotImplementedError

    def _settings_of(self, group: dict[str, Any]) -> tuple[float, ...]:
        for name in _UNSUPPORTED_OPTIONS:
            if group.get(name):
                raise ValueError(f"{type(self).__name__} has no {name}")
        own = tuple(map(float, self.kernel_settings(group)))
        padding = (0.0,) * (SETTINGS_PER_GROUP - 1 - len(own))
        return *own, *padding, float(bool(group.get("maximize")))

    def _upload_settings(self, layout: _Layout) -> None:
        settings = [self._settings_of(group) for group in self.param_groups]
        if settings != layout.uploaded:
            layout.settings.upload(settings)
            layout.uploaded = settings

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients, or unless `set_to_none` fill them with zeros."""
        clear_gradients(assume(self, "_layout").parameters, set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient.

        Args:
            closure: Computes the gradients first. Its result, usually the loss, is returned.
        """
        loss = enable_grad()(closure)() if closure else None
        layout: _Layout = assume(self, "_layout")
        run = host_step if assume(self, "_reads_tensors") else early_host_step
        run(lambda: self._upload_settings(layout))
        checks = []
        updates = []
        updated = []
        for number, parameter in enumerate(layout.parameters):
            if (gradient := self._gradient(parameter)) is not None:
                gradient = dense(gradient)
                checks.append(foreach.Job([gradient], [number]))
                tensors = [dense(parameter), *self._state[parameter].values(), gradient]
                updates.append(foreach.Job(tensors, [number, layout.group_of[number]]))
                updated.append(parameter)
        template = "generic/optimizers.cl"
        foreach.launch(template, "check_gradients", checks, written=0, steps=layout.steps)
        foreach.launch(
            template,
            self.kernel_name,
            updates,
            written=1 + len(self.state_names),
            steps=layout.steps,
            settings=layout.settings,
        )
        foreach.write_back(updated, updates)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """A flat dict for `rc.save`: step counts, parameters' state and groups' settings."""
        flat: dict[str, Any] = {"steps": self._layout.steps}
        for number, parameter in enumerate(self._layout.parameters):
            flat |= {
                f"state.{number}.{name}": value for name, value in self._state[parameter].items()
            }
        for number, group in enumerate(self.param_groups):
            for name, value in group.items():
                key = f"groups.{number}.{name}"
                if name in self.defaults or isinstance(value, float):
                    is_pair = isinstance(value, list | tuple)
                    flat[key] = as_bits([*map(float, value)] if is_pair else float(value))
                elif name != "params" and is_plain(value):
                    flat[key] = copy.deepcopy(value)
        return flat

    def load_state_dict(self, values: Mapping[str, Any]) -> None:
        """Restore what `state_dict` gave. If it does not fit, nothing changes."""
        own = self.state_dict()
        # Its groups may have more or fewer keys, but there may be no other groups.
        groups = tuple(f"groups.{number}." for number in range(len(self.param_groups)))
        needed = [name for name in own if not name.startswith(groups)]
        for prefix, group in zip(groups, self.param_groups, strict=True):
            # Files of 0.1.0 lack the settings that were tensors or lists.
            given = (name for name, x in group.items() if not isinstance(x, Tensor | list))
            needed += [prefix + name for name in given if name in self.defaults]
        for name in [*needed, *(name for name in values if not name.startswith(groups))]:
            expected = own[name].shape if name in own else "nothing"
            found = np.shape(values[name]) if name in values else "nothing"
            if expected != found:
                raise ValueError(
                    f"the state dict does not fit this optimiser: "
                    f"at {name}, expected {expected}, got {found}"
                )
        for name, value in values.items():
            if name.startswith("groups."):
                _, number, key = name.split(".", 2)
                group = self.param_groups[int(number)]
                is_bits = not is_plain(value)
                group[key] = _restored(value, group.get(key)) if is_bits else copy.deepcopy(value)
            else:
                own[name].copy_(value)


def _parts(setting: Any) -> Sequence[Any]:
    """The numbers of a setting, of which `betas` has two."""
    return setting if isinstance(setting, list | tuple) else (setting,)


def _restored(bits: Any, present: Any) -> Any:
    """A group's setting from a state dict. A tensor is filled, since others may hold it."""
    numbers = from_bits(bits)
    if isinstance(numbers, list):
        return tuple(numbers)
    return present.fill_(numbers) if isinstance(present, Tensor) else numbers


def _share_memory(tensors: list[Tensor]) -> bool:
    """Whether any of these views of one storage have an element in common."""
    tensors = sorted(tensors, key=lambda x: x.offset)
    pairs = itertools.pairwise(tensors)
    if all(a.offset + extent(a.shape, a.strides) <= b.offset for a, b in pairs):
        return False
    places = np.concatenate([positions(x.shape, x.strides, x.offset).ravel() for x in tensors])
    return len(np.unique(places)) < len(places)


def _check(parameters: list[Tensor]) -> None:
    if not parameters:
        raise ValueError("an optimiser expects at least one parameter, got none")
    by_storage = defaultdict(list)
    for x in parameters:
        if not isinstance(x, Tensor) or x.node is not None or overlaps_itself(x.shape, x.strides):
            raise ValueError("an optimiser expects leaf tensors, such as a model's parameters")
        by_storage[x.storage].append(x)
    if any(map(_share_memory, by_storage.values())):  # their updates would race
        raise ValueError(
            "a parameter is listed twice, or two share their memory; "
            "tie weights as `b.weight = a.weight`"
        )
