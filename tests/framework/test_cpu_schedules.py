"""Shapes at which a CPU changes its schedule."""

import itertools

import numpy as np
import pytest

import rmat_cl as rc
from reference import assert_close, check, random_arrays
from rmat_cl.nn import functional as F


@pytest.mark.parametrize(("length", "size", "padding"), [(120, 25, 0), (37, 5, 2), (3, 4, 2), (70, 40, 20)])
def test_moving_average(length, size, padding):
    def expected(x):
        padded = np.pad(x, [(0, 0), (0, 0), (padding, padding)])
        return np.lib.stride_tricks.sliding_window_view(padded, size, 2).mean(-1)

    check(lambda x: F.avg_pool1d(x, size, 1, padding), expected, (2, 3, length))


def test_rows_shorter_than_a_vector():
    arrays = random_arrays((3, 401), (3, 401), (3, 401))
    stacked = rc.stack([rc.tensor(array) for array in arrays], -1)
    expected = np.stack(arrays, -1)
    assert np.array_equal(stacked.numpy(), expected)
    assert np.array_equal((stacked * stacked[:1, :1]).numpy(), expected * expected[:1, :1])
    assert_close(stacked.mean(-1).numpy(), expected.astype(np.float64).mean(-1))


@pytest.mark.parametrize("shape", [(2, 3, 6, 37), (2, 3, 9000)])
def test_any_order_of_short_axes_and_a_long_one(shape):
    (array,) = random_arrays(shape)
    x = rc.tensor(array)
    for order in itertools.permutations(range(len(shape))):
        expected = array.transpose(order)
        assert np.array_equal((x.permute(order) + x.permute(order)[..., :1]).numpy(), expected + expected[..., :1])


def test_every_length_of_a_partial_vector_leaves_its_neighbours_alone():
    (array,) = random_arrays((5, 40))
    for length in range(1, 34):
        found = rc.zeros(5, 40)
        found[:, 1 : length + 1] = rc.tensor(array)[:, :length]
        assert np.array_equal(found.numpy(), np.pad(array[:, :length], [(0, 0), (1, 39 - length)]))


def test_a_weight_gradient_of_more_terms_and_outputs_than_a_work_item_keeps():
    x, g = random_arrays((3, 170, 150), (3, 133, 148))
    weight = rc.zeros(133, 170, 3).requires_grad_()
    bias = rc.zeros(133).requires_grad_()
    F.conv1d(rc.tensor(x), weight, bias).backward(rc.tensor(g))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), 3, 2)
    assert_close(weight.grad.numpy(), np.einsum("bot,bctk->ock", g, windows, optimize=True))
    assert_close(bias.grad.numpy(), g.astype(np.float64).sum((0, 2)))


@pytest.mark.parametrize(("height", "width", "stride"), [(9, 2, (1, 1)), (3, 11, (1, 1)), (12, 5, (2, 1))])
def test_conv2d_along_its_longer_side(height, width, stride):
    def expected(x, w):
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 5), (2, 3))[:, :, :: stride[0], :: stride[1]]
        return np.einsum("bcyxij,ocij->boyx", windows, w)

    check(lambda x, w: F.conv2d(x, w, None, stride, (1, 2)), expected, (2, 3, height, width), (5, 3, 3, 5))


@pytest.mark.parametrize(("rows", "depth"), [(2100, 131), (40_000, 7), (3, 90_001)])
def test_a_large_matrix_and_a_vector(rows, depth):
    for product in (lambda x, v: x @ v[:, 1], lambda x, v: v[:, 0] @ x.T, lambda x, v: x[:, :1] @ v[:, :1].T):
        check(product, product, (rows, depth), (depth, 2))


@pytest.mark.parametrize("window", [(3, 7), (2, 5), (12, 2), (12, 7)])
def test_conv2d_with_a_filter_that_spans_most_of_a_side(window):
    def expected(x, w):
        return np.einsum("bcyxij,ocij->boyx", np.lib.stride_tricks.sliding_window_view(x, window, (2, 3)), w)

    check(F.conv2d, expected, (2, 3, 12, 7), (5, 3, *window))


def test_looking_up_along_an_expanded_axis_copies_no_repeats():
    rows, keys = np.arange(50)[:, None], np.random.default_rng(0).integers(-50, 50, (50, 3))
    check(
        lambda k: k.unsqueeze(1).expand(2, 50, 50, 4)[:, rows, keys],
        lambda k: np.broadcast_to(k[:, None], (2, 50, 50, 4))[:, rows, keys],
        (2, 50, 4),
    )
    device = rc.current_device()
    expanded = rc.zeros(8, 1, 50, 64).expand(8, 50, 50, 64)
    before = device.memory_stats(reset_peak=True).used
    expanded[:, rows, keys]
    assert device.memory_stats().peak - before < expanded.numel()  # a quarter of its bytes


@pytest.mark.parametrize(
    ("height", "width", "down", "across"), [(9, 6, 5, 5), (2, 11, 5, 3), (7, 1, 3, 3), (1, 1, 5, 5)]
)
def test_conv2d_with_enough_channels_for_winograd(height, width, down, across):
    def expected(x, w, b):
        padded = np.pad(x, [(0, 0), (0, 0), (down // 2,) * 2, (across // 2,) * 2])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (down, across), (2, 3))
        return np.einsum("bcyxij,ocij->boyx", windows, w, optimize=True) + b[:, None, None]

    shapes = (2, 64, height, width), (65, 64, down, across), (65,)
    check(lambda x, w, b: F.conv2d(x, w, b, padding="same"), expected, *shapes)


def test_skipping_zeros_changes_no_bit_and_hides_no_nan():
    x, weight = random_arrays((61, 1555), (70, 1555))
    sparse = np.where(x > 2, x, 0)
    found = F.linear(rc.tensor(sparse), rc.tensor(weight), rc.zeros(70)).numpy()
    assert_close(found, sparse.astype(np.float64) @ weight.T)
    among_dense = np.where(np.arange(61)[:, None] % 2, x, sparse)
    assert np.array_equal(F.linear(rc.tensor(among_dense), rc.tensor(weight), rc.zeros(70)).numpy()[::2], found[::2])
    sparse[:, 900] = 0
    weight[67, 900] = np.inf
    sparse[3, 1554] = np.nan
    spoiled = F.linear(rc.tensor(sparse), rc.tensor(weight), rc.zeros(70)).numpy()
    assert np.array_equal(np.isnan(spoiled), (np.arange(61) == 3)[:, None] | (np.arange(70) == 67))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 37, 15), (35, 3, 1), (19, 1, 21), (2, 9, 2)])
def test_a_batch_of_thin_products(rows, depth, columns):
    check(rc.matmul, np.matmul, (33, rows, depth), (33, depth, columns))
    check(lambda a, b: a @ b.mT, lambda a, b: a @ b.swapaxes(1, 2), (33, rows, depth), (33, columns, depth))


@pytest.mark.parametrize(("size", "step", "padding"), [(3, 1, 1), (4, 2, 2), (40, 2, 20)])
def test_max_pooling_takes_the_first_of_equals_and_keeps_nan(size, step, padding):
    values = np.random.default_rng(0).choice(np.float32([-np.inf, -1, -0.0, 0.0, np.inf]), (1, 3, 53))
    values[0, 1] = -np.inf
    values[0, 2, 17] = np.nan
    x = rc.tensor(values, requires_grad=True)
    y = F.max_pool1d(x, size, step, padding)
    y.sum().backward()
    starts = np.arange(y.shape[-1]) * step - padding
    winners = np.stack([max(at, 0) + values[0, :, max(at, 0) : at + size].argmax(-1) for at in starts], -1)
    assert y.numpy().tobytes() == np.take_along_axis(values[0], winners, -1).tobytes()
    assert np.array_equal(x.grad.numpy()[0], [np.bincount(row, minlength=53) for row in winners])
