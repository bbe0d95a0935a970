"""Comparing ops with float64 NumPy. The reference's gradients come from the same function, by complex steps."""

import numpy as np

import rmat_cl as rc

RAGGED = [1, 9, 52, 121, 257, 1500]


def assert_close(found, expected, tolerance=1e-5, floor=1e-30):
    """Relative L2 error. `floor` is the size below which the reference counts as zero."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    assert found.shape == expected.shape
    error = np.linalg.norm(found - expected) / max(np.linalg.norm(expected), floor)
    assert error <= tolerance, f"relative error {error:.2e}"


def random_arrays(*shapes, seed=0):
    rng = np.random.default_rng(seed)
    return [
        rng.standard_normal(s).astype(np.float32) if isinstance(s, tuple) else np.asarray(s, np.float32) for s in shapes
    ]


def check(op, reference, *inputs, gradients=None, tolerance=1e-5):
    """Check an op's values and gradients. Each input is a shape to fill with normal numbers, or an array.

    `gradients(g, *inputs)` gives the exact gradients. Without it they are found by complex steps through `reference`,
    which must then be analytic (compare on `.real`): element by element for small inputs, else along random directions.
    """
    arrays = random_arrays(*inputs)
    exact = [array.astype(np.float64) for array in arrays]
    tensors = [rc.tensor(array, requires_grad=True) for array in arrays]
    result, expected = op(*tensors), reference(*exact)
    assert_close(result.numpy(), expected, tolerance)
    (g,) = random_arrays(np.shape(expected), seed=1)
    result.backward(rc.tensor(g))
    found = [np.zeros(x.shape) if x.grad is None else x.grad.numpy() for x in tensors]
    if gradients:
        for ours, theirs in zip(found, gradients(g.astype(np.float64), *exact), strict=True):
            assert_close(ours, theirs, tolerance, floor=_floor(g, theirs))
        return
    rng = np.random.default_rng(2)
    for number, (x, ours) in enumerate(zip(exact, found, strict=True)):
        # Random directions keep the L2 norm of both the gradient and its error, on average.
        directions = np.eye(x.size) if x.size <= 64 else rng.standard_normal((8, x.size)) / 8**0.5
        slopes = []
        for direction in directions:
            nudged = [*exact[:number], x + 1e-30j * direction.reshape(x.shape), *exact[number + 1 :]]
            slopes.append((g * np.imag(reference(*nudged))).sum() * 1e30)
        assert_close(directions @ ours.ravel(), slopes, tolerance, floor=_floor(g, slopes))


def _floor(g, expected):
    """Where the exact gradient is zero, the tolerance is absolute, in units of the incoming gradient."""
    return np.linalg.norm(g) + 1e-30 if np.linalg.norm(expected) < 1e-9 else 1e-30


def softmax(x, axis=-1):
    weights = np.exp(x - x.real.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def layer_norm(x, weight=1, bias=0, eps=1e-5):
    return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias


def rms_norm(x, weight=1, eps=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def leaky_relu(x, slope=0.01):
    return np.where(x.real > 0, x, slope * x)
