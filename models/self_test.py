"""A check that a device computes right answers: `python -m rmat_models.self_test INDEX`."""

import faulthandler
import subprocess
import sys

import rmat_cl as rc

from .self_test_cases import CASES

SECONDS_PER_CASE = 300  # most of it for compiling, on a slow machine's first run
_STARTING = "starting "


def fault_of(index: int) -> str | None:
    """What is wrong with that one of `rc.devices()`, if anything.

    A bad driver can crash or hang, so the cases run in a new process.
    """
    command = [sys.executable, "-P", "-m", __name__, str(index)]
    seconds = SECONDS_PER_CASE * (len(CASES) + 1)
    try:
        child = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=seconds
        )
    except subprocess.TimeoutExpired:
        return f"the driver gave no answer in {seconds} s; update it"
    if child.returncode == 0:
        return None
    last_line = "".join(child.stdout.splitlines()[-1:])
    if last_line and not last_line.startswith(_STARTING):
        return last_line
    place = f" in {last_line.removeprefix(_STARTING)}" if last_line else ""
    if "Timeout (" in child.stderr:
        return f"the driver gave no answer{place} within {SECONDS_PER_CASE} s; update it"
    last_words = "".join(child.stderr.strip().splitlines()[-1:])
    crash = f"the driver crashed with status {child.returncode}{place}; update it. {last_words}"
    return crash.strip()


def check(name: str) -> None:
    """Run one of CASES on the current device, and raise a DeviceError if its results are wrong."""
    rc.manual_seed(0)
    try:
        CASES[name]()
    except (AssertionError, ArithmeticError, IndexError) as error:
        raise rc.DeviceError(f"wrong numbers in {name} ({error}); update the driver") from error


def _main(device: str) -> int:
    try:
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
        rc.set_device(device)
        for name in CASES:
            print(_STARTING + name, flush=True)
            faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
            check(name)
    except OSError as fault:
        print(" ".join(str(fault).split()))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
