"""Shapes, broadcasts and views drawn at random, empty and size-one axes among them, and compared with NumPy."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as drawn

import rmat_cl as rc
from reference import assert_close, check
from rmat_cl import nn

SHAPES = st.lists(st.sampled_from([1, 2, 3, 0, 8, 17]), max_size=3).map(tuple)
MANY = settings(max_examples=60)


def values(shape, seed=0):
    """Distinct whole numbers, so that results are exact and extremes unique."""
    count = int(np.prod(shape))
    return (np.random.default_rng(seed).permutation(count) - count // 2).reshape(shape).astype(np.float32)


@st.composite
def views(draw, shape):
    """A larger shape, and a function that cuts `shape` from it with offsets, steps and permuted axes."""
    order = draw(st.permutations(range(len(shape))))
    cuts = [(draw(st.integers(0, 1)), draw(st.integers(1, 2)), shape[axis]) for axis in order]
    key = tuple(slice(start, start + step * size, step) for start, step, size in cuts)
    back = tuple(np.argsort(order).tolist())

    def view(x):
        return x[key].permute(back) if isinstance(x, rc.Tensor) else x[key].transpose(back)

    return tuple(cut.stop for cut in key), view


def on(schedule, test, *strategies):
    MANY(given(st.data(), *strategies)(test))()


def test_broadcasting_over_views(schedule):
    def test(data, shape):
        shapes = [
            data.draw(st.tuples(*(st.sampled_from([n, 1]) for n in shape)))[data.draw(st.integers(0, 1)) :]
            for _ in "ab"
        ]
        (first, view_a), (second, view_b) = (data.draw(views(one)) for one in shapes)

        def function(a, b):
            return view_a(a) * view_b(b)

        check(function, function, first, second)

    on(schedule, test, SHAPES)


def test_reductions_over_any_axes(schedule):
    def test(data, shape, keepdim):
        base, view = data.draw(views(shape))
        axes = data.draw(drawn.valid_tuple_axes(len(shape), min_size=min(1, len(shape))))
        check(lambda x: view(x).sum(axes, keepdim), lambda x: view(x).sum(axes, keepdims=keepdim), values(base))
        array, tensor = view(values(base)), view(rc.tensor(values(base)))
        if all(shape[axis] for axis in axes):
            assert np.array_equal(tensor.amax(axes, keepdim), array.max(axes, keepdims=keepdim))
            assert_close(tensor.mean(axes, keepdim), array.mean(axes, float, keepdims=keepdim))
        for axis in axes[:1]:
            assert np.array_equal(tensor.cumsum(axis), array.cumsum(axis))
            if shape[axis]:
                assert np.array_equal(tensor.argmax(axis, keepdim), array.argmax(axis, keepdims=keepdim))

    on(schedule, test, SHAPES, st.booleans())


def has_no_reversal(key):
    return all((item.step or 1) > 0 for item in np.index_exp[key] if isinstance(item, slice))


@MANY
@given(st.data(), SHAPES)
def test_slicing_and_assigning(data, shape):
    key = data.draw(drawn.basic_indices(shape, allow_newaxis=True).filter(has_no_reversal))
    check(lambda x: x[key], lambda x: x[key], shape)
    array = values(shape)
    tensor, written = rc.tensor(array), values(np.shape(array[key]), 1)
    tensor[key], array[key] = rc.tensor(written), written
    assert np.array_equal(tensor, array)


def test_reshaping_joining_and_reordering_views(schedule):
    def test(data, shape):
        (base, view), axis = data.draw(views(shape)), data.draw(st.integers(-len(shape), len(shape) - 1))
        target, copies = data.draw(st.permutations((*shape, 1))), data.draw(st.sampled_from([1, 2, 9]))
        check(lambda x: view(x).reshape(target), lambda x: view(x).reshape(target), base)
        check(lambda x: view(x).flip(axis).roll(2, axis), lambda x: np.roll(np.flip(view(x), axis), 2, axis), base)
        check(
            lambda x, y: rc.cat([y, *[view(x)] * copies], axis),
            lambda x, y: np.concatenate([y, *[view(x)] * copies], axis),
            base,
            shape,
        )
        check(lambda x: rc.stack(view(x).chunk(1, axis), axis), lambda x: np.stack([view(x)], axis), base)

    on(schedule, test, SHAPES.filter(len))


@MANY
@given(
    st.data(), drawn.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=3, max_dims=2)
)
def test_matmul(data, shapes):
    (first, view_a), (second, view_b) = (data.draw(views(shape)) for shape in shapes.input_shapes)

    def function(a, b):
        return view_a(a) @ view_b(b)

    check(function, function, values(first), values(second, 1))


@MANY
@given(st.data(), SHAPES.filter(len), SHAPES.map(lambda shape: shape[:2]))
def test_looking_up(data, shape, picks):
    (base, view), axis = data.draw(views(shape)), data.draw(st.integers(0, len(shape) - 1))
    ids = values(picks).astype(int) % (2 * shape[axis]) - shape[axis] if shape[axis] else np.zeros(0, int)
    key = (*[slice(None)] * axis, ids)
    check(lambda x: view(x)[key], lambda x: view(x)[key], base)


@pytest.mark.parametrize("op", [operator.floordiv, operator.mod, operator.xor, operator.le])
def test_integer_arithmetic(op):
    a, b = np.arange(-9, 9)[:, None] * 2**33 + 1, np.array([-7, -1, 1, 2, 5])
    found = op(rc.tensor(a), rc.tensor(b)).numpy()
    assert found.dtype == op(a, b).dtype and np.array_equal(found, op(a, b))


@pytest.mark.parametrize("shape", [(3, 121, 257), (1500, 9)])
def test_large_transposed_copies(schedule, shape):
    x = values(shape)
    assert np.array_equal(rc.tensor(x).mT.contiguous(), x.swapaxes(-1, -2))
    assert np.array_equal(rc.tensor(x).T.contiguous(), x.T)


@pytest.mark.parametrize("wrap", [lambda function: function, rc.replay], ids=["plain", "replayed"])
def test_large_transposed_operands(wrap, rng):
    def function(x):
        own = x.clone()
        own += own.mT
        return x.mT * x - x[0].T, own, x[..., :1].expand(x.shape) + x.mT.flip(2), x.long().mT + x

    function = wrap(function)
    for _ in range(5):  # past the calls that make a plan or a recording
        x = rng.integers(-99, 99, (2, 371, 371)).astype(np.float32)
        expected = x.mT * x - x[0].T, x + x.mT, x[..., :1] + x.mT[..., ::-1], x + x.mT
        assert all(map(np.array_equal, function(rc.tensor(x)), expected))


def test_a_tensor_used_twice_shared_weights_and_two_backward_passes():
    def function(x, w, tanh):
        hidden = tanh(x @ w)
        return tanh(hidden @ w) * hidden + x

    check(lambda *x: function(*x, rc.tanh), lambda *x: function(*x, np.tanh), (9, 5), (5, 5))
    layer, x = nn.Conv1d(5, 5, 3, padding="same"), rc.randn(2, 5, 9)
    loss = layer(layer(x)).square().sum()
    loss.backward(retain_graph=True)
    once = layer.weight.grad.numpy()
    loss.backward()
    assert_close(layer.weight.grad, 2 * once)
