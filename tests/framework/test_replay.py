import copy
import dataclasses
import types

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F


def small_model():
    rc.manual_seed(1)
    model = nn.Sequential(nn.Linear(5, 9), nn.Tanh(), nn.Linear(9, 1))
    return model, optim.Adam(model.parameters(), lr=0.01)


def batches(count):
    rng = np.random.default_rng(0)
    return [(rc.tensor(rng.standard_normal((7, 5))), rc.tensor(rng.standard_normal((7, 1)))) for _ in range(count)]


def test_training_gives_the_same_bits_and_follows_the_learning_rate(python_runs):
    def train(wrap):
        model, adam = small_model()

        @wrap
        def step(x, y):
            adam.zero_grad()
            loss = F.mse_loss(model(x + 0.1 * rc.randn_like(x)), y)
            loss.backward()
            adam.step()
            return loss

        losses = []
        for x, y in batches(6):
            losses.append(step(x, y))
            adam.param_groups[0]["lr"] *= 0.5
        return [loss.item() for loss in losses], python_runs(step)

    plain, replayed = train(lambda function: function), train(rc.replay)
    assert replayed == (plain[0], 6 + 2)


@pytest.mark.parametrize("replay_update", [False, True])
def test_gradient_accumulation(replay_update):
    def train(wrap):
        model, adam = small_model()
        accumulate = wrap(lambda x, y: F.mse_loss(model(x), y).backward())
        update = (wrap if replay_update else lambda function: function)(lambda: (adam.step(), adam.zero_grad()))
        for number, batch in enumerate(batches(12), 1):
            accumulate(*batch)
            if number % 3 == 0:
                update()
        return model[0].weight.tolist()

    assert train(rc.replay) == train(lambda function: function)


def test_shapes_python_arguments_and_modes_record_anew():
    class Scale(nn.Module):
        factor = 2

        def forward(self, x):
            return x * (self.factor if self.training else -1)

    layer = Scale()
    run = rc.replay(lambda x, shift: layer(x) + shift)
    assert run(rc.ones(2), 0).tolist() == [2, 2]
    assert run(rc.ones(1), 0).tolist() == [2]
    assert run(rc.ones(1), 5).tolist() == [7]
    layer.eval()
    assert run(rc.ones(1), 5).tolist() == [4]
    layer.train()
    assert run(np.full(1, 3.0), 5).tolist() == [11]
    layer.factor = 10
    assert run(rc.ones(1), 5).tolist() == [15]


def test_freezing_records_anew():
    model, _ = small_model()
    step = rc.replay(lambda x: (model.zero_grad(), model(x).sum().backward()))
    step(rc.ones(1, 5))
    model[0].requires_grad_(False)
    step(rc.ones(1, 5))
    assert model[0].weight.grad is None
    assert model[2].weight.grad is not None


def test_writes_reach_the_callers_tensor():
    count = rc.replay(lambda x: x.copy_(x + 1))
    x = rc.zeros(1)
    for _ in range(3):
        count(x)
    assert x.item() == 3


def test_derived_values_follow_their_sources():
    weight = rc.ones(3)
    run = rc.replay(lambda x: x * rc.derived(rc.square, [weight]))
    assert run(rc.ones(3)).tolist() == [1, 1, 1]
    weight.fill_(3.0)
    assert run(rc.ones(3)).tolist() == [9, 9, 9]


def test_host_steps_run_each_time():
    seen = []

    @rc.replay
    def run(x):
        y = x * 2
        rc.host_step(lambda: seen.append(y.item()))
        return y + 1

    assert [run(rc.tensor(float(n))).item() for n in range(3)] == [1, 3, 5]
    assert seen == [0, 2, 4]


def test_a_function_that_reads_back_runs_plainly(caplog):
    run = rc.replay(lambda x: 2 * x.item())
    assert [run(rc.tensor(float(n))) for n in range(9)] == list(range(0, 18, 2))
    assert caplog.text.count("reads a tensor back") == 1


def test_constants_made_inside_start_afresh(python_runs):
    run = rc.replay(lambda x: rc.tensor([1.0]).add_(x))
    assert [run(rc.tensor(float(n))).item() for n in range(5)] == [1, 2, 3, 4, 5]
    assert python_runs(run) == 2


def test_recordings_are_bounded_and_give_their_memory_back():
    device = rc.current_device()
    before = device.memory_stats().used
    run = rc.replay(lambda x, n: x + n)
    for n in range(50):
        for _ in range(8):
            run(rc.ones(1 << 18), n)
    assert device.memory_stats().used - before <= 17 << 20
    del run
    assert device.memory_stats().used <= before


def test_a_persistent_step_is_one_launch_with_the_same_result(schedule):
    if not schedule.is_cpu and schedule.driver.endswith("3.0-rc2"):
        pytest.skip("PoCL 3.0 miscompiles the merged kernel's barriers; test_oclgrind.py checks its numbers")
    heads = min(2, schedule.units)  # more would get smaller work-groups
    blocks = [nn.TransformerBlock(64, heads, 96) for _ in range(2)]
    cache, step = F.Cache.empty(1, 9, 1, 1, heads, 64 // heads), rc.zeros(1, dtype=rc.int32)
    cache.fill(*rc.randn(2, 1, 9, heads, 64 // heads))

    @rc.no_grad()
    def decode(x):
        with F.decoding(F.Positions(9), lambda q, k, v: F.cached_attention(q, cache, step, (k, v))):
            for block in blocks:
                x = block(x)
        return x

    merged = rc.replay(decode, persistent=True)
    for _ in range(2):
        merged(rc.randn(1, 1, 64))
    for _ in range(3):
        x = rc.randn(1, 1, 64)
        with rc.profile() as profile:
            found = merged(x)
        np.testing.assert_allclose(found.numpy(), decode(x).numpy(), atol=1e-6)
        assert schedule.is_cpu or list(profile.kernels) == ["persistent"]


@pytest.mark.parametrize("start", [None, 0.0])
def test_state_that_a_module_rebinds_is_carried(start):
    class Total(nn.Module):
        def forward(self, x):
            self.total = x + (0 if self.total is None else self.total)
            return self.total

    layer = Total()
    layer.total = None if start is None else rc.zeros(())
    run = rc.replay(layer)
    assert [run(rc.tensor(2.0)).item() for _ in range(4)] == [2, 4, 6, 8]


def test_layers_made_inside_are_recorded_once(python_runs):
    run = rc.replay(lambda x: nn.Sequential(nn.LeakyReLU(0.5), nn.ReLU())[:1](x))
    assert [run(rc.tensor(-2.0)).item() for _ in range(5)] == [-1] * 5
    assert python_runs(run) == 2


def test_a_first_use_of_the_device_costs_no_further_call(python_runs):
    """It looks for the tuning file."""
    device = rc.current_device()
    x = rc.tensor(-2.0, device=rc.Device(device.handle, "cpu" if device.is_cpu else "gpu"))
    run = rc.replay(lambda x: x * 2)
    assert [run(x).item() for _ in range(5)] == [-4] * 5
    assert python_runs(run) == 2


def test_rebound_variables_are_followed():
    total, namespace = rc.zeros(()), {"scale": 1}

    @rc.replay
    @rc.no_grad()
    def add(x):
        nonlocal total
        total = total + x
        return total

    assert [add(rc.tensor(2.0)).item() for _ in range(3)] == [2, 4, 6]
    scaled = rc.replay(eval("lambda x: x * scale", namespace))
    assert scaled(total).item() == 6
    namespace["scale"] = 2
    assert scaled(total).item() == 12


def test_a_replayed_method_follows_its_instance():
    class Base(nn.Module):
        scale = 2

        @rc.replay
        def forward(self, x):
            return x * (self.scale if self.training else -1)

    class Shifted(Base):
        def forward(self, x):
            return super().forward(x) + 100

    layer, x = Shifted(), rc.ones(())
    assert [layer(x).item() for _ in range(2)] == [102, 102]
    assert layer.eval()(x).item() == 99
    layer.train().scale = 3
    assert layer(x).item() == 103
    twin = copy.copy(layer)
    twin.scale = 4
    assert (twin(x).item(), layer(x).item()) == (104, 103)


def test_a_part_that_is_read_but_never_called_may_be_replaced():
    class Shift(nn.Module):
        def forward(self, x):
            return x + self.part.bias

    layers = [Shift()]
    layers[0].part = nn.Linear(1, 1)
    run = rc.replay(lambda x: layers[0](x))
    run(rc.ones(1))
    layers[0].part.bias = nn.Parameter([5.0])
    assert run(rc.ones(1)).item() == 6


def test_dataclasses_go_in_and_out():
    @dataclasses.dataclass(frozen=True)
    class Batch:
        x: rc.Tensor
        scale: int

    run = rc.replay(lambda batch: Batch(batch.x * batch.scale, 1))
    results = [run(Batch(rc.tensor(x), scale)) for x, scale in [(1.0, 2), (2.0, 2), (2.0, 3)]]
    assert [result.x.item() for result in results] == [2, 4, 6]
    wrapped = rc.replay(lambda x: types.SimpleNamespace(y=x + 1))
    assert [result.y.item() for result in [wrapped(rc.tensor(x)) for x in (1.0, 2.0, 3.0)]] == [2, 3, 4]


def test_writes_show_through_an_alias():
    def program(wrap):
        x, other = rc.zeros(4), rc.zeros(4)
        pair = wrap(lambda a, b: a.add_(1) + b)
        found = [pair(x[:2], x[start : start + 2]).tolist() for start in (2, 2, 2, 1, 1, 2)]
        for run in (wrap(lambda a: x.add_(1) + a), wrap(lambda a: a.add_(1) + x)):
            found += [run(a).tolist() for a in (other, other, other, x, x[:], x[:], other)]
        return found, x.tolist(), other.tolist()

    assert program(rc.replay) == program(lambda function: function)


def test_an_interrupted_recording_is_dropped():
    interrupts = [KeyboardInterrupt]

    @rc.replay
    def run(x):
        y = x * 2
        if interrupts:
            raise interrupts.pop()
        return y + 1

    with pytest.raises(KeyboardInterrupt):
        run(rc.ones(()))
    assert [run(rc.tensor(x)).item() for x in (1.0, 2.0)] == [3, 5]


def test_derived_values_follow_a_host_step():
    weight, values = rc.ones(()), iter([2.0, 3.0])

    @rc.replay
    def run(x):
        rc.host_step(lambda: weight.fill_(next(values)))
        return x * rc.derived(rc.square, [weight])

    assert [run(rc.ones(())).item() for _ in range(2)] == [4, 9]


def test_an_actor_and_a_critic_in_any_order_give_the_same_bits():
    def train(wrap):
        critic, critic_adam = small_model()
        actor, target = nn.Sequential(nn.Linear(5, 5), nn.Dropout(0.2)), copy.deepcopy(critic)
        actor_sgd, start = optim.SGD(actor.parameters(), lr=0.01, momentum=0.9), copy.deepcopy(critic.state_dict())

        def fit_critic(x):
            critic_adam.zero_grad()
            F.mse_loss(critic(actor(x).detach()), rc.no_grad()(target)(x) + 1).backward()
            critic_adam.step()

        steps = [
            wrap(fit_critic),
            wrap(lambda x: critic(actor(x)).mean().backward()),
            wrap(lambda x: (actor_sgd.step(), actor_sgd.zero_grad())),
            wrap(lambda x: critic_adam.step()),
            wrap(lambda x: optim.soft_update(target, critic, 0.1)),
            lambda x: actor.train(not actor.training),
            lambda x: critic[0].requires_grad_(not critic[0].weight.requires_grad),
            lambda x: critic.zero_grad(set_to_none=len(x) == 7),
            lambda x: target.load_state_dict(start),
        ]
        rng = np.random.default_rng(0)
        for number in rng.integers(len(steps), size=400):
            steps[number](rc.randn(rng.choice([3, 7]), 5))
        return [x.tolist() for model in (actor, critic, target) for x in model.parameters()]

    assert train(rc.replay) == train(lambda function: function)
