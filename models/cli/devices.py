"""`rmat-cl devices`"""

from .common import Device, use_device


def devices(device: Device = None) -> None:
    """List the OpenCL devices, best first, and run a short self-test on each. A star marks the one in use."""
    import rmat_cl as rc

    from ..self_test import fault_of

    use_device(device)
    chosen = rc.current_device()
    faults = {}
    for index, listed in enumerate(rc.devices()):
        print(f"{'*' if listed is chosen else ' '} {index}  {listed.name}")
        print(
            f"     {listed.kind}, {listed.units} compute units, {listed.memory / 2**30:.1f} GB, {listed.driver}"
        )
        print("     self-test: ", end="", flush=True)
        faults[listed] = fault_of(index)
        print(f"FAILED: {faults[listed]}" if faults[listed] else "passed")
    if faults.get(chosen):
        raise rc.DeviceError(
            f"{chosen.name} failed its self-test; mend it, or choose another device with --device"
        )
