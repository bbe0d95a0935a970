import copy

import numpy as np
import pytest

import rmat_cl as rc
from reference import assert_close, random_arrays
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F

SHAPES = [(1,), (9, 52), (121,), (257, 150)]


def parameters_with_gradients(seed=1):
    parameters = [nn.Parameter(array) for array in random_arrays(*SHAPES)]
    give_gradients(parameters, seed)
    return parameters


def give_gradients(parameters, seed):
    arrays = random_arrays(*SHAPES, seed=seed)
    for parameter, array in zip(parameters, arrays, strict=True):
        parameter.grad = rc.tensor(array)
    return arrays


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW])
def test_adam_follows_its_definition(kind, schedule):
    parameters = parameters_with_gradients()
    start = [parameter.numpy().astype(np.float64) for parameter in parameters]
    exact, means, squares = copy.deepcopy(start), [0] * 4, [0] * 4
    adam = kind(parameters, lr=0.1, weight_decay=0.2)
    for step in range(1, 6):
        for at, g in enumerate(give_gradients(parameters, step)):
            if kind is optim.AdamW:
                exact[at] *= 1 - 0.1 * 0.2
            else:
                g = g + 0.2 * exact[at]
            means[at], squares[at] = 0.9 * means[at] + 0.1 * g, 0.999 * squares[at] + 0.001 * g * g
            exact[at] -= 0.1 * means[at] / (1 - 0.9**step) / (np.sqrt(squares[at] / (1 - 0.999**step)) + 1e-8)
        adam.step()
    for parameter, expected, first in zip(parameters, exact, start, strict=True):
        assert_close(parameter.numpy() - first, expected - first)


def test_adam_updates_hundreds_of_tensors_in_one_launch():
    model = nn.Sequential(*[nn.Linear(4, 4) for _ in range(150)])
    adam = optim.Adam(model.parameters())
    model(rc.randn(2, 4)).sum().backward()
    with rc.profile() as profile:
        adam.step()
    assert profile.kernels["adam"][0] == 1


def test_a_bad_gradient_skips_the_step_and_is_named(schedule):
    parameters = parameters_with_gradients()
    adam = optim.Adam(parameters)
    adam.step()
    before = [parameter.numpy() for parameter in parameters]
    parameters[3].grad[200, 7] = np.inf
    adam.step()
    with pytest.raises(FloatingPointError, match="step 2"):
        parameters[0].numpy()
    for parameter, old in zip(parameters, before, strict=True):
        np.testing.assert_array_equal(parameter.numpy(), old)
    assert adam.state_dict()["steps"].tolist() == [1] * 4


def test_optimiser_state_survives_a_file(tmp_path):
    first, second = parameters_with_gradients(), parameters_with_gradients()
    original, restored = optim.Adam(first, lr=0.0123), optim.Adam(second)
    original.step()
    rc.save(original.state_dict(), tmp_path / "adam.safetensors")
    restored.load_state_dict(rc.load(tmp_path / "adam.safetensors"))
    optim.soft_update(second, first, 1.0)
    original.step(), restored.step()
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a.numpy(), b.numpy())


@pytest.mark.parametrize("limit", [1.0, 1e6])
def test_clipping(limit, schedule):
    parameters = parameters_with_gradients()
    gradients = [parameter.grad.numpy().astype(np.float64) for parameter in parameters]
    norm = np.sqrt(sum((g * g).sum() for g in gradients))
    assert_close(nn.utils.clip_grad_norm_(parameters, limit).item(), norm)
    for parameter, g in zip(parameters, gradients, strict=True):
        assert_close(parameter.grad.numpy(), g * min(1, limit / norm))


def test_soft_update(schedule):
    target, source = nn.Linear(52, 121), nn.Linear(52, 121)
    expected = 0.25 * source.weight.numpy() + 0.75 * target.weight.numpy()
    optim.soft_update(target, source, 0.25)
    assert_close(target.weight.numpy(), expected)


def test_gradients_accumulate_and_never_share_memory():
    a, b = nn.Parameter([1.0, 2.0]), nn.Parameter([3.0, 4.0])
    for _ in range(2):
        ((a + b) * rc.tensor([5.0, 6.0])).sum().backward()
    a.grad.zero_()
    assert b.grad.tolist() == [10, 12]


def test_changing_a_saved_tensor_is_an_error():
    layer = nn.Linear(2, 2)
    loss = layer(rc.ones(1, 2, requires_grad=True)).sum()
    with rc.no_grad():
        layer.weight *= 2
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_weights_survive_a_file(tmp_path):
    model, other = (nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.LayerNorm(5)) for _ in range(2))
    rc.save(model.state_dict(), tmp_path / "model.safetensors")
    other.load_state_dict(rc.load(tmp_path / "model.safetensors"))
    x = rc.randn(2, 3)
    assert F.mse_loss(model(x), other(x)).item() == 0
    assert list(model.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]


def test_a_checkpoint_that_does_not_fit_changes_nothing():
    layer = nn.Linear(3, 5)
    before = layer.bias.numpy()
    with pytest.raises(ValueError, match=r"extra is unexpected; weight should have shape \(5, 3\) but has \(3, 5\)"):
        layer.load_state_dict({"bias": np.zeros(5), "weight": np.zeros((3, 5)), "extra": np.zeros(1)})
    np.testing.assert_array_equal(layer.bias.numpy(), before)


def test_missing_and_truncated_files_are_named(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors, found nothing"):
        rc.load(path)
    rc.save({"x": np.ones(100)}, path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="not a whole safetensors file"):
        rc.load(path)


def test_a_leaf_frozen_before_backward_gets_no_gradient():
    a, b = rc.ones(1, requires_grad=True), rc.ones(1, requires_grad=True)
    y = a * b
    a.requires_grad_(False)
    y.backward()
    assert (a.grad, b.grad.item()) == (None, 1)


def test_a_numpy_learning_rate_is_saved():
    parameters = [rc.ones(1, requires_grad=True)]
    saved, resumed = optim.SGD(parameters, lr=np.float32(0.25)), optim.SGD(parameters, lr=np.float32(1))
    resumed.load_state_dict(saved.state_dict())
    assert resumed.param_groups[0]["lr"] == 0.25


def test_parameters_that_share_memory_are_refused():
    values = rc.ones(3)
    with pytest.raises(ValueError, match="share their memory"):
        optim.Adam([nn.Parameter(values), nn.Parameter(values)])


@pytest.mark.parametrize("decorate", [rc.no_grad, rc.no_grad(), rc.inference_mode, rc.inference_mode()])
def test_a_decorated_generator_records_nothing_and_its_caller_does(decorate):
    seen = []

    @decorate
    def steps():
        try:
            seen.append(((yield rc.is_grad_enabled()), rc.is_grad_enabled()))
            yield
        finally:
            seen.append(rc.is_grad_enabled())

    running = steps()
    assert (next(running), rc.is_grad_enabled()) == (False, True)
    running.send(7)
    running.close()
    assert seen == [(7, False), False] and rc.is_grad_enabled()
    assert not decorate(rc.is_grad_enabled)()


def test_a_gradient_mode_serves_several_blocks():
    block = rc.no_grad()
    for _ in range(2):
        with block:
            assert not rc.is_grad_enabled()
        assert rc.is_grad_enabled()


def test_a_gradient_is_a_tensor_of_floats():
    weight = nn.Parameter([1.0, 2.0])
    (weight + 1).backward(rc.tensor([3, 4]))
    assert weight.grad.dtype is rc.float32 and weight.grad.tolist() == [3, 4]
    with pytest.raises(TypeError, match=r"got ndarray; use rc\.tensor"):
        weight.grad = np.ones(2)
    with pytest.raises(TypeError, match="dtype float32, got int64"):
        weight.grad = rc.tensor([3, 4])


def test_optimiser_state_of_other_groups_changes_nothing():
    a, b = nn.Parameter([1.0]), nn.Parameter([2.0])
    saved = optim.SGD([{"params": [a], "names": ("a",)}, {"params": [b]}], lr=0.5).state_dict()
    sgd = optim.SGD([a, b], lr=0.1)
    with pytest.raises(ValueError, match=r"at groups\.1\.lr, expected nothing"):
        sgd.load_state_dict(saved)
    assert sgd.param_groups[0]["lr"] == 0.1


def test_soft_update_of_complex_parameters():
    target, source = nn.Parameter(rc.tensor([4j])), nn.Parameter(rc.tensor([4 + 0j]))
    optim.soft_update([target], [source], 0.25)
    assert target.tolist() == [1 + 3j]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: rc.fuse(rc.tanh, np.ones(2)), "then its tensors, got .'ndarray'"),
        (lambda: rc.fft.fftn(rc.ones(2, 3), s=(2,), dim=(0, 1)), "a size for each of the axes"),
        (lambda: rc.utils.data.WeightedRandomSampler([0, 0], 2), "one above it"),
    ],
)
def test_a_misuse_names_its_cause(misuse, message):
    with pytest.raises((TypeError, ValueError), match=message):
        misuse()
