"""A replay joins, drops and reorders launches, and still gives the plain function's bits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F
from rmat_cl.ops.elementwise import apply

SIDE = 20


def normal(seed, *shape):
    return rc.tensor(np.random.default_rng(seed).standard_normal(shape or (SIDE, SIDE)))


def bits(tensors):
    """Which NaN comes out is up to the compiler."""
    arrays = [x.numpy() for x in tensors]
    return [(x.shape, np.where(x != x, np.nan, x).tobytes()) for x in arrays]


def launches(function, *arguments):
    """The names of a replay's launches, after checking its results."""
    replayed = rc.replay(function)
    for _ in range(3):
        replayed(*arguments)
    with rc.profile() as profile:
        found = replayed(*arguments)
    assert bits([found]) == bits([function(*arguments)])
    assert not profile.unfused
    return [name for name, _ in profile.events]


def test_a_chain_is_one_launch_and_rounds_after_each_op():
    assert launches(lambda a, b, c: (a * b + c).relu() * 3, normal(0), normal(1), normal(2, SIDE)) == ["mul_add_relu"]


def test_a_product_takes_the_ops_after_it():
    weight = normal(1)
    assert launches(lambda x: x + (x @ weight).relu(), normal(0)) == ["gemm_relu_add"]


@pytest.mark.slow
def test_a_convolution_takes_the_ops_after_it():
    layer = nn.Conv1d(6, 6, 3, padding=1).requires_grad_(False)
    assert launches(lambda x: x + layer(x).relu(), normal(0, 2, 6, 37)) == ["conv1d_relu_add"]


def test_a_kernel_with_barriers_takes_the_ops_after_it(schedule):
    assert launches(lambda x, y: F.layer_norm(x, (19,)) * y, normal(0, 10, 19), normal(1, 10, 19)) == ["layer_norm_mul"]


def test_a_reduction_takes_the_ops_before_it():
    assert launches(lambda x, row: (x * row).mean(1), normal(0), normal(1, SIDE)) == ["mul_mean_rows"]


def test_a_sum_of_many_short_columns_takes_the_ops_around_it(schedule):
    x, row = normal(0, 3, 1024 * schedule.units), normal(1, 1024 * schedule.units + 1)
    aligned, unaligned = row[:-1], row[1:]
    assert launches(lambda x, row: (x * row).sum(0), x, aligned)[0] == "mul_sum_columns"
    assert launches(lambda x, row: x.sum(0).relu() + row, x, aligned)[0].startswith("sum_columns_relu")
    assert launches(lambda x: (x * unaligned).sum(0) + x.sum(0).relu() * unaligned, x)  # the same bits, however joined


def test_a_broadcast_operand_is_computed_where_it_is_read():
    assert launches(lambda x, row: x + row * 3, normal(0), normal(1, SIDE)) == ["mul_add"]


def test_unread_and_constant_values_cost_no_launch():
    assert launches(lambda x: (x.cumsum(0), x + (rc.ones(SIDE) * 2).exp())[1], normal(0)) == ["add"]


def test_the_same_work_is_done_once_unless_its_input_changes():
    def run(x):
        y = x.cumsum(0)
        first = y.cumsum(0) * y.cumsum(0)
        y[3].mul_(2)
        return first + y.cumsum(0)

    assert sum(name == "cumsum" for name in launches(run, normal(0))) == 3


def test_an_unread_fault_is_still_raised():
    run = rc.replay(lambda a, b: ((a + 1) // b, a * 2)[1])
    for _ in range(4):
        assert run(rc.tensor([4]), rc.tensor([2])).item() == 8
    with pytest.raises(ZeroDivisionError):
        run(rc.tensor([4]), rc.tensor([0])).item()


def test_independent_products_share_a_launch_on_a_gpu():
    first, second = normal(1), normal(2, 50, SIDE)
    names = launches(lambda x: F.linear(F.linear(x, first), F.linear(second, x)), normal(0))
    assert len(names) == (2 if rc.current_device().kind == "gpu" else 3)


def test_arguments_may_lie_anywhere_and_results_are_the_callers():
    whole = normal(0, 1 << 21)  # in a buffer of its own
    run = rc.replay(lambda x: x * 2 + 1)
    parts = [whole[start : start + 8] for start in (0, 16, 32, 3, 64, 1)] + [normal(1, 8), whole[-8:]]
    results = [run(x) for x in parts]
    assert bits(results) == bits([x * 2 + 1 for x in parts])


def test_repeat_is_as_many_calls(python_runs):
    total, weight = rc.zeros(3), rc.ones(3)
    add = rc.replay(lambda: total.add_(rc.derived(rc.square, [weight])))
    add.repeat(7)
    weight.fill_(2)
    add.repeat(5)
    assert total.tolist() == [27] * 3
    assert python_runs(add) == 2
    grow = rc.replay(lambda: weight.copy_(rc.derived(rc.square, [weight]) - weight + 1))
    grow.repeat(5)
    assert weight[0].item() == 3263443


def test_packed_arguments_reach_their_kernel():
    """As on NVIDIA's driver."""
    native = rc.current_device()
    device = rc.Device(native.handle)
    device.packs_arguments = True
    source = """kernel void mix(global long *out, uchar flag, global const int *x, long big, global const int *y,
                                float scale, global const int *absent) {
        *out = absent ? 0 : flag + big + (long)(scale * *x) - *y;
    }"""
    mix = rc.kernel_from_source(source, "mix", group=1, device=device)

    @rc.replay
    def run(x, y):
        out = rc.empty(1, dtype=rc.int64, device=device)
        mix(1, out, True, x, 1 << 40, y, 2.5, None)
        return out

    large = rc.tensor(np.arange(1 << 21), rc.int32, device)
    small = rc.tensor(np.arange(64), rc.int32, device)
    for x, y in [(small, small), (small, large), (large, small), (large, large), (small, small)] * 2:
        assert run(x[16:17], y[32:33]).item() == 1 + (1 << 40) + 40 - 32


# Each line makes {v} from earlier square matrices {a} and {b}, or writes to one of those.
LINES = [
    *("{v} = {a} * {b}", "{v} = {a} + {b}", "{v} = {a} * 0.3 - {b}", "{v} = {a}.tanh()", "{v} = F.gelu({a})"),
    *("{v} = {a}.T + {b}", "{v} = {a} * ({b}[3] + 1)", "{v} = {a} - {b}[:, 2:3].exp()", "{v} = {a}.flip(1) * 2"),
    *("{v} = rc.where({a} > {b}, {a}, 0.5)", "{v} = ({a}.long() % 3).float() + {b}", "{v} = {a}.clone()"),
    *("{v} = {a} @ {b} * 0.2", "{v} = F.linear({a}, w) + {b}", "{v} = F.layer_norm({a}, (SIDE,)) * {b}"),
    *("{v} = {a} - {b}.mean(1, keepdim=True)", "{v} = {a} * {b}.mean()", "{v} = {a} + rc.ones(SIDE) * 2"),
    *("{v} = rc.cat([{a}[:8] * 2, {b}[8:]])", "{v} = {a} + state", "{v} = {a} + rc.rand_like({b})"),
    *("{v} = {a} * 1; {v} += {b}", "{v} = {a} * 1; {v}[1:] = {v}[:-1] * {b}[1:]", "{v} = {a} + 1; {v}[4].mul_(3)"),
    "{v} = {a} + ({a} * {b}).sum(0) * 0.1",
    "{v} = {a} * ({a} - {b}).mean(1).abs()",
    "{v} = ({a} @ {b}).T.contiguous() * 0.2",
    "{v} = F.batch_norm({a}, None, None, training=True) + {b}.T",
    "{v} = F.dropout({a}, 0.3) + {b}",
    "{v} = {a}.tanh() * {b} + {a}.tanh()",
    "state.copy_({a}.detach().T * 0.5); {v} = {b} + state",
    "total += {a}.detach(); {v} = {b} + total",
    "{v} = {a} * 2; rc.host_step(lambda x={v}: seen.append(x.numpy().tobytes()))",
]
PROGRAMS = st.lists(st.tuples(st.sampled_from(LINES), st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=7)


def check_program(lines, trains):
    body = ["w.grad = None", "v1 = x * w"]
    for number, (line, near, far) in enumerate(lines, 2):
        body.append(line.format(v=f"v{number}", a=f"v{max(number - 1 - near, 0)}", b=f"v{far % number}"))
    last = f"v{len(lines) + 1}"
    if trains:
        body.append(f"F.mse_loss({last} + v1, v0).backward()")
    body.append(f"return {last}.detach(), v{len(lines) // 2 + 1}.detach()[1]")
    source = "def step(x, v0, total):\n" + "".join(f"    {line}\n" for line in body)

    def program(wrap):
        rc.manual_seed(0)
        names = {"__name__": "generated", "rc": rc, "F": F, "SIDE": SIDE, "seen": []}
        names |= {"w": normal(100).requires_grad_(trains), "state": normal(101)}
        exec(source, names)
        step, results = wrap(names["step"]), []
        for call in range(5):
            total = normal(call + 20)
            results += *step(normal(call), normal(call + 10), total), total
            results += [names["state"].clone(), *[names["w"].grad] * trains]
        return bits(results), names["seen"]

    assert program(rc.replay) == program(lambda function: function), source


@pytest.mark.slow
@settings(max_examples=8)
@given(PROGRAMS, st.booleans())
def test_generated_programs(lines, trains):
    check_program(lines, trains)


@pytest.mark.slow
def test_formulas_give_their_own_bits_between_others():
    names = ["lerp", "gelu_tanh", "silu", "softplus", "huber", "logistic", "sin"]  # sums of products
    a, b = normal(0, 4096), normal(1, 4096).abs()

    def run(a, b):
        return [apply(name, a * b, b, 0.3, 2.0) + b for name in names]

    replayed = rc.replay(run)
    for _ in range(3):
        found = replayed(a, b)
    assert [name for name, x, y in zip(names, bits(found), bits(run(a, b)), strict=True) if x != y] == []


@pytest.mark.slow
def test_a_model_trains_to_the_same_bits_in_fewer_launches():
    def train(wrap):
        rc.manual_seed(0)
        model = nn.Sequential(nn.Linear(SIDE, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 5))
        adam = optim.Adam(model.parameters())

        @wrap
        def step(x, y):
            adam.zero_grad()
            F.cross_entropy(model(x), y).backward()
            adam.step()

        for call in range(5):
            batch = normal(call), rc.randint(5, (SIDE,))
            with rc.profile() as profile:
                step(*batch)
        return bits(model.parameters()), len(profile.events)

    (found, fewer), (expected, more) = train(rc.replay), train(lambda function: function)
    assert found == expected
    assert fewer <= more - 3
