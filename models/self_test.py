"""A short check that a device computes right answers: `python -m rmat_models.self_test INDEX`."""

import subprocess
import sys

import numpy as np

import rmat_cl as rc
from rmat_cl.nn import functional as F

TOLERANCE = 1e-5
SECONDS_ALLOWED = 120


def fault_of(index: int) -> str | None:
    """What is wrong with that one of `rc.devices()`, if anything. A bad driver can crash, hence the new process."""
    command = [sys.executable, "-P", "-m", __name__, str(index)]
    try:
        child = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=SECONDS_ALLOWED
        )
    except subprocess.TimeoutExpired:
        return f"the driver gave no answer in {SECONDS_ALLOWED} s; update it"
    if child.returncode == 0:
        return None
    last_words = "".join(child.stderr.strip().splitlines()[-1:])
    return (
        child.stdout.strip()
        or f"the driver crashed with status {child.returncode}; update it. {last_words}".strip()
    )


def check() -> None:
    """Compare a matrix product, attention and a gradient on the current device with float64 NumPy."""
    rng = np.random.default_rng(0)
    x, weight, g = (rng.standard_normal(shape) / 4 for shape in [(70, 21), (16, 21), (70, 16)])
    y = x @ weight.T
    scores = np.exp(y @ y.T / 4)
    expected = {
        "product": y,
        "attention": scores / scores.sum(1, keepdims=True) @ y,
        "gradient": g.T @ x,
    }

    parameter = rc.tensor(weight, requires_grad=True)
    product = F.linear(rc.tensor(x), parameter)
    product.backward(rc.tensor(g))
    head = product.detach().reshape(1, 70, 1, 16)
    found = {
        "product": product,
        "attention": F.attention(head, head, head)[0, :, 0],
        "gradient": parameter.grad,
    }

    for name, exact in expected.items():
        error = np.linalg.norm(np.asarray(found[name]) - exact) / np.linalg.norm(exact)
        if not error <= TOLERANCE:
            raise rc.DeviceError(
                f"wrong numbers (the {name} is off by {error:.0e}); update the driver"
            )


if __name__ == "__main__":
    try:
        rc.set_device(sys.argv[1])
        check()
    except OSError as fault:
        print(" ".join(str(fault).split()))
        sys.exit(1)
