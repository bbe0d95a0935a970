"""Generated programs that read and change Python state give the same, replayed or plain."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmat_cl as rc

PRELUDE = """
import collections, random, types
import numpy as np
import rmat_cl as rc
from rmat_cl import nn

class Box:
    shared = 1
    def __init__(self):
        self.value, self._inner, self.items = 1, 1, [1, 1]
        self.held = rc.ones(())
    inner = property(lambda self: self._inner, lambda self, value: setattr(self, "_inner", value))

def closure():
    cell = 1
    def put(value):
        nonlocal cell
        cell = value
    return lambda: cell, put

get, put = closure()
number, box, other, table = 1, Box(), Box(), {"key": 1}
space, array, queue = types.SimpleNamespace(value=1), np.ones(2), collections.deque([1], maxlen=2)
layer, total, dice, counter = nn.LeakyReLU(1), rc.zeros(()), random.Random(0), iter(range(10**6))
def helper():
    return number
def everything():
    return [number, Box.shared, get(), *table.items(), space.value, *array, *queue, layer.negative_slope,
            total.item(), vars(box), vars(other), dice.getstate()]
"""
PLACES = [
    *("number", "box.value", "box.inner", "box.items[0]", "other.value", "given.value", "Box.shared"),
    *("box.shared", "table['key']", "space.value", "array[0]", "layer.negative_slope"),
]
READS = st.sampled_from(
    [
        *PLACES,
        *("get()", "helper()", "len(box.items)", "sum(queue)", "table.get('new', 0)", "array.sum()", "k"),
        *("getattr(other, 'new', 0)", "sum(n for n in box.items)", "dice.randrange(3)", "next(counter) // 9"),
    ]
)
VALUES = st.one_of(
    st.sampled_from(["0", "1", "2", "1.0", "True"]),
    st.builds("({} + 1) % 3".format, READS),
)
WRITES = st.one_of(
    st.builds("{} = {}".format, st.sampled_from([*PLACES, "table['new']", "other.new"]), VALUES),
    st.builds("{}({})".format, st.sampled_from(["put", "queue.append", "box.items.append"]), VALUES),
    st.sampled_from(["box, other = other, box", "box = Box()", "total = total + 1", "total.add_(1)"]),
    st.sampled_from(["box.held = box.held + total", "total = other.held", "box.held, total = total, box.held"]),
)
COMPUTES = st.one_of(
    st.builds("y = y * 0.5 + float({})".format, READS),
    st.sampled_from(
        ["y = layer(-y)", "y = y + total", "x.add_(1)", "y = y + x.item()", "y = y + box.held", "other.held = y"]
    ),
)
SIMPLE = st.one_of(COMPUTES, COMPUTES, WRITES)
STATEMENTS = st.one_of(SIMPLE, st.builds("if {} == 2: {}".format, READS, SIMPLE))
BETWEEN = st.tuples(st.one_of(WRITES, st.sampled_from(["k = 2", "k = 1", "given = other"])), st.integers(1, 4))


@pytest.mark.slow_on_cpu
@settings(max_examples=300)
@given(st.lists(STATEMENTS, min_size=1, max_size=5), st.lists(BETWEEN, max_size=6))
def test_generated_programs(statements, between):
    body = "".join(f"    {line}\n" for line in ["global number, box, other, total", "y = x * 1", *statements])
    source = f"{PRELUDE}\nk, given = 1, box\ndef step(x, given, k):\n{body}    return y"

    def program(wrap):
        names = {"__name__": "generated"}
        exec(source, names)
        step, seen = wrap(names["step"]), []
        for change, calls in [("pass", 4), *between]:
            exec(change, names)
            for _ in range(calls):
                x = rc.tensor(float(len(seen)))
                y = step(x, names["given"], names["k"])
                seen.append(repr((x.item(), y.item(), names["everything"]())))
        return seen

    assert program(rc.replay) == program(lambda function: function)
