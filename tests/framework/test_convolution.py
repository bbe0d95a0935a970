import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import reference
import rmat_cl as rc
from reference import assert_close, check
from rmat_cl import nn
from rmat_cl.nn import functional as F


def windows(x, size, step=1, sides=(0, 0), dilation=1, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), sides], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, dilation * (size - 1) + 1, 2)[:, :, ::step, ::dilation]


def conv1d(x, w, b, step=1, sides=(0, 0), dilation=1, groups=1):
    pairs = zip(np.split(windows(x, w.shape[2], step, sides, dilation), groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("bctk,ock->bot", *pair, optimize=True) for pair in pairs], 1) + b[:, None]


def check_conv1d(batch, inputs, outputs, length, size, step, padding, dilation, groups):
    check(
        lambda x, w, b: F.conv1d(x, w, b, step, padding, dilation, groups),
        lambda x, w, b: conv1d(x, w, b, step, (padding, padding), dilation, groups),
        (batch, inputs * groups, length),
        (outputs * groups, inputs, size),
        (outputs * groups,),
    )


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1, 1, 1, 1, 0, 1, 1),
        (3, 52, 121, 257, 3, 1, 20, 20, 1),
        (3, 170, 29, 57, 3, 1, 1, 1, 2),
        (2, 9, 52, 1500, 9, 9, 0, 1, 1),
        (3, 1, 1, 1500, 5, 1, 2, 1, 9),
        (3, 1, 2, 1500, 5, 1, 2, 1, 9),
    ],
)
def test_conv1d_at_ragged_sizes(schedule, sizes):
    check_conv1d(*sizes)


def test_conv1d_with_any_settings(schedule):
    @hypothesis.given(*(st.integers(1, most) for most in (3, 6, 6, 40, 4, 4, 7, 4, 3)))
    def run(batch, inputs, outputs, extra, size, step, padding, dilation, groups):
        check_conv1d(batch, inputs, outputs, dilation * (size - 1) + extra, size, step, padding - 1, dilation, groups)

    run()


@pytest.mark.parametrize(("padding", "sides"), [("valid", (0, 0)), ("same", (4, 5)), ("causal", (9, 0))])
def test_named_padding_on_a_transposed_input(schedule, padding, sides):
    check(
        lambda x, w, b: F.conv1d(x.mT, w, b, padding=padding, dilation=3),
        lambda x, w, b: conv1d(x.swapaxes(1, 2), w, b, sides=sides, dilation=3),
        (2, 20, 5),
        (6, 5, 4),
        (6,),
    )


def depthwise_conv2d(x, w, b, strides, padding, dilation):
    padded = np.pad(x, [(0, 0), (0, 0), *((zeros, zeros) for zeros in padding)])
    spans = [step * (taps - 1) + 1 for step, taps in zip(dilation, w.shape[2:], strict=True)]
    patches = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    patches = patches[:, :, :: strides[0], :: strides[1], :: dilation[0], :: dilation[1]]
    return np.einsum("bcrtij,cij->bcrt", patches, w[:, 0]) + b[:, None, None]


@pytest.mark.parametrize(
    ("shape", "window", "settings"),
    [
        ((3, 2, 41, 77), (3, 3), ((1, 1), (1, 1), (1, 1))),
        ((2, 3, 23, 3), (3, 3), ((1, 1), (4, 1), (2, 1))),  # a CPU turns it
        ((2, 5, 11, 40), (5, 7), ((3, 2), (0, 9), (1, 3))),  # its taps take several work-groups
    ],
)
def test_depthwise_conv2d(schedule, shape, window, settings):
    channels = shape[1]
    check(
        lambda x, w, b: F.conv2d(x, w, b, *settings, channels),
        lambda x, w, b: depthwise_conv2d(x, w, b, *settings),
        shape,
        (channels, 1, *window),
        (channels,),
    )


def test_a_depthwise_window_without_taps_is_refused():
    with pytest.raises(ValueError, match="expected"):
        F.conv2d(rc.ones(1, 2, 4, 4), rc.ones(2, 1, 3, 0), groups=2)


def test_a_causal_depthwise_filter_sees_no_later_element(schedule):
    layer = nn.Conv1d(3, 3, 5, padding="causal", groups=3)
    for _ in range(5):  # from the fourth call on, a plan launches it
        x = rc.randn(2, 3, 37)
        spoilt = x.masked_fill(rc.arange(37) >= 20, np.nan)
        np.testing.assert_array_equal(layer(spoilt).numpy()[..., :20], layer(x).numpy()[..., :20])


def test_the_layer_applies_the_next_activation_itself():
    model = nn.Sequential(nn.Conv1d(5, 6, 3), nn.LeakyReLU(0.2))
    w, b = (value.numpy() for value in model.parameters())
    check(model, lambda x: reference.leaky_relu(conv1d(x, w, b), 0.2), (2, 5, 20))
    assert model(rc.zeros(5, 20)).shape == (6, 18)


@pytest.mark.parametrize("groups", [1, 5])
def test_an_empty_batch_has_zero_gradients(schedule, groups):
    layer = nn.Conv1d(5, 5, 3, groups=groups)
    layer(rc.zeros(0, 5, 20, requires_grad=True)).sum().backward()
    assert_close(layer.weight.grad, np.zeros(layer.weight.shape))


def test_conv1d_names_what_is_wrong():
    with pytest.raises(ValueError, match=r"\[batch, 5, length\], got \(2, 20, 5\)"):
        nn.Conv1d(5, 6, 3)(rc.zeros(2, 20, 5))
    with pytest.raises(ValueError, match="window spans 9 elements, but the padded input has 8"):
        nn.Conv1d(5, 6, 3, dilation=4)(rc.zeros(2, 5, 8))
    with pytest.raises(ValueError, match="stride to be a whole number of at least 1"):
        nn.Conv1d(5, 6, 3, stride=0)


def largest(x):
    return np.take_along_axis(x, x.real.argmax(-1, keepdims=True), -1)[..., 0]


@pytest.mark.parametrize(("size", "step", "padding"), [(2, 2, 0), (5, 2, 2), (2, 3, 1)])
def test_pooling(schedule, size, step, padding):
    sides = padding, padding
    check(nn.AvgPool1d(size, step, padding), lambda x: windows(x, size, step, sides).mean(-1), (3, 9, 121))
    check(nn.MaxPool1d(size, step, padding), lambda x: largest(windows(x, size, step, sides, fill=-99)), (3, 9, 121))


@pytest.mark.parametrize("count", [1, 4, 13])
def test_adaptive_pooling(schedule, count):
    def pooled(x, pool):
        return np.stack([pool(x[..., at * 9 // count : -(-(at + 1) * 9 // count)]) for at in range(count)], -1)

    check(nn.AdaptiveAvgPool1d(count), lambda x: pooled(x, lambda part: part.mean(-1)), (2, 3, 9))
    check(nn.AdaptiveMaxPool1d(count), lambda x: pooled(x, largest), (2, 3, 9))
