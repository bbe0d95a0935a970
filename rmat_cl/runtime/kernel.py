"""Compiled kernels, and launching them on tensors."""

import functools
import numbers
from collections.abc import Hashable
from typing import Any

import pyopencl as cl

from . import program
from .declarations import Declarations
from .device import Device, current_device
from .drivers.binding import BoundLaunch
from .recording import Launch, state

Grid = int | tuple[int, ...]


class Kernel:
    """One kernel on one device, with a fixed work-group size: PoCL compiles anew for each.

    Call it with the number of work-groups, then a tensor (or None) for each pointer and a number
    for each scalar, by position or by the name in the kernel's source. A last parameter
    `global int *faults` is supplied for you.
    """

    def __init__(self, device: Device, text: str, name: str, group: int) -> None:
        self.device = device
        self.name = name
        self.group = group
        self.declarations = Declarations()  # a template's take their place
        self.source = program.parse(text, name)
        compiled = program.build(device, self.source.with_offsets(group), name)
        parameters = self.source.parameters
        self.reports_faults = bool(parameters) and parameters[-1].name == "faults"
        self._given = parameters[:-1] if self.reports_faults else parameters
        self._names = [parameter.name for parameter in self._given]
        # Per argument: the dtype that a tensor must have, or None for a scalar.
        self._dtypes = [program.C_TYPES[p.c_type] if p.is_pointer else None for p in self._given]
        self._written = [at for at, parameter in enumerate(self._given) if parameter.is_written]
        self._handle = cl.Kernel(compiled, self.source.symbol)
        self._handle.set_scalar_arg_dtypes(self.source.scalar_types)
        self.local_bytes = self._handle.get_work_group_info(
            cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle
        )
        self._is_new = True

    def __call__(self, groups: Grid, /, *arguments: Any, **named: Any) -> None:
        device = self.device
        if named:
            arguments += self._in_order(named, len(arguments))
        if len(arguments) != len(self._dtypes):
            raise TypeError(
                f"{self.name} takes ({', '.join(self._names)}), got {len(arguments)} values"
            )
        values: list[Any] = []
        for argument, dtype in zip(arguments, self._dtypes, strict=False):
            if dtype is None:
                values.append(argument)
            elif argument is None:
                values += (None, 0)
            elif (
                hasattr(argument, "storage")
                and argument.dtype is dtype
                and argument.storage.device is device
            ):
                values += (argument.storage.buffer, argument.offset)
            else:
                raise self._mismatch(argument, dtype)
        if self.reports_faults:
            values += (device.faults, 0)
        if isinstance(groups, tuple):
            size = (groups[0] * self.group, *groups[1:])
        else:
            size = (groups * self.group,)
        local = (self.group, 1, 1)[: len(size)]
        if 0 in size:
            return
        written = [arguments[at].storage for at in self._written if arguments[at] is not None]
        for storage in written:
            storage.version += 1
        if recording := state.recording:
            used = [x.storage for x in arguments if hasattr(x, "storage")]
            blocks = ({storage.block for storage in storages} for storages in (used, written))
            recording.add(Launch(self, size, local, values, *blocks), used, written)
        try:
            self.enqueue(size, local, values)
        except (RuntimeError, TypeError, cl.LogicError):
            self._check_scalars(arguments)  # pyopencl does not say which it could not convert
            raise

    def enqueue(self, size: tuple[int, ...], local: tuple[int, ...], values: list[Any]) -> None:
        """Queue a launch whose values are ready for the driver."""
        device = self.device
        try:
            with device.lock:
                queue = device.queue
                self._handle.set_args(*values)
                event = cl.enqueue_nd_range_kernel(queue, self._handle, size, local)
                if self._is_new:
                    self._is_new = False
                    device.first_launches.append((self.name, event))
            device.pace(1)
        except (cl.MemoryError, cl.RuntimeError) as error:
            raise device.explain(error) from error
        device.may_have_fault |= self.reports_faults
        if device.profiler:
            device.profiler.events.append((self.name, event))

    def bind(self, launch: Launch) -> BoundLaunch:
        """A recorded launch of this kernel, in the form that is quickest to queue again."""
        with self.device.lock:
            self._handle.set_args(*launch.values)
            return BoundLaunch(self._handle, launch.size, launch.local)

    def _in_order(self, named: dict[str, Any], first: int) -> tuple[Any, ...]:
        """The named arguments, which must be exactly the parameters from number `first` on."""
        names = self._names[first:]
        try:
            if len(named) == len(names):
                return tuple(map(named.__getitem__, names))
        except KeyError:
            pass
        problems = [f"{name} is missing" for name in names if name not in named]
        problems += [f"{name} is unexpected" for name in named if name not in names]
        raise TypeError(f"{self.name} takes ({', '.join(self._names)}): {'; '.join(problems)}")

    def _check_scalars(self, arguments: tuple[Any, ...]) -> None:
        for parameter, argument in zip(self._given, arguments, strict=True):
            kind = numbers.Real if parameter.c_type == "float" else numbers.Integral
            if not parameter.is_pointer and not isinstance(argument, kind):
                raise TypeError(
                    f"{self.name} expects `{parameter.declaration}`, got {argument!r}"
                ) from None

    def _mismatch(self, argument: Any, dtype: object) -> Exception:
        if not hasattr(argument, "storage"):
            return TypeError(
                f"{self.name} expects a tensor, got {type(argument).__name__}; "
                "convert it with rc.tensor"
            )
        if argument.storage.device is not self.device:
            return ValueError(
                f"{self.name} runs on {self.device}, got a tensor on {argument.device}; "
                "move it with .to"
            )
        return TypeError(f"{self.name} expects a {dtype} tensor, got {argument.dtype}")


def kernel(
    template: str, name: str, *, group: int, device: Device | None = None, **values: Hashable
) -> Kernel:
    """The kernel `name` of a Mako template under kernels/, compiled once for each set of values.

    Args:
        template: The file's path under kernels/.
        name: The kernel's name in it.
        group: Work-items in a work-group.
        device: By default the current one.
        values: What the template reads. It also sees `name`, `group`, `cpu` (the CPU schedules
            apply), `ptx` (NVIDIA's instructions are there) and `merging` (declarations.py).
    """
    return _from_template(device or current_device(), template, name, group, **values)


def kernel_from_source(
    source: str, name: str, *, group: int = 64, device: Device | None = None
) -> Kernel:
    """The kernel `name` of plain OpenCL C source, compiled once.

    Args:
        source: The text. Parameters are numbers and global pointers.
        name: The kernel's name in it.
        group: Work-items in a work-group.
        device: By default the current one.
    """
    return _from_source(device or current_device(), source, name, group)


@functools.cache
def _from_template(
    device: Device, template: str, name: str, group: int, **values: Hashable
) -> Kernel:
    known = {"name": name, "group": group, "cpu": device.is_cpu, "ptx": device.has_ptx}
    declarations = Declarations()
    text = program.render(template, known | values | {"merging": declarations})
    compiled = _from_source(device, text, name, group)
    compiled.declarations = declarations
    return compiled


_from_source = functools.cache(Kernel)
