import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import assert_close, check, random_arrays
from rmat_cl import nn
from rmat_cl.nn import functional as F


def magnitude(x):
    return np.where(x.real < 0, -x, x)


def huber(a, b, delta):
    error = magnitude(a - b)
    return np.where(error.real < delta, error**2 / 2, delta * (error - delta / 2))


def pinball(a, b, q):
    return (b - a) * np.where(a.real > b.real, q - 1, q)


def binary(p, target, positive=1):
    return -positive * target * np.log(p) - (1 - target) * np.log(1 - p)


@pytest.mark.parametrize(
    ("layer", "errors"),
    [
        (nn.L1Loss(), lambda a, b: magnitude(a - b)),
        (nn.HuberLoss(delta=0.7), lambda a, b: huber(a, b, 0.7)),
        (nn.SmoothL1Loss(beta=0.5), lambda a, b: huber(a, b, 0.5) / 0.5),
        (nn.QuantileLoss(0.8), lambda a, b: pinball(a, b, 0.8)),
        (nn.BCEWithLogitsLoss(), lambda a, b: binary(reference.sigmoid(a), b)),
    ],
)
def test_elementwise_losses(layer, errors):
    check(layer, lambda a, b: errors(a, b).mean(), (9, 52), np.linspace(0, 1, 9 * 52).reshape(9, 52))
    with pytest.raises(ValueError, match=r"shape \(9, 1\), got \(9,\)"):
        layer(rc.zeros(9, 1), rc.zeros(9))


def test_several_quantiles():
    levels = np.array([0.1, 0.5, 0.9])
    check(nn.QuantileLoss(levels, "none"), lambda a, b: pinball(a, b[:, None], levels), (52, 3), (52,))


def test_binary_cross_entropy(rng):
    p, target, weight = rng.uniform(0.01, 0.99, (3, 121))
    check(nn.BCELoss(rc.tensor(weight), "sum"), lambda a, b: (weight * binary(a, b)).sum(), p, target)
    assert F.binary_cross_entropy(rc.tensor([0.0, 1.0]), rc.ones(2), reduction="none").tolist() == [100, 0]


def test_logits_of_any_size_and_a_positive_weight():
    found = F.binary_cross_entropy_with_logits(rc.tensor([-500.0, 500.0]), rc.ones(2), reduction="none")
    assert found.tolist() == [500, 0]
    layer = nn.BCEWithLogitsLoss(pos_weight=rc.full((52,), 3.0))
    check(layer, lambda a, b: binary(reference.sigmoid(a), b, 3).mean(), (52,), np.linspace(0, 1, 52))


def cross_entropy(x, target, weight, reduction="mean", smoothing=0.0):
    logs, counted = np.log(reference.softmax(x)) * weight, target != -100
    ids = np.where(counted, target, 0)
    errors = counted * -((1 - smoothing) * logs[np.arange(len(x)), ids] + smoothing * logs.mean(1))
    return {"none": errors, "sum": errors.sum(), "mean": errors.sum() / (counted * weight[ids]).sum()}[reduction]


@pytest.mark.parametrize("classes", [1, 9, 52, 1500])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(schedule, classes, reduction, rng):
    target = np.where(rng.random(121) < 0.2, -100, rng.integers(classes, size=121))
    check(
        lambda x: F.cross_entropy(x, rc.tensor(target), reduction=reduction),
        lambda x: cross_entropy(x, target, np.ones(classes), reduction),
        (121, classes),
    )


def test_cross_entropy_with_weights_smoothing_and_more_axes(schedule, rng):
    target, weight = rng.integers(9, size=(4, 5)), rng.uniform(0.5, 2, 9)
    target[1, 2] = -100
    layer = nn.CrossEntropyLoss(rc.tensor(weight), label_smoothing=0.1)
    check(
        lambda x: layer(x, rc.tensor(target)),
        lambda x: cross_entropy(x.swapaxes(1, 2).reshape(20, 9), target.ravel(), weight, smoothing=0.1),
        (4, 9, 5),
    )


def test_probability_targets_and_nll_agree_with_class_targets(rng):
    x, target = rc.tensor(*random_arrays((52, 9))), rc.tensor(rng.integers(9, size=52))
    expected = F.cross_entropy(x, target)
    assert_close(F.cross_entropy(x, F.one_hot(target, 9).float()), expected)
    assert_close(nn.NLLLoss()(x.log_softmax(1), target), expected)


@pytest.mark.parametrize("bad", [-1, 9, 2**40])
def test_cross_entropy_refuses_a_bad_target(bad):
    with pytest.raises(IndexError, match="out of range for an axis of size 9"):
        F.cross_entropy(rc.zeros(2, 9), rc.tensor([0, bad])).item()
    with pytest.raises(ValueError, match=r"targets of shape \(2, 9\)"):
        F.cross_entropy(rc.zeros(2, 5, 9), rc.zeros(2, 5, dtype=rc.int64))


@pytest.mark.parametrize("size", [9, 100_003])
def test_dropout_scales_what_it_keeps_and_reuses_its_mask(schedule, size):
    x = rc.ones(size, requires_grad=True)
    y = F.dropout(x, 0.2)
    y.backward(rc.ones(size))
    assert set(y.tolist()) <= {0, 1.25}
    assert abs(y.numpy().mean() - 1) < 2 / size**0.5
    assert x.grad.tolist() == y.tolist()


def test_dropout_is_fresh_under_replay_and_off_in_eval_mode():
    layer, x = nn.Dropout(), rc.ones(257)
    run = rc.replay(lambda x: layer(x))
    assert len({tuple(run(x).tolist()) for _ in range(3)}) == 3
    layer.eval()
    assert run(x).tolist() == x.tolist()
    assert not F.dropout(x, 1.0).numpy().any()
