import numpy as np
import pytest

import rmat_cl as rc

SOURCE = "kernel void shift(global float *x, int amount) { x[get_global_id(0)] += amount; }"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda: (np.zeros(1, np.float32), 1), "expects a tensor, got ndarray"),
        (lambda: (rc.zeros(1, dtype=rc.int32), 1), "expects a float32 tensor, got int32"),
        (lambda: (rc.zeros(1), 3.5), "expects `int amount`, got 3.5"),
        (lambda: (rc.zeros(1),), r"takes \(x, amount\), got 1"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(TypeError, match=cause):
        rc.kernel_from_source(SOURCE, "shift", group=1)(1, *arguments())


def test_a_backward_function_must_give_a_list():
    x = rc.ones(1, requires_grad=True)
    with pytest.raises(TypeError, match="must return a list of 1"):
        rc.record(x.detach().clone(), [x], lambda g: g).backward()
