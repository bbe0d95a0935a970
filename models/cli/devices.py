"""`rmat-cl devices`"""

from .common import Device, use_device


def devices(device: Device = None) -> None:
    """List the OpenCL devices, best first, and test each. A star marks the one in use.

    A device's first test compiles its kernels, which can take a minute or two.
    """
    import rmat_cl as rc

    from ..self_test import fault_of

    for fault in rc.driver_faults():
        print(f"Driver: {fault}")
    use_device(device)
    chosen = rc.current_device()
    faults = {}
    for index, listed in enumerate(rc.devices()):
        kind = "software rasteriser" if listed.is_rasteriser else listed.kind
        size = f"{listed.units} compute units, {listed.memory / 2**30:.1f} GB"
        print(f"{'*' if listed is chosen else ' '} {index}  {listed.name}")
        print(f"     {kind}, {size}, {listed.driver}")
        print("     self-test: ", end="", flush=True)
        faults[listed] = fault_of(index)
        print(f"FAILED: {faults[listed]}" if faults[listed] else "passed")
    if faults.get(chosen):
        raise rc.DeviceError(
            f"{chosen.name} failed its self-test; mend it, or choose another device with --device"
        )
