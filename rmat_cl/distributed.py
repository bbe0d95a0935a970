"""Several processes under `mpiexec` or a cluster's launcher, through mpi4py.

    dist.init()                                   # first, before any tensor is made
    dist.broadcast_parameters(model)              # once
    dist.average_gradients(model.parameters())    # after each backward(); fine under replay

Without a launcher there is one rank, each call does the obvious, and mpi4py is not imported.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import sys
import time
import traceback
import zlib
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any, NoReturn, TypeVar

import numpy as np

from .complex_numbers.tensor import real_tensors
from .launch import foreach
from .nn.module import Module
from .runtime.device import Device, devices, find_device, set_device
from .runtime.recording import assume, host_step, prevent_replay
from .tensor import DeviceSpec, Tensor, allocate, dense_strides, gradient_of

Value = TypeVar("Value")
# Where launchers put the number of processes: MPICH, Intel MPI and MS-MPI; Open MPI; Slurm's srun.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
# Seconds for rank 0 to report an error that all ranks have, so that it is printed once.
_HEAD_START = 1.0

_mpi: Any = None
_group: Any = None  # the ranks that work together just now; None is this one alone


def init(device: DeviceSpec = None) -> None:
    """Join the launcher's other processes, if any, and from then on end them all when one fails.

    Args:
        device: Ranks on one machine take turns among the devices that are like this one, by
            default the best.
    """
    global _mpi, _group
    launched = next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)
    if launched == 1 or _mpi:
        if device is not None:
            set_device(device)
        return
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second, if it finds no MPI library
        raise OSError(
            f"this is one of {launched} launched processes, which need MPI to work together: "
            "run `pip install mpi4py`, with `mpich` if this machine has no MPI library, "
            "or start a single process"
        ) from error
    if MPI.COMM_WORLD.size != launched:
        raise OSError(
            f"the launcher started {launched} processes, but MPI sees {MPI.COMM_WORLD.size}: "
            "use the mpiexec of the MPI library that mpi4py loads, "
            "or under Slurm `srun --mpi=pmi2` (MPICH) or `--mpi=pmix` (Open MPI)"
        )
    _mpi = MPI
    _group = MPI.COMM_WORLD.Dup()
    sys.excepthook = _abort_on_error
    atexit.register(_leave)
    set_device(_own_device(find_device(device), _group.Split_type(MPI.COMM_TYPE_SHARED).rank))


def _own_device(first: Device, rank_on_machine: int) -> Device:
    """Only devices of one model and driver take part, since others would round differently."""
    alike = [
        device for device in devices() if (device.name, device.driver) == (first.name, first.driver)
    ]
    start = [device.handle for device in alike].index(first.handle)
    return alike[(start + rank_on_machine) % len(alike)]


def _is_shared() -> bool:
    """Whether other ranks take part just now. A replay depends on that."""
    return assume(sys.modules[__name__], "_group") is not None


def get_rank() -> int:
    """This process's number, from 0."""
    return _group.rank if _is_shared() else 0


def get_world_size() -> int:
    """The number of ranks; 1 without a launcher."""
    return _group.size if _is_shared() else 1


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """Within the block this process is the only rank, so it can do a piece of work of its own."""
    global _group
    outer = _group
    _group = None
    try:
        yield
    finally:
        _group = outer


def shard(count: int) -> slice:
    """This rank's part of a batch of `count`. Parts differ in size by one at most."""
    rank = get_rank()
    ranks = get_world_size()
    if count < ranks:
        raise ValueError(
            f"a batch of {count} cannot be shared among {ranks} ranks; "
            "use a larger batch or fewer ranks"
        )
    return slice(count * rank // ranks, count * (rank + 1) // ranks)


def barrier() -> None:
    """Wait for all ranks."""
    if _is_shared():
        _meet("waits at a barrier")


def all_gather(value: Value) -> list[Value]:
    """Each rank's `value`, which is any Python object, in the order of ranks."""
    if not _is_shared():
        return [value]
    _meet("gathers values")
    return list(_group.allgather(value))


def broadcast_parameters(model: Module | Iterable[Tensor]) -> None:
    """Overwrite a model's parameters and buffers, or the given tensors, with rank 0's."""
    if not _is_shared():
        return
    given = [*model.parameters(), *model.buffers()] if isinstance(model, Module) else model
    tensors = list(real_tensors(given))
    _meet(f"broadcasts {len(tensors)} tensors", [(x.shape, x.dtype) for x in tensors])
    for x in tensors:
        array = x.numpy()
        _group.Bcast(array)
        x.upload(array)


def average_gradients(parameters: Iterable[Tensor], share: float | None = None) -> None:
    """Replace each gradient by its mean over the ranks, in one all-reduce. All get the same bits.

    Args:
        parameters: The same list on every rank.
        share: This rank's fraction of the batch, where the ranks' parts are unequal.
    """
    if not _is_shared():
        return
    listed = [gradient_of(parameter) for parameter in real_tensors(parameters)]
    gradients = [gradient for gradient in listed if gradient is not None]
    layout = _digest([None if gradient is None else gradient.shape for gradient in listed])
    starts = list(itertools.accumulate((gradient.numel() for gradient in gradients), initial=0))
    flat = allocate((starts[-1],), gradients[0].device if gradients else find_device())
    parts = [
        flat.restride(x.shape, dense_strides(x.shape), start)
        for x, start in zip(gradients, starts, strict=False)
    ]

    def exchange() -> None:
        array = flat.numpy()
        if _group:
            _meet(f"averages {len(gradients)} gradients", layout)
            _group.Allreduce(_mpi.IN_PLACE, array)
        flat.upload(array)

    foreach.update("scale", "s * b", parts, gradients, 1 / _group.size if share is None else share)
    host_step(exchange)
    foreach.update("scale", "s * b", gradients, parts, 1.0)


def abort(message: str, status: int = 1) -> NoReturn:
    """Print `message`, and end every rank with the exit status `status`."""
    rank = _mpi.COMM_WORLD.rank if _mpi else 0
    time.sleep(_HEAD_START if rank else 0)
    sys.stdout.flush()
    if message:
        print(f"rank {rank}: {message}" if rank else message, file=sys.stderr, flush=True)
    if _mpi:
        time.sleep(0.1)  # launchers drop the output that they have not yet passed on
        _mpi.COMM_WORLD.Abort(status)
    sys.exit(status)


def _abort_on_error(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    abort(
        "".join(traceback.format_exception(kind, error, trace)),
        130 if kind is KeyboardInterrupt else 1,
    )


def _leave() -> None:
    try:
        _meet("has finished")
    except BaseException as error:  # exit handlers do not reach the exception hook
        abort(f"error: {error}")


def _digest(value: object) -> int:
    return zlib.crc32(repr(value).encode())


def _meet(action: str, details: object = None) -> None:
    """Wait for all ranks, and check that they came to do the same. MPI would hang, or mix data."""
    prevent_replay("it waits for other ranks")
    own = _digest((action, details))
    extremes = np.array([own, -own], np.int64)
    request = _group.Iallreduce(_mpi.IN_PLACE, extremes, _mpi.MAX)
    start = time.perf_counter()
    while not request.Test():  # a blocking call would spin on a core that a CPU device needs
        if (waited := time.perf_counter() - start) > 1e-3:
            time.sleep(min(waited / 50, 0.01))
    if extremes[0] != -extremes[1]:
        actions = _group.allgather(action)
        found = ", ".join(
            f"rank {actions.index(action)} {action}" for action in dict.fromkeys(actions)
        )
        raise ValueError(
            f"all ranks must make the same calls on tensors of the same shapes, but {found}"
        )
