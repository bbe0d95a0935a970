"""Ops of one's own, in PyTorch's form. Users find these in `rc.autograd`."""

from __future__ import annotations

from typing import Any

from ..autograd import is_tracked, no_grad, record_many, wants_grad
from ..launch.copies import zeros
from ..launch.elementwise import broadcast_shapes
from ..launch.reduce import sum_to_shape
from ..tensor import Tensor, float32


class FunctionCtx:
    """What `forward` leaves for `backward`: saved tensors, and any attribute."""

    def __init__(self, inputs: tuple[Any, ...]) -> None:
        is_recorded = is_tracked(*inputs)
        self.needs_input_grad = tuple(is_recorded and wants_grad(x) for x in inputs)
        self.saved_tensors: tuple[Any, ...] = ()
        self._without_gradient: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._without_gradient = outputs


class Function:
    """Define static `forward(ctx, *inputs)` and `backward(ctx, *gradients)`, and call `apply`."""

    forward: Any
    backward: Any
    setup_context: Any = None  # if it is defined, `forward` takes no ctx

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        ctx = FunctionCtx(inputs)
        with no_grad():
            result = cls.forward(*inputs) if cls.setup_context else cls.forward(ctx, *inputs)
            if cls.setup_context:
                cls.setup_context(ctx, inputs, result)
        given = result if isinstance(result, tuple) else (result,)
        outputs = [y.detach() if isinstance(y, Tensor) else y for y in given]
        places = [
            at
            for at, y in enumerate(given)
            if isinstance(y, Tensor) and y.dtype is float32
            if not any(y is marked for marked in ctx._without_gradient)
        ]
        layouts = [(y.shape, y.device) if isinstance(y, Tensor) else None for y in given]
        shapes = [x.shape if wants_grad(x) else None for x in inputs]

        def backward(*gradients: Tensor | None) -> list[Tensor | None]:
            arrived = dict(zip(places, gradients, strict=True))
            # These are its own copies: it may write to them, and others share the originals.
            incoming = [
                layout and (zeros(*layout) if (g := arrived.get(at)) is None else g.clone())
                for at, layout in enumerate(layouts)
            ]
            found = cls.backward(ctx, *incoming)
            found = found if isinstance(found, tuple) else (found,)
            if len(found) < len(shapes) or any(g is not None for g in found[len(shapes) :]):
                raise TypeError(f"{cls.__name__}.backward must return {len(shapes)} gradients")
            return [_fitted(g, shape) for g, shape in zip(found, shapes, strict=False)]

        record_many([outputs[at] for at in places], inputs, backward, ctx.saved_tensors)
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _fitted(g: Tensor | None, shape: tuple[int, ...] | None) -> Tensor | None:
    if g is None or shape is None:
        return None
    if broadcast_shapes(g.shape, shape) != g.shape:
        raise ValueError(f"expected a gradient of its input's shape {shape}, got {g.shape}")
    return sum_to_shape(g.detach().float().clone(), shape)  # it may be a tensor that lives on


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """PyTorch's old wrapper: the memory of `data`, as a new leaf."""
    return data.detach().requires_grad_(requires_grad)
