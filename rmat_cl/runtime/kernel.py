"""Compiled kernels, and launching them on tensors."""

import contextlib
import functools
import numbers
import operator
import struct
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import pyopencl as cl

from . import program
from .declarations import Declarations
from .device import Device, current_device
from .drivers import intel_cpu, pocl_wheel
from .drivers.binding import BoundLaunch
from .drivers.packing import PackedLaunch, Packing
from .errors import LimitError
from .launches import Launch
from .limits import refuses_launch
from .recording import state

Grid = int | tuple[int, ...]


class Kernel:
    """One kernel on one device, with a fixed work-group size: PoCL compiles anew for each.

    Call it with the number of work-groups, then a tensor (or None) for each pointer and a number
    for each scalar, by position or by the name in the kernel's source. A last parameter
    `global int *faults` is supplied for you.
    """

    def __init__(
        self, device: Device, text: str, name: str, group: int, is_template: bool = False
    ) -> None:
        self.device = device
        self.name = name
        self.group = group
        self._local = group, 1, 1
        self.declarations = Declarations()  # a template's take their place
        self.source = program.parse(text, name)
        limits = device.limits
        if group > limits.max_group:
            raise self._too_large(f"work-groups of {group}", limits.max_group)
        source = self.source
        if is_template and group == 1 and pocl_wheel.compiles_thrice(device.handle):
            source = source.out_of_line()
        is_packed = device.packs_arguments and len(source.parameters) > 1
        self._packing = Packing(source) if is_packed else None
        text = self._packing.text(group) if self._packing else source.with_offsets(group)
        if is_template:
            text = intel_cpu.macros(device.handle) + text
        self._program = program.build(device, text, name, is_template)
        parameters = self.source.parameters
        self.reports_faults = bool(parameters) and parameters[-1].name == "faults"
        self._given = parameters[:-1] if self.reports_faults else parameters
        self._names = [parameter.name for parameter in self._given]
        # The driver takes two values for a pointer: its buffer and its offset.
        slots = [p.name for p in self._given for _ in range(2 if p.is_pointer else 1)]
        self._spread = _getter(slots)
        self._pointers = [
            (slots.index(p.name), program.C_TYPES[p.c_type], p.is_written)
            for p in self._given
            if p.is_pointer
        ]
        try:
            self._handle = cl.Kernel(self._program, self.source.symbol)
        except cl.LogicError as error:  # some drivers finish compiling only now
            raise LimitError(f"{device.name} refuses the kernel {name} ({error})") from error
        types = self._packing.types if self._packing else source.scalar_types
        self._handle.set_scalar_arg_dtypes(types)
        self.local_bytes = self._handle.get_work_group_info(
            cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle
        )
        if self.local_bytes > limits.max_local_bytes:
            needed = f"{self.local_bytes:,} bytes of local memory"
            raise self._too_large(needed, limits.max_local_bytes)
        self._is_new = True

    def __call__(self, groups: Grid, /, *arguments: Any, **named: Any) -> None:
        device = self.device
        given = len(arguments) + len(named)
        if arguments:
            named.update(zip(self._names, arguments, strict=False))
        try:
            values = list(self._spread(named))
        except KeyError:
            raise self._wrong_arguments(named, given) from None
        if given != len(self._names):
            raise self._wrong_arguments(named, given)
        tensors = []
        for slot, dtype, is_written in self._pointers:
            x = values[slot]
            if x is None:
                values[slot + 1] = 0
                continue
            storage: Any = getattr(x, "storage", None)
            if storage is None or x.dtype is not dtype or storage.device is not device:
                raise self._mismatch(x, dtype)
            values[slot] = storage.buffer
            values[slot + 1] = x.offset
            tensors.append((slot, x, is_written))
        if self.reports_faults:
            values += (device.faults, 0)
        if isinstance(groups, tuple):
            size = (groups[0] * self.group, *groups[1:])
        else:
            size = (groups * self.group,)
        if 0 in size:
            return
        local = self._local[: len(size)]
        if recording := state.recording:
            recording.pool_on(device)  # it refuses a second device
        try:
            self.enqueue(size, local, values)  # first, so that a refused launch leaves no trace
        except (RuntimeError, TypeError, struct.error, cl.LogicError):
            self._check_scalars(named)  # pyopencl does not say which it could not convert
            raise
        for _, x, is_written in tensors:
            if is_written:
                x.storage.version += 1
        if recording:
            recording.add(Launch(self, size, local, values), tensors)

    def enqueue(self, size: tuple[int, ...], local: tuple[int, ...], values: list[Any]) -> None:
        """Queue a launch whose values are ready for the driver."""
        device = self.device
        event = self._enqueue(size, local, values)
        if self.reports_faults:
            device.may_have_fault = True
        if device.profiler:
            device.profiler.events.append((self.name, event))

    def enqueue_soon(
        self, size: tuple[int, ...], local: tuple[int, ...], values: list[Any], elements: int
    ) -> None:
        """Like `enqueue`, for a launch that has run before. It may wait to be queued with others.

        `elements` counts those of its tensors.
        """
        device = self.device
        if not device.holds_launches or device.profiler or self._packing:
            self.enqueue(size, local, values)
            return
        is_full = device.backlog.add((self._handle, size, local, values), elements)
        if self.reports_faults:
            device.may_have_fault = True
        if is_full:
            device.submit()

    def rehearse(self, values: list[Any]) -> None:
        """Raise now if the driver refuses to launch this. With `values` it must do no work.

        A CPU is not asked: it has no registers to run out of, and PoCL would compile it in vain.
        """
        if self._is_new and self.device.kind == "gpu":
            self._enqueue((self.group,), (self.group,), values)

    def _enqueue(
        self, size: tuple[int, ...], local: tuple[int, ...], values: list[Any]
    ) -> cl.Event:
        device = self.device
        try:
            with device.lock:
                queue = device.queue
                self._handle.set_args(*(self._packing.pack(values) if self._packing else values))
                event = cl.enqueue_nd_range_kernel(queue, self._handle, size, local)
                if self._is_new:
                    self._is_new = False
                    device.first_launches.append((self.name, event))
            device.pace(1)
        except cl.Error as error:
            if self._is_new and refuses_launch(error):
                raise LimitError(
                    f"the driver of {device.name} refuses to launch the kernel {self.name} with "
                    f"work-groups of {self.group} ({error}); test it with `rmat-cl devices`"
                ) from error
            if isinstance(error, cl.MemoryError | cl.RuntimeError):
                raise device.explain(error) from error
            raise
        return event

    def bind(self, launch: Launch) -> BoundLaunch:
        """Give a recorded launch of this kernel the form that is quickest to queue again."""
        source = self.source
        if self._packing:
            launch.bound = PackedLaunch(self._program, self._packing, launch.values)
        else:
            types = source.scalar_types
            launch.bound = BoundLaunch(self._program, source.symbol, types, launch.values)
        return launch.bound

    def _too_large(self, needed: str, limit: int) -> LimitError:
        return LimitError(
            f"the kernel {self.name} needs {needed}, and {self.device.name} allows {limit:,}"
        )

    def _wrong_arguments(self, named: dict[str, Any], given: int) -> TypeError:
        problems = [f"{name} is missing" for name in self._names if name not in named]
        problems += [f"{name} is unexpected" for name in named if name not in self._names]
        expected = f"{self.name} takes ({', '.join(self._names)}), got {given} values"
        return TypeError("; ".join([expected, *problems]))

    def _check_scalars(self, named: dict[str, Any]) -> None:
        for parameter in self._given:
            argument = named[parameter.name]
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


class Draft:
    """A rendered template that is not compiled yet, and need not be if it goes into another.

    Args:
        device: Where it would run.
        template: The file's path under kernels/.
        name: The kernel's name in it.
        group: Work-items in a work-group.
        values: What the template reads, as for `kernel`.
    """

    def __init__(
        self, device: Device, template: str, name: str, group: int, **values: Hashable
    ) -> None:
        self.device = device
        self.name = name
        self.group = group
        self.declarations = Declarations()
        known = {"name": name, "group": group, "cpu": device.is_cpu, "ptx": device.has_ptx}
        self._text = program.render(template, known | values | {"merging": self.declarations})

    @functools.cached_property
    def source(self) -> program.Source:
        return program.parse(self._text, self.name)

    def compile(self) -> Kernel:
        compiled = _from_source(self.device, self._text, self.name, self.group, is_template=True)
        compiled.declarations = self.declarations
        return compiled


draft = functools.cache(Draft)


@contextlib.contextmanager
def _untraced() -> Iterator[None]:
    """Hide a block from a trial's tracer, which would hear of every call that makes a kernel."""
    tracer = sys.gettrace() if state.recording and state.recording.is_trial else None
    if tracer:
        sys.settrace(None)
    try:
        yield
    finally:
        if tracer:
            sys.settrace(tracer)


def _getter(names: list[str]) -> Callable[[dict[str, Any]], Sequence[Any]]:
    """A function from a dictionary to its values for `names`. It is on every launch's path."""
    if len(names) > 1:
        return operator.itemgetter(*names)
    return lambda named: [named[name] for name in names]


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


def _compiled_once(make: Callable[..., Kernel]) -> Callable[..., Kernel]:
    """Like `functools.cache`, but a refusal is remembered too, since planners ask at every call."""
    refusals: dict[Hashable, str] = {}

    @functools.cache
    def cached(*arguments: Hashable, **values: Hashable) -> Kernel:
        key = arguments, *values.items()
        if key not in refusals:
            try:
                return make(*arguments, **values)
            except LimitError as error:
                refusals[key] = str(error)
        raise LimitError(refusals[key])

    return cached


@_compiled_once
def _from_template(
    device: Device, template: str, name: str, group: int, **values: Hashable
) -> Kernel:
    with _untraced():
        return Draft(device, template, name, group, **values).compile()


_from_source = _compiled_once(Kernel)
