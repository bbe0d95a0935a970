"""What a layer's `__init__` uses: initial weights, and PyTorch's `device` and `dtype`."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

from ..ops.random import host_generator
from ..runtime.device import current_device
from ..tensor import Shape, allocate
from .module import Module
from .parameters import Parameter

Init = TypeVar("Init", bound=Callable[..., None])


class _Building(threading.local):
    filled = True


_building = _Building()


@contextlib.contextmanager
def uninitialized() -> Iterator[None]:
    """Skip drawing initial weights in this block, for a model that is about to be loaded."""
    outer = _building.filled
    _building.filled = False
    try:
        yield
    finally:
        _building.filled = outer


def initial(shape: Shape, draw: Callable[[np.random.Generator], npt.ArrayLike]) -> Parameter:
    """A new parameter.

    Args:
        shape: Its shape.
        draw: Takes the seeded NumPy generator, and gives its values or one value for all.
    """
    if any(not isinstance(size, int | np.integer) or size < 0 for size in shape):
        raise ValueError(f"expected sizes that are whole and not negative, got {shape}")
    data = allocate(tuple(map(int, shape)), current_device())
    if _building.filled:
        data.upload(np.broadcast_to(draw(host_generator()), shape))
    return Parameter(data)


def uniform(shape: Shape, inputs: float) -> Parameter:
    """PyTorch's default for a layer with this many inputs: uniform within ±1/sqrt(inputs)."""
    bound = (inputs or 1) ** -0.5
    return initial(shape, lambda random: (2 * random.random(shape, np.float32) - 1) * bound)


def placeable(init: Init) -> Init:
    """Let a layer's `__init__` take PyTorch's `device` and `dtype`."""

    @functools.wraps(init)
    def build(
        layer: Module, *args: Any, device: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        init(layer, *args, **kwargs)
        Module.to(layer, device, dtype)

    return cast(Init, build)


def redraw(layer: Module, inputs: float) -> None:
    """Fill a layer's own parameters as `uniform` does."""
    for x in layer.parameters(recurse=False):
        x.detach().copy_(uniform(x.shape, inputs).detach())
