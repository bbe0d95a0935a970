"""Ops that skip their Python once they have seen their shapes, and small launches that wait for each other."""

import itertools
import signal
import sys

import numpy as np
import pytest

import rmat_cl as rc
from reference import random_arrays
from rmat_cl.launch import copies, plans
from rmat_cl.launch.derived import derived
from rmat_cl.launch.elementwise import map_new
from rmat_cl.launch.plans import planned
from rmat_cl.launch.tuning import following
from rmat_cl.runtime.drivers import backlog

CALLS = range(plans.PLAIN_CALLS + 3)
F = rc.nn.functional


def test_a_step_keeps_its_bits_under_plans(schedule):
    def gradients(seed):
        leaves = [rc.tensor(x, requires_grad=True) for x in random_arrays((3, 5, 8), (8, 8), (8,), seed=seed)]
        x, weight, bias = leaves
        y = F.linear(x.transpose(0, 1), weight, bias) * x[:, :1].transpose(0, 1)
        (y @ y.mT + 2).sum().backward()
        return [y.numpy(), *(leaf.grad.numpy() for leaf in leaves)]

    first = gradients(0)
    for seed in CALLS:
        gradients(seed + 1)
    np.testing.assert_equal(gradients(0), first)


def test_a_plan_skips_the_function_and_follows_its_arguments(python_runs):
    @planned
    def difference(a, b):
        return map_new("sub", "a - b", a=a, b=b), None, b, a.restride((2,), (1,), 1)

    for _ in CALLS:
        x = rc.tensor([1.0, 2, 3])
        assert difference(x, x)[0].tolist() == [0, 0, 0]
    a, b = rc.arange(20.0)[16:19], rc.tensor([5.0, 7, 9])
    y, nothing, same, view = difference(a, b)
    assert (y.tolist(), nothing, view.tolist()) == ([11, 10, 9], None, [17, 18])
    assert same is b and view.storage is a.storage
    assert python_runs(difference) == plans.PLAIN_CALLS + 1


def test_equal_numbers_of_other_types_and_signs_have_their_own_plans():
    flags, one = rc.tensor([True]), rc.ones(1)
    for _ in CALLS:
        assert [(flags * n).dtype for n in (True, 1, 1.0)] == [rc.bool, rc.int64, rc.float32]
        assert [np.signbit((one * zero).item()) for zero in (0.0, -0.0, np.float32(-0.0))] == [False, True, True]


def test_a_planned_write_counts():
    weight = rc.ones(3, requires_grad=True)
    for value in CALLS:
        x = rc.full((3,), float(value))
        loss = (x * weight).sum()
        x.fill_(7)
        with pytest.raises(RuntimeError, match="changed in place"):
            loss.backward()


def test_a_function_with_state_gets_no_plan():
    doubled = planned(lambda x: derived(lambda x: x + x, [x]) + 0)
    x = rc.zeros(3)
    for value in CALLS:
        assert doubled(x.fill_(value)).tolist() == [2 * value] * 3


def test_plans_keep_no_memory_and_are_bounded(monkeypatch, python_runs):
    monkeypatch.setattr(plans, "MAX_PLANS", 2)
    make = planned(lambda size: copies.zeros((size,), rc.current_device()))
    before = rc.current_device().memory_stats().used
    for size in (100, 200, 300, 100):
        for _ in CALLS:
            make(size)
    assert rc.current_device().memory_stats().used <= before
    assert python_runs(make) == 4 * (plans.PLAIN_CALLS + 1)


def test_a_planned_launch_reports_its_fault():
    a = rc.tensor([4])
    for _ in CALLS:
        assert (a // a).item() == 1
    with pytest.raises(ZeroDivisionError):
        (a // rc.tensor([0])).item()


def test_large_work_does_not_wait():
    x = rc.zeros(backlog.MAX_ELEMENTS)
    for _ in CALLS:
        x + 1
    assert rc.current_device().backlog.is_empty


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
@pytest.mark.skipif(not rc.current_device().holds_launches, reason="launches do not wait here")
def test_signals_lose_and_repeat_no_launch():
    device = rc.current_device()
    count, other = rc.zeros(1), rc.zeros(1)
    increment = rc.kernel_from_source("kernel void increment(global float *x) { *x += 1; }", "increment", group=1)
    increment(1, count)
    launch = increment._handle, (1,), (1,), [count.storage.buffer, count.offset]
    armed = []

    def handle(*_):
        if armed:
            if armed.pop():
                raise KeyboardInterrupt
            other.item()

    outer = signal.signal(signal.SIGALRM, handle)
    try:
        for turn in range(200):
            for _ in range(50):
                device.backlog.add(launch, 1)
            try:
                armed[:] = [turn % 2]
                signal.setitimer(signal.ITIMER_REAL, 2e-6 * (turn + 1))
                device.submit()
                armed.clear()
            except KeyboardInterrupt:
                pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer)
    assert count.item() == 1 + 200 * 50


@pytest.mark.parametrize("line", range(4))
def test_no_launch_is_overtaken_if_another_thread_submits_between_two_lines(line):
    """Threads change places there under a debugger."""
    device, x = rc.current_device(), rc.zeros(1)

    def interrupt(frame, event, _):
        if event == "line" and next(lines) == line:
            device.submit()
        return interrupt if frame.f_code is backlog.Backlog.add.__code__ else None

    outer = sys.gettrace()
    for value in CALLS:
        x.upload([value])
        lines = itertools.count()
        sys.settrace(interrupt)
        x.fill_(-1)
        sys.settrace(outer)
        assert x.item() == -1


def test_plans_outlast_a_tensors_move_but_not_a_tuning(python_runs):
    doubled = planned(lambda x: map_new("add", "a + b", a=x, b=x))
    x = rc.ones(1)
    for _ in CALLS:
        x.data = doubled(x)
    assert (x.item(), python_runs(doubled)) == (2 ** len(CALLS), plans.PLAIN_CALLS + 1)
    with following(x.device, {"elementwise.many": 1 << 30}):
        doubled(x)
    assert python_runs(doubled) == plans.PLAIN_CALLS + 2
