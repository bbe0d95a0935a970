"""A table of a model's layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..autograd import no_grad
from ..tensor import Tensor
from .module import Module


def _output_shapes(model: Module, inputs: tuple[Any, ...]) -> dict[Module, str]:
    """The shape of what each module returns first, from a run in eval mode that changes nothing."""
    shapes: dict[Module, str] = {}

    def watched(module: Module, forward: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            result = forward(*args, **kwargs)
            first = result[0] if isinstance(result, tuple | list) and result else result
            shapes[module] = str(list(first.shape)) if hasattr(first, "shape") else ""
            return result

        return run

    before = {module: (module.training, vars(module).get("forward")) for module in model.modules()}
    try:
        for module in before:
            vars(module).update(training=False, forward=watched(module, module.forward))
        with no_grad():
            model(*inputs)
    finally:
        for module, (training, own_forward) in before.items():
            vars(module).update(training=training, forward=own_forward)
            if own_forward is None:
                del vars(module)["forward"]
    return shapes


def _count(parameters: Iterable[Tensor]) -> str:
    return f"{sum(x.numel() for x in parameters):,}"


def summary(model: Module, *inputs: Any, depth: int = 2) -> str:
    """A table to print, of a model's modules and their parameter counts.

    Args:
        model: Any module.
        inputs: If given, the model runs on them, and the table shows each module's output shape.
        depth: How many levels of modules to list.
    """
    shapes = _output_shapes(model, inputs) if inputs else {}
    rows = [("Layer", "Type", "Output" if inputs else "", "Parameters")]
    for name, module in model.named_modules():
        if name and name.count(".") < depth:
            indented = "  " * name.count(".") + name
            kind = type(module).__name__
            rows.append((indented, kind, shapes.get(module, ""), _count(module.parameters())))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows]
    total = _count(model.parameters())
    trainable = _count(x for x in model.parameters() if x.requires_grad)
    return "\n".join([*lines, f"{type(model).__name__}: {total} parameters, {trainable} trainable"])
