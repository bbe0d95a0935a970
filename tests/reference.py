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


def attention_weights(q, k, visible=True, offset=0):
    """[batch, heads, queries, keys], from q and k of [batch, tokens, heads, dim] and scaled by the caller."""
    return softmax(np.where(visible, q.transpose(0, 2, 1, 3) @ k.transpose(0, 2, 3, 1) + offset, -np.inf))


def attention(q, k, v, visible=True, offset=0):
    weights = attention_weights(q / q.shape[-1] ** 0.5, k, visible, offset)
    return (weights @ v.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)


def attention_gradients(g, q, k, v, visible=True, offset=0):
    """For q, k and v."""
    scale = q.shape[-1] ** -0.5
    weights = attention_weights(q * scale, k, visible, offset)
    g, q, k, v = (x.transpose(0, 2, 1, 3) for x in (g, q, k, v))
    pulls = g @ v.mT
    slopes = weights * (pulls - (weights * pulls).sum(-1, keepdims=True))
    return [x.transpose(0, 2, 1, 3) for x in (scale * slopes @ k, scale * slopes.mT @ q, weights.mT @ g)]


def relative_attention(q, k, v, bk, bv, gc, gp):
    def pairs(a, b):
        return np.broadcast_to(a, q.shape).transpose(0, 2, 1, 3) @ b.transpose(0, 2, 3, 1)

    own = (k * bk).sum(-1).transpose(0, 2, 1)[:, :, None]
    scores = (pairs(q, k) + pairs(q, bk) + own + pairs(gc, k) + pairs(gp, bk)) / q.shape[-1] ** 0.5
    return (softmax(scores) @ (v + bv).transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)


def rope(x, positions=None):
    half = x.shape[-1] // 2
    frequencies = (10000.0 ** -(np.arange(half) / half)).astype(np.float32)
    positions = np.arange(x.shape[1]) if positions is None else positions
    angles = np.outer(positions.astype(np.float32), frequencies).astype(np.float64)[:, None]
    a, b = x[..., :half], x[..., half:]
    return np.concatenate([a * np.cos(angles) - b * np.sin(angles), b * np.cos(angles) + a * np.sin(angles)], -1)


def check_module(module, function, shape, tolerance=1e-5):
    """Check a module against function(x, weights by name): its output, and the gradients of x and every parameter."""
    names, parameters = zip(*module.named_parameters(), strict=True)

    def with_these_parameters(x, *tensors):
        for name, value in zip(names, tensors, strict=True):
            owner, _, attribute = name.rpartition(".")
            vars(dict(module.named_modules())[owner])[attribute] = value
        return module(x)

    def exact(x, *arrays):
        return function(x, dict(zip(names, arrays, strict=True)))

    noise = random_arrays(*(parameter.shape for parameter in parameters), seed=3)
    arrays = [parameter.numpy() + 0.05 * extra for parameter, extra in zip(parameters, noise, strict=True)]
    check(with_these_parameters, exact, shape, *arrays, tolerance=tolerance)
