"""The runtime's exceptions."""


class DeviceError(OSError):
    """No usable OpenCL device, or one that cannot do what was asked."""


class CompileError(DeviceError):
    """The driver's compiler rejected a kernel."""


class LimitError(CompileError):
    """A kernel needs more of the device than it has. Nothing ran, so smaller tiles may be tried."""


class HostMemoryError(DeviceError):
    """The system refuses this process the memory for a buffer."""
