import math
import pickle

import numpy as np
import pytest

import rmat_cl as rc
from reference import assert_close, random_arrays
from rmat_cl import nn, optim
from rmat_cl.optim import lr_scheduler as schedules


def cosine(steps):
    return [(1 + math.cos(math.pi * step / steps)) / 2 for step in range(steps + 1)]


def warm_then_cosine(sgd):
    parts = [schedules.LinearLR(sgd, 0.25, total_iters=3), schedules.CosineAnnealingLR(sgd, 2)]
    return schedules.SequentialLR(sgd, parts, [3])


CASES = [
    (lambda sgd: schedules.LambdaLR(sgd, lambda step: 1 / (1 + step)), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    (lambda sgd: schedules.StepLR(sgd, 2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
    (lambda sgd: schedules.MultiStepLR(sgd, [1, 4], 0.5), [1, 0.5, 0.5, 0.5, 0.25]),
    (lambda sgd: schedules.ExponentialLR(sgd, 0.5), [1, 0.5, 0.25, 0.125, 0.0625]),
    (lambda sgd: schedules.LinearLR(sgd, 1.0, 0.0, 2), [1, 0.5, 0, 0, 0]),
    (lambda sgd: schedules.CosineAnnealingLR(sgd, 4), [*cosine(4), cosine(4)[3], 0.5]),
    (lambda sgd: schedules.OneCycleLR(sgd, 2, 6, pct_start=0.5, cycle_momentum=False), [0.08, 1.04, 2, 1.5, 0.5, 8e-6]),
    (warm_then_cosine, [0.25, 0.5, 0.75, 1, 0.5, 0]),
]


@pytest.mark.parametrize("wrap", [lambda step: step, rc.replay])
@pytest.mark.parametrize(("make", "rates"), CASES)
def test_the_rates_that_steps_really_use(make, rates, wrap):
    weight = nn.Parameter([0.0])
    sgd = optim.SGD([weight], lr=1.0)
    scheduler = make(sgd)

    @wrap
    def step():
        sgd.zero_grad()
        (-weight).sum().backward()
        sgd.step()
        scheduler.step()
        return weight + 0

    assert_close([step().item() for _ in rates], np.cumsum(rates))


@pytest.mark.parametrize(("make", "rates"), CASES)
def test_a_schedule_resumes_from_a_file(make, rates, tmp_path):
    first, second = (make(optim.SGD([nn.Parameter([0.0])], lr=1.0)) for _ in range(2))
    first.step()
    first.step()
    rc.save(first.state_dict(), tmp_path / "schedule.safetensors")
    second.load_state_dict(rc.load(tmp_path / "schedule.safetensors"))
    for rate in rates[2:]:
        assert second.get_last_lr() == pytest.approx([rate], abs=1e-5)
        second.step()


@pytest.mark.parametrize(("make", "rates"), CASES[1:])  # the first holds a lambda
def test_a_schedule_can_be_pickled(make, rates):
    scheduler = pickle.loads(pickle.dumps(make(optim.SGD([nn.Parameter([0.0])], lr=1.0))))
    scheduler.step()
    assert scheduler.get_last_lr() == pytest.approx([rates[1]])


def test_schedules_that_could_not_be_followed_are_refused():
    sgd = optim.SGD([nn.Parameter([0.0])], lr=1.0)
    decay = schedules.LambdaLR(sgd, lambda step: 0.5**step)
    with pytest.raises(TypeError, match="needs a measure"):
        schedules.SequentialLR(sgd, [decay, schedules.ReduceLROnPlateau(sgd)], [2])
    with pytest.raises(ValueError, match="ascending order"):
        schedules.SequentialLR(sgd, [decay] * 3, [4, 2])
    sgd.add_param_group({"params": [nn.Parameter([0.0])]})
    with pytest.raises(ValueError, match="add all groups before"):
        decay.step()


def test_one_cycle_moves_momentum_against_the_rate():
    adam = optim.AdamW([nn.Parameter([0.0])])
    scheduler, betas = schedules.OneCycleLR(adam, 1.0, 4, pct_start=0.5), []
    for _ in range(4):
        betas.append(adam.param_groups[0]["betas"][0])
        scheduler.step()
    assert betas == pytest.approx([0.95, 0.85, 0.9, 0.95])


@pytest.mark.parametrize(("momentum", "dampening", "nesterov"), [(0, 0, False), (0.9, 0.1, False), (0.9, 0, True)])
def test_sgd(schedule, momentum, dampening, nesterov):
    expected, *gradients = random_arrays(*[(257,)] * 5)
    weight, velocity = nn.Parameter(expected), None
    sgd = optim.SGD([weight], 0.1, momentum, dampening, 0.01, nesterov)
    for gradient in gradients:
        weight.grad = rc.tensor(gradient)
        sgd.step()
        g = gradient + 0.01 * expected
        velocity = g if velocity is None else momentum * velocity + (1 - dampening) * g
        expected = expected - 0.1 * (g + momentum * velocity if nesterov else velocity)
    assert_close(weight, expected)
