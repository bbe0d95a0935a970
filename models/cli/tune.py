"""`rmat-cl tune`"""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from .common import Device, progress, use_device

if TYPE_CHECKING:
    from rmat_cl.tuner import Outcome


def tune(
    device: Device = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Forget this device's tuning, and use the defaults.")
    ] = False,
) -> None:
    """Find the fastest tiles for products and attention on this device, in at most two minutes.

    Every result is checked. The best are kept for this device and driver, and all later commands
    use them. Close other programs that use the device first.
    """
    import rmat_cl as rc

    use_device(device)
    chosen = rc.current_device()
    if reset:
        rc.tuner.reset()
        print(f"{chosen.name} uses the default tiles.")
        return
    with progress("Tuning") as report:
        outcomes, path = rc.tuner.tune(progress=report)
    print(f"{chosen.name}, {chosen.driver}")
    for outcome in outcomes:
        print(f"  {outcome.title:<28}{_verdict(outcome)}")
    print(f"Kept in {path}")
    if any(outcome.untried for outcome in outcomes):
        print("The time ran out. Compiled kernels are kept, so a second run gets further.")
    if faulty := [outcome.title for outcome in outcomes if not outcome.is_right]:
        raise rc.DeviceError(
            f"no tiling gave right results on {chosen.name} for: {'; '.join(faulty)}; "
            "update its driver, or choose another device with --device"
        )


def _verdict(outcome: "Outcome") -> str:
    if not outcome.tried:
        return "not tried"
    if not outcome.is_right:
        verdict = "WRONG RESULTS"
    elif math.isinf(outcome.speedup):
        verdict = "replaced the default, which failed"
    else:
        verdict = (
            f"{outcome.speedup:.2f} times as fast" if outcome.speedup > 1 else "the default stays"
        )
    counts = {"tried": outcome.tried, "failed": len(outcome.wrong), "untried": outcome.untried}
    return f"{verdict} ({', '.join(f'{n} {word}' for word, n in counts.items() if n)})"
