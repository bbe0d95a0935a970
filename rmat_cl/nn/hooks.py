"""Functions that run before or after a module's `forward`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from ..fusion.tracer import StandIn, Untraceable


@dataclass(frozen=True, eq=False)
class Hook:
    function: Callable[..., Any]
    is_before: bool
    with_kwargs: bool


class RemovableHandle:
    """Removes a hook: by `remove()`, or at the end of a `with` block."""

    def __init__(self, module: Any, hook: Hook, prepend: bool) -> None:
        self._module = module
        self._hook = hook
        module._registered_hooks = (
            (hook, *module._registered_hooks) if prepend else (*module._registered_hooks, hook)
        )

    def remove(self) -> None:
        self._module._registered_hooks = tuple(
            hook for hook in self._module._registered_hooks if hook is not self._hook
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Hookable:
    """A module's hooks. Their tuple is replaced and never changed, so that caches notice."""

    _registered_hooks: tuple[Hook, ...] = ()

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call hook(module, args, output) after each `forward`. What it returns is the output.

        Args:
            hook: It returns None to change nothing.
            prepend: Run it before the earlier hooks.
            with_kwargs: It also takes the keyword arguments, after `args`.
        """
        return RemovableHandle(self, Hook(hook, False, with_kwargs), prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call hook(module, args) before each `forward`. It may return other arguments."""
        return RemovableHandle(self, Hook(hook, True, with_kwargs), prepend)

    def has_hooks(self) -> bool:
        """Whether calling this module runs more than its `forward`."""
        return bool(self._registered_hooks)


def _has_stand_in(value: Any) -> bool:
    if isinstance(value, tuple | list | dict):
        return any(map(_has_stand_in, value.values() if isinstance(value, dict) else value))
    return isinstance(value, StandIn)


def call_with_hooks(module: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """module.forward(*args, **kwargs). A hook that returns something replaces what it was given."""
    if _has_stand_in([args, kwargs]):  # a hook must see real values, once
        raise Untraceable(f"a {type(module).__name__} has hooks")
    for hook in module._registered_hooks:
        if hook.is_before and hook.with_kwargs:
            args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
        elif hook.is_before and (changed := hook.function(module, args)) is not None:
            args = changed if isinstance(changed, tuple) else (changed,)
    output = module.forward(*args, **kwargs)
    for hook in module._registered_hooks:
        if not hook.is_before:
            given = (args, kwargs) if hook.with_kwargs else (args,)
            changed = hook.function(module, *given, output)
            output = output if changed is None else changed
    return output
