"""A table of a model's layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..autograd import no_grad
from .module import Module


def _output_shapes(model: Module, inputs: tuple[Any, ...]) -> dict[Module, str]:
    """Run the model once in eval mode, which changes nothing in it, and note what each module returns first."""
    shapes: dict[Module, str] = {}

    def watched(module: Module, forward: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            result = forward(*args, **kwargs)
            first = result[0] if isinstance(result, tuple | list) and result else result
            for one in (module, *(fused for fused in args if isinstance(fused, Module))):
                shapes[one] = str(list(first.shape)) if hasattr(first, "shape") else ""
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


def summary(model: Module, *inputs: Any, depth: int = 2) -> str:
    """A table to print: the modules down to `depth`, their parameter counts and, given inputs, their output shapes."""
    shapes = _output_shapes(model, inputs) if inputs else {}
    rows = [("Layer", "Type", "Output" if inputs else "", "Parameters")]
    for name, module in model.named_modules():
        if name and name.count(".") < depth:
            count = sum(x.numel() for x in module.parameters())
            rows.append(
                (
                    "  " * name.count(".") + name,
                    type(module).__name__,
                    shapes.get(module, ""),
                    f"{count:,}",
                )
            )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows]
    total, learned = (
        sum(x.numel() for x in model.parameters() if x.requires_grad or all_)
        for all_ in (True, False)
    )
    return "\n".join(
        [*lines, f"{type(model).__name__}: {total:,} parameters, {learned:,} trainable"]
    )
