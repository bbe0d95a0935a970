"""Host and device memory stay flat over 20,000 training steps."""

import numpy as np
import psutil
import pytest

import rmat_cl as rc
from leaks import python_bytes
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.slow

STEPS, WARM_UP = 20_000, 2000
HOST_BYTES_ALLOWED = 16 << 20  # under 1 KB a step


def assert_flat(step):
    """`step` never reads back, so nothing but the runtime keeps the host from running ahead."""
    process, device = psutil.Process(), rc.current_device()
    host, reserved = [], []
    for number in range(STEPS + 1):
        step(number)
        if number >= WARM_UP and number % 1000 == 0:
            host.append(process.memory_info().rss)
            reserved.append(device.memory_stats().reserved)
    assert max(host) - host[0] < HOST_BYTES_ALLOWED
    assert max(reserved) == reserved[0]
    rc.synchronize()


def training_step(model):
    adam = optim.AdamW(model.parameters())

    def step(x, y):
        adam.zero_grad()
        F.mse_loss(model(x), y).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        adam.step()

    return step


def test_replayed_steps_on_data_that_stays_on_the_device():
    model = nn.Sequential(nn.RMAT(9, 16, 12, 2, 1), nn.Flatten(), nn.Linear(108, 1))
    train = training_step(model)
    step = rc.replay(lambda: train(rc.randn(8, 12, 9), rc.randn(8, 1)))
    assert_flat(lambda number: step())


@pytest.mark.parametrize("wrap", [lambda step: step, rc.replay], ids=["eager", "replayed"])
def test_uploaded_batches_of_varying_sizes(wrap):
    """More sizes than replay keeps, so that recordings come and go."""
    step = wrap(training_step(nn.Sequential(nn.Linear(9, 16), nn.Dropout(), nn.Linear(16, 1))))
    x = np.random.default_rng(0).random((100, 10), np.float32)

    def one(number):
        batch = x[: 40 + number // 20 % 60]
        step(rc.tensor(batch[:, 1:]), rc.tensor(batch[:, :1]))

    assert_flat(one)


def test_a_leak_of_views_or_of_text_would_be_seen():
    kept = [{"view": np.ones(1000)[:1], "text": str(number) * 1000} for number in range(1000, 2000)]
    with_them = python_bytes()
    kept.clear()
    assert with_them - python_bytes() > 1000 * (8000 + 4000)


def test_old_garbage_would_not_hide_a_leak():
    inner, outer = [np.ones(1 << 20)], [np.empty(1, object)]
    inner.append(inner)
    outer.append(outer)
    outer[0][0] = inner
    del inner, outer
    assert python_bytes() - python_bytes() < 1 << 20
