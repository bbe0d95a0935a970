"""The errors for what kernels report, by the codes of kernels/include/faults.cl."""

from .errors import DeviceError

BAD_INDEX = 1
NOT_FINITE = 2
STALLED = 3
BAD_LOGITS = 4
ZERO_DIVISOR = 5
NEGATIVE_POWER = 6
NOT_A_PROBABILITY = 7
SINGULAR = 8

_ERRORS: dict[int, tuple[type[Exception], str]] = {
    BAD_INDEX: (IndexError, "index {first} is out of range for an axis of size {second}"),
    NOT_FINITE: (
        FloatingPointError,
        "a gradient was not finite at optimiser step {first}; "
        "that step and those since were skipped",
    ),
    STALLED: (
        DeviceError,
        "a persistent kernel stalled on {device}, which other work may be sharing; run again",
    ),
    BAD_LOGITS: (
        FloatingPointError,
        "cannot sample: the logits hold NaN or +inf, or no finite value",
    ),
    ZERO_DIVISOR: (ZeroDivisionError, "an integer tensor was divided by zero"),
    NEGATIVE_POWER: (
        ValueError,
        "an integer tensor was raised to a negative power; convert it with .float()",
    ),
    NOT_A_PROBABILITY: (
        ValueError,
        "a random draw or binary cross-entropy expects targets and probabilities in [0, 1]; "
        "turn labels of -1 and 1 into 0 and 1",
    ),
    SINGULAR: (
        ValueError,
        "a matrix is singular, so it has no inverse (see rc.linalg.lstsq), "
        "or it is not positive definite, so it has no Cholesky factor",
    ),
}


def fault_error(code: int, first: int, second: int, device: str) -> Exception:
    """The exception for a code and its two details."""
    kind, message = _ERRORS.get(code, (DeviceError, "a kernel reported the unknown fault {code}"))
    return kind(message.format(code=code, first=first, second=second, device=device))
