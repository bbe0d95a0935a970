"""What PyTorch's training loops use: optimisers, clipping, schedules and loaders."""

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.utils import data


def steps_taken(optimizer, x, before_each):
    values = []
    for prepare in before_each:
        optimizer.param_groups[0].update(prepare)
        x.grad = rc.full((1,), 2.0)
        optimizer.step()
        values.append(x.item())
    return values


def test_the_first_gradient_with_momentum_is_not_dampened():
    x = nn.Parameter(rc.zeros(1))
    assert steps_taken(optim.SGD([x], 1.0, dampening=0.75), x, [{}, {"momentum": 0.5}, {}]) == [-2, -4, -5.5]


@pytest.mark.parametrize("wrap", [rc.no_grad, rc.replay], ids=["no_grad", "replay"])
def test_a_step_runs_its_closure_with_gradients(wrap):
    x = nn.Parameter(rc.full((1,), 16.0))
    sgd = optim.SGD([x], 0.25)

    def closure():
        sgd.zero_grad()
        loss = x.square().sum()
        loss.backward()
        return loss

    step = wrap(lambda: sgd.step(closure))
    assert [step().item() for _ in range(5)] == [256, 64, 16, 4, 1]


def test_rmsprop():
    x = nn.Parameter(rc.zeros(1))
    found = steps_taken(optim.RMSprop([x], 1.0, alpha=0.75, momentum=0.5), x, [{}, {}])
    assert found == pytest.approx([-2, -3 - 2 / 1.75**0.5])


def test_clipping():
    x = nn.Parameter(rc.zeros(3))
    x.grad = rc.tensor([-4.0, 1.0, 3.0])
    nn.utils.clip_grad_value_([x], 2)
    assert x.grad.tolist() == [-2, 1, 2] and nn.utils.clip_grad_norm_([x], 1, norm_type=1).item() == 5
    assert x.grad.tolist() == pytest.approx([-0.4, 0.2, 0.4])


def test_plateau_lowers_the_rate_and_resumes(tmp_path):
    rates = []
    for measure in [3, 2, 2, np.nan, 2, 2, 2, 1, 1, 1]:
        sgd = optim.SGD([nn.Parameter(rc.zeros(1))], 1.0)
        schedule = optim.lr_scheduler.ReduceLROnPlateau(sgd, factor=0.5, patience=1, cooldown=1, min_lr=0.2)
        if rates:
            schedule.load_state_dict(rc.load(tmp_path / "state"))
        schedule.step(measure)
        rc.save(schedule.state_dict(), tmp_path / "state")
        rates += schedule.get_last_lr()
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [("ConstantLR", (0.5, 2), [0.5, 0.5, 1, 1]), ("CosineAnnealingWarmRestarts", (1, 2), [1, 1, 0.5, 1])],
)
def test_schedules(name, settings, expected):
    schedule = getattr(optim.lr_scheduler, name)(optim.SGD([nn.Parameter(rc.zeros(1))], 1.0), *settings)
    assert [(schedule.get_last_lr()[0], schedule.step())[0] for _ in range(4)] == pytest.approx(expected)


def test_a_loader_gives_each_sample_once_in_a_seeded_order():
    dataset = data.TensorDataset(np.arange(10.0)[:, None], rc.arange(10))
    first, second = data.random_split(dataset, [0.75, 0.25], rc.Generator().manual_seed(1))
    orders = []
    for seed in (1, 1, 2):
        rc.manual_seed(seed)
        batches = list(data.DataLoader(first, batch_size=3, shuffle=True, num_workers=2))
        assert [x.shape for x, _ in batches] == [(3, 1), (3, 1), (2, 1)] and all(x[:, 0].equal(y) for x, y in batches)
        orders.append(rc.cat([y for _, y in batches]).tolist())
    assert orders[0] == orders[1] != orders[2] and sorted(orders[2] + second.indices) == list(range(10))
    assert (
        len(data.DataLoader(first + second, 4, drop_last=True)) == 2 and (first + second)[-1][1] == second.indices[-1]
    )


def test_a_loader_takes_batches_from_its_samplers():
    chosen = data.BatchSampler(data.SubsetRandomSampler([7, 2, 4, 9, 0]), 2, drop_last=False)
    batches = [batch.tolist() for batch in data.DataLoader(range(10), batch_sampler=chosen)]
    assert list(map(len, batches)) == [2, 2, 1] and sorted(np.concatenate(batches)) == [0, 2, 4, 7, 9]


def test_a_loader_collates_arrays_numbers_and_text():
    samples = [{"x": np.full(2, at, float), "more": (at, f"bar {at}")} for at in range(3)]

    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(samples)

    for dataset in (samples, Stream()):
        batch, _ = data.DataLoader(dataset, 2)
        assert batch["x"].dtype is rc.float32 and batch["x"].tolist() == [[0, 0], [1, 1]]
        assert batch["more"][0].tolist() == [0, 1] and batch["more"][1] == ("bar 0", "bar 1")
    weighted = data.DataLoader(samples, 5, sampler=data.WeightedRandomSampler([0, 0, 1], 5))
    assert next(iter(weighted))["more"][0].tolist() == [2] * 5
