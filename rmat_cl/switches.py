"""What PyTorch programs ask about their hardware, and settings of theirs that have no effect here.

Every op is deterministic and float32 whatever these say, and nothing is compiled ahead.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from .namespaces import namespace
from .ops.random import manual_seed
from .runtime.device import current_device, devices, synchronize


def _is_available() -> bool:
    """Whether the current device is a GPU, of any make."""
    return current_device().kind == "gpu"


def _device_count() -> int:
    return sum(device.kind == "gpu" for device in devices())


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


def _unchanged(function: Any) -> Any:
    return function


@contextlib.contextmanager
def autocast(*args: Any, **kwargs: Any) -> Iterator[None]:
    """A block in which PyTorch may lower the precision. Here it stays float32."""
    yield


amp = namespace("rmat_cl.amp", "Mixed precision.", autocast=autocast)
cuda = namespace(
    "rmat_cl.cuda",
    "GPUs, of any make.",
    amp=namespace("rmat_cl.cuda.amp", "Mixed precision.", autocast=autocast),
    device_count=_device_count,
    empty_cache=_nothing,
    is_available=_is_available,
    manual_seed=manual_seed,
    manual_seed_all=manual_seed,
    synchronize=synchronize,
)
backends = namespace(
    "rmat_cl.backends",
    "Settings of PyTorch's libraries.",
    cudnn=namespace("rmat_cl.backends.cudnn", "Unused.", benchmark=False, deterministic=True),
    mps=namespace(
        "rmat_cl.backends.mps", "Apple's GPUs count as cuda.", is_available=lambda: False
    ),
)
jit = namespace(
    "rmat_cl.jit",
    "Scripted functions run as they are written; `rc.replay` takes Python out of a step.",
    annotate=lambda kind, value: value,
    export=_unchanged,
    ignore=_unchanged,
    script=_unchanged,
    unused=_unchanged,
)
