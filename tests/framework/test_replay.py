import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F
from rmat_cl.runtime.merging import pair_products
from rmat_cl.runtime.recording import Recording, recording_into


def small_model():
    rc.manual_seed(1)
    model = nn.Sequential(nn.Linear(5, 9), nn.Tanh(), nn.Linear(9, 1))
    return model, optim.Adam(model.parameters(), lr=0.01)


def batches(count):
    rng = np.random.default_rng(0)
    return [(rc.tensor(rng.standard_normal((7, 5))), rc.tensor(rng.standard_normal((7, 1)))) for _ in range(count)]


def test_training_gives_the_same_bits_and_follows_the_learning_rate():
    def train(wrap):
        model, adam = small_model()
        calls = []

        @wrap
        def step(x, y):
            calls.append(1)
            adam.zero_grad()
            loss = F.mse_loss(model(x + 0.1 * rc.randn_like(x)), y)
            loss.backward()
            adam.step()
            return loss

        losses = []
        for x, y in batches(6):
            losses.append(step(x, y))
            adam.param_groups[0]["lr"] *= 0.5
        return [loss.item() for loss in losses], len(calls)

    plain, replayed = train(lambda function: function), train(rc.replay)
    assert replayed == (plain[0], 1)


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


@pytest.mark.parametrize(
    ("body", "cause"), [(lambda x: x.item(), "read a tensor back"), (lambda x: rc.tensor(1.0), "upload")]
)
def test_transfers_while_recording_are_refused(body, cause):
    with pytest.raises(RuntimeError, match=cause):
        rc.replay(body)(rc.ones(1))


def test_recordings_are_bounded_and_give_their_memory_back():
    device = rc.current_device()
    before = device.memory_stats().used
    run = rc.replay(lambda x, n: x + n)
    for n in range(50):
        run(rc.ones(1 << 18), n)
    assert device.memory_stats().used - before <= 17 << 20
    del run
    assert device.memory_stats().used <= before


def test_a_persistent_step_is_one_launch_with_the_same_result(schedule):
    blocks = [nn.TransformerBlock(64, 2, 96) for _ in range(2)]
    cache, step = F.Cache.empty(1, 9, 1, 1, 2, 32), rc.zeros(1, dtype=rc.int32)
    cache.fill(rc.randn(1, 9, 2, 32), rc.randn(1, 9, 2, 32))

    @rc.no_grad()
    def decode(x):
        for block in blocks:
            x = block.infer(x, F.Positions(9), lambda q, k, v: F.cached_attention(q, cache, step, (k, v)))
        return x

    merged = rc.replay(decode, persistent=True)
    merged(rc.randn(1, 1, 64))
    for _ in range(3):
        x = rc.randn(1, 1, 64)
        with rc.profile() as profile:
            found = merged(x)
        np.testing.assert_allclose(found.numpy(), decode(x).numpy(), atol=1e-6)
        assert schedule.is_cpu or list(profile.kernels) == ["persistent"]


def test_independent_products_share_a_launch(schedule):
    if schedule.is_cpu:
        pytest.skip("only the GPU schedule pairs products")
    x, first, second = rc.randn(40, 9), rc.randn(9, 9), rc.randn(50, 9)
    with recording_into(recording := Recording()):
        a, b = F.linear(x, first), F.linear(x, second)
        c = F.linear(a, second)
    pair_products(recording)
    x.copy_(rc.randn(40, 9))
    with rc.profile() as profile:
        recording.run()
    assert {name: launches for name, (launches, _) in profile.kernels.items()} == {"matmuls": 1, "matmul": 1}
    if schedule.kind == "gpu":  # only GPUs pair products unasked, and PoCL miscompiles barriers under a condition
        np.testing.assert_array_equal(b.numpy(), F.linear(x, second).numpy())
        np.testing.assert_array_equal(c.numpy(), F.linear(F.linear(x, first), second).numpy())
