"""Ops' declarations: what a tracer reads, and what mypy and editors are told."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl.nn import functional as F
from rmat_cl.ops.registry import trace, tracing


def test_a_tracer_reads_each_primitive_once_with_its_inputs_and_attributes():
    x = rc.ones(2, 3)
    weight = rc.ones(4, 3)
    calls = []

    def watch(call):
        calls.append(call)
        return call.run()

    y = trace(watch, lambda: (F.linear(x, weight, activation="relu") + 1).mean(-1))
    assert [call.name for call in calls] == ["linear", "elementwise", "sum"]
    assert list(calls[0].inputs) == ["x", "weight"] and calls[0].inputs["weight"] is weight
    assert calls[0].attributes == {"bias": None, "activation": "relu", "slope": 0.01}
    assert calls[1].attributes == {"formula": "add"}
    assert calls[2].attributes == {"axes": [1], "keepdim": False, "correction": 0}
    np.testing.assert_array_equal(y.numpy(), [4, 4])


def test_tracing_ends_with_an_error():
    with pytest.raises(ZeroDivisionError):
        trace(lambda call: 1 / 0, rc.ones(1).exp)
    assert tracing.tracer is None


def test_the_stubs_are_current(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["write_stubs.py", "--check"])
    script = runpy.run_path(str(Path(__file__).parents[2] / ".ci" / "write_stubs.py"))
    assert script["main"]() == 0
