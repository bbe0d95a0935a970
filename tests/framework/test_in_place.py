"""Writes in place, with views and gradients. NumPy, running the same program, is the reference."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rmat_cl as rc
from reference import assert_close, check
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F


def through_another_name(x, w):
    h = x * w
    skip = h
    h += 1
    h *= w
    return h * skip


def through_a_view(x, w):
    h = x * w
    row = h[1]
    row *= w[0]
    h[:, 1:3] -= x[:, :2]
    return h


def seen_by_earlier_views(x, w):
    h = x * w
    flat = h.reshape(-1)
    column = h.T[2]
    h /= 2 + w * w
    return flat[:3] * column


def into_a_constant(x, w):
    out = 0 * x * w
    out = out.detach() if isinstance(out, rc.Tensor) else out
    first = out[0]
    out[:2] = x[1:] * w[0]
    out[2, 1] = 5
    return out * first


def a_recurrence(x, w):
    out = x * w
    for step in range(1, 4):
        out[:, step] += out[:, step - 1] * w[:, step]
    return out


def after_its_old_value_was_saved(x, w):
    h = x * w
    square = h * h
    h += square
    h[0] = 0
    return h * h + square


def shifted_onto_itself(x, w):
    h = x * w
    h[:, 1:] = h[:, :-1]
    h *= h
    return h


PROGRAMS = [
    through_another_name,
    through_a_view,
    seen_by_earlier_views,
    into_a_constant,
    a_recurrence,
    after_its_old_value_was_saved,
    shifted_onto_itself,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients(program):
    check(program, program, (3, 4), (3, 4))


@pytest.mark.parametrize("program", PROGRAMS)
def test_training_inference_and_replay_agree(program, caplog):
    x = nn.Parameter(rc.randn(3, 4))

    def step(w):
        x.grad = None
        y = program(x, w)
        y.sum().backward()
        return y.detach(), x.grad.clone()

    replayed = rc.replay(step)
    for _ in range(4):
        w = rc.randn(3, 4)
        with rc.no_grad():
            inferred = program(x, w).tolist()
        plain = [one.tolist() for one in step(w)]
        assert plain[0] == inferred
        assert [one.tolist() for one in replayed(w)] == plain
    assert "without replay" not in caplog.text


VIEWS = [lambda h: h, lambda h: h.T, lambda h: h[1:], lambda h: h[..., ::2], lambda h: h[None][0]]
WRITES = [operator.iadd, operator.imul, lambda h, y: h.__setitem__(..., y)]


@settings(max_examples=60)
@given(st.lists(st.tuples(*[st.integers(0, 29)] * 3), min_size=2, max_size=7))
def test_generated_programs(steps):
    def program(x, w):
        names = [x * w]
        total = 0
        for kind, target, source in steps:
            h = names[target % len(names)]
            other = names[source % len(names)]
            if kind % 2:
                names.append(VIEWS[kind % 5](h))
            else:
                WRITES[kind % 3](h, 1 / (1 + (other * other).sum()) + w[0, 1])
            total = total + (h * h).sum()
        return total + names[0] + names[-1].sum()

    check(program, program, np.linspace(-1, 1, 9).reshape(3, 3), np.eye(3) + 0.3, tolerance=1e-4)


def test_overlapping_views_follow_their_base():
    def ours(x, w):
        h = x * 1
        windows = h.unfold(0, 3, 1)
        wide = h.expand(2, 6)
        h *= w
        return windows * wide[:, :3].sum(0)

    def exact(x, w):
        return np.lib.stride_tricks.sliding_window_view(x * w, 3) * 2 * (x * w)[:3]

    check(ours, exact, (6,), (6,))


def test_a_layers_output_keeps_its_gradient_and_its_new_values():
    layer = nn.Linear(3, 3)
    x = rc.randn(2, 5, 3)

    def gradient(add):
        layer.zero_grad()
        h = F.leaky_relu(layer(layer(x)))
        h = add(h, layer(h))
        before = h.tolist()
        for _ in range(2):
            h.square().sum().backward(retain_graph=True)
        assert h.tolist() == before
        return layer.weight.grad.numpy()

    assert_close(gradient(operator.iadd), gradient(operator.add))


@pytest.mark.parametrize("name", ["floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"])
def test_every_augmented_operator_writes_and_has_a_reflected_form(name):
    values = np.array([7, 3, 2])
    x = rc.tensor(values)
    assert getattr(operator, f"__{name}__")(9, x).tolist() == getattr(operator, f"__{name}__")(9, values).tolist()
    for array in (x, values):
        getattr(operator, f"i{name}")(array[:2], 2)
    assert x.tolist() == values.tolist()


@pytest.mark.parametrize("kind", [nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.ELU, nn.Dropout])
def test_layers_honour_inplace(kind):
    results = []
    for inplace in (False, True):
        rc.manual_seed(0)
        x = rc.randn(20, requires_grad=True)
        h = x * 2
        y = kind(inplace=inplace)(h)
        assert (y is h) == inplace
        y.sum().backward()
        results.append((y.tolist(), x.grad.tolist()))
    assert results[0] == results[1]


def test_writes_without_a_meaning_are_refused_and_change_nothing():
    weight = rc.ones(4, requires_grad=True)
    h = weight * 1
    with rc.no_grad():
        hidden = h[:2]
    for target in (weight, weight[:2], hidden):
        with pytest.raises(RuntimeError, match="no_grad"):
            target += 1
    for target in (h.expand(2, 4), h.unfold(0, 2, 1)):
        with pytest.raises(ValueError, match="share memory"):
            target += 1
    with pytest.raises(ValueError, match="does not fit"):
        operator.iadd(rc.tensor([True]), 1)
    assert weight.tolist() == h.tolist() == [1, 1, 1, 1]


def test_a_write_that_would_go_to_a_copy_is_refused():
    x = rc.zeros(3, 2, requires_grad=True)
    row = x[rc.tensor(1)]
    with rc.no_grad(), pytest.raises(IndexError, match="would be lost"):
        row[0] = 5
    row.sum().backward()
    assert x.grad.tolist() == [[0, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_replayed_write_gives_its_target_a_gradient_every_time(as_argument):
    weight = nn.Parameter(rc.ones(2))
    state = rc.zeros(2)

    @rc.replay
    def write(target=None):
        (state if target is None else target).add_(weight * 2)

    for call in range(1, 6):
        write(state) if as_argument else write()
        state.sum().backward()
        state.detach_()
        assert state.tolist() == weight.grad.tolist() == [2 * call] * 2


@pytest.mark.parametrize(
    "use",
    [
        lambda h: h @ h.mT,
        lambda h: F.linear(rc.ones(3), h[0], h[1, 0]),
        lambda h: F.conv1d(rc.ones(1, 3, 4), h, h[0, 0]),
        lambda h: F.layer_norm(rc.arange(3.0), 3, h[0, 0], h[0, 1]),
    ],
)
def test_cutting_a_tensor_off_leaves_its_earlier_uses_their_gradient(use):
    def cut_after_use(x):
        h = x * 1
        y = use(h)
        h.detach_()
        return y

    assert rc.gradcheck(cut_after_use, rc.randn(3, 3, 3, requires_grad=True))


def test_data_takes_an_update_or_other_memory():
    weight = nn.Parameter(rc.ones(2))
    weight.data -= 3
    assert weight.tolist() == [-2, -2]
    earlier, other = weight[:1], rc.ones(3)
    weight.data = other
    other += 1
    weight.square().sum().backward()
    assert (weight.grad.tolist(), earlier.tolist()) == ([4, 4, 4], [-2])


def test_a_parameter_shares_a_strided_tensor_and_can_be_trained(rng):
    values = rng.standard_normal((3, 4)).astype(np.float32)
    owner = rc.tensor(values)
    parameter = nn.Parameter(owner.T)
    sgd = optim.SGD([parameter], lr=0.25)
    parameter.square().sum().backward()
    sgd.step()
    optim.soft_update([parameter], [rc.zeros(4, 3)], 0.5)
    assert_close(owner.numpy(), values / 4)
    optim.SGD([nn.Parameter(owner[:, :2]), nn.Parameter(owner[:, 2:])])
    with pytest.raises(ValueError, match="share their memory"):
        optim.SGD([nn.Parameter(owner[:, :3]), nn.Parameter(owner[:, 2:])])


@pytest.mark.parametrize(("overwritten", "expected"), [(None, [0, 2]), ("view", [0, 0]), ("base", [0, 0])])
def test_a_view_keeps_its_history_when_its_base_is_detached(overwritten, expected):
    weight, head = nn.Parameter([1.0, 1.0]), nn.Parameter([1.0])
    weight.grad = rc.zeros(2)
    hidden = 2 * weight
    last = hidden[1:]
    hidden.detach_()
    assert last.requires_grad
    if overwritten:
        (last if overwritten == "view" else hidden).zero_()
    (last * head).sum().backward()
    assert weight.grad.tolist() == expected
