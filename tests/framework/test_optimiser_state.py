"""Settings of optimisers and schedules, through files and under replay."""

import numpy as np
import pytest

import rmat_cl as rc
from replaying import same_either_way
from rmat_cl import nn, optim
from rmat_cl.optim import lr_scheduler


def new_sgd(lr=1.0):
    return optim.SGD([nn.Parameter(rc.zeros(1))], lr)


def test_a_rate_that_a_replayed_step_writes_applies_at_once(python_runs):
    def body(sgd, weight, rate):
        sgd.zero_grad()
        weight.sum().backward()
        rate[0].mul_(0.5)
        sgd.step()

    def program(wrap):
        weight, rate = nn.Parameter(rc.zeros(1)), rc.tensor(64.0)
        sgd = optim.SGD([weight], 1.0)
        step, found = wrap(lambda: body(sgd, weight, [rate])), []
        for call in range(10):
            if call == 4:
                sgd.param_groups[0]["lr"] = rate
            step()
            found.append(weight.item())
        return found

    assert same_either_way(program)[3:7] == [-4, -6, -7, -7.5]
    assert python_runs(body) == 10 + 4


def test_a_schedule_fills_a_rate_that_is_a_tensor():
    def program(wrap):
        rate = rc.tensor(1.0)
        sgd = new_sgd(rate)
        (weight,), schedule = sgd.param_groups[0]["params"], lr_scheduler.LambdaLR(sgd, lambda step: 0.5**step)
        step = wrap(lambda: (sgd.zero_grad(), weight.sum().backward(), sgd.step(), schedule.step()))
        return [(step(), rate.item(), weight.item())[1:] for _ in range(5)]

    assert same_either_way(program)[-1] == (1 / 32, -31 / 16)


def test_every_kind_of_setting_survives_a_file(tmp_path):
    own = {"name": "head", "warm_up": 100, "is_frozen": False, "layers": [1, 2], "scale": 0.1}
    saved = optim.Adam([{"params": [nn.Parameter([1.0])], "betas": [0.5, 0.75], **own}], rc.tensor(0.25))
    rc.save(saved.state_dict(), tmp_path / "state")
    rate = rc.tensor(1.0)
    resumed = optim.Adam([nn.Parameter([1.0])], rate)
    resumed.load_state_dict(rc.load(tmp_path / "state"))
    (group,) = resumed.param_groups
    assert repr({name: group[name] for name in own}) == repr(own)
    assert (group["betas"], rate.item(), group["lr"] is rate) == ((0.5, 0.75), 0.25, True)


class Halving:
    def __init__(self):
        self.factor = 2.0

    def __call__(self, step):
        self.factor /= 2
        return self.factor


class WarmUp(lr_scheduler.LRScheduler):
    """Keeps its own state, and then hands over to another schedule."""

    def __init__(self, optimizer):
        self.later, self.rates = lr_scheduler.StepLR(optimizer, 3, 0.5), []
        super().__init__(optimizer)

    def get_lr(self):
        if len(self.rates) < 4:
            self.rates.append((len(self.rates) + 1) / 4)
            return self.rates[-1:]
        self.later.step()
        return self.later.get_last_lr()


@pytest.mark.parametrize(
    "make",
    [
        WarmUp,
        lambda sgd: lr_scheduler.LambdaLR(sgd, Halving()),
        lambda sgd: lr_scheduler.SequentialLR(sgd, [lr_scheduler.ConstantLR(sgd), WarmUp(sgd)], [2]),
    ],
    ids=["subclass", "callable object", "nested"],
)
def test_a_schedule_with_state_of_its_own_resumes(make, tmp_path):
    def rates(resumes):
        schedule, found = make(new_sgd()), []
        for _ in range(12):
            if resumes:
                rc.save(schedule.state_dict(), tmp_path / "state")
                schedule = make(new_sgd())
                schedule.load_state_dict(rc.load(tmp_path / "state"))
            schedule.step()
            found += schedule.get_last_lr()
        return found

    assert rates(resumes=True) == rates(resumes=False)


def test_state_dicts_of_the_first_release_load():
    def bits(numbers):
        return np.array(numbers, np.float64).view(np.int64)

    sgd = new_sgd(rc.tensor(1.0))
    state = {"steps": np.array([3], np.int32), "state.0.momentum_buffer": np.ones(1, np.float32)}
    settings = {"momentum": 0.5, "dampening": 0, "weight_decay": 0, "nesterov": 1}  # a tensor's rate was left out
    sgd.load_state_dict(state | {f"groups.0.{name}": bits(value) for name, value in settings.items()})
    schedule = lr_scheduler.StepLR(sgd, 4, 0.5)
    schedule.load_state_dict({"last_epoch": np.array(3), "lrs": bits([0.5]), "base_lrs": bits([0.5])})
    schedule.step()
    assert (schedule.get_last_lr(), sgd.param_groups[0]["momentum"]) == ([0.25], 0.5)


def test_a_cosine_rises_from_where_another_schedule_left_the_rate():
    sgd = new_sgd()
    schedules = lr_scheduler.CosineAnnealingLR(sgd, 2, eta_min=0.5), lr_scheduler.ExponentialLR(sgd, 0.5)
    for schedule in schedules * 3:
        schedule.step()
    assert sgd.param_groups[0]["lr"] == pytest.approx((0.25 + 0.25) / 2)
