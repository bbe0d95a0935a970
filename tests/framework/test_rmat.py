import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import RAGGED, assert_close, check, check_module, layer_norm, leaky_relu
from rmat_cl import nn
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")


def linear(x, weights, name):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def relative_self_attention(x, weights, at, heads):
    def mlp(x, name, activation=np.tanh):
        return linear(activation(linear(x, weights, f"{at}{name}.0")), weights, f"{at}{name}.2")

    parts = [linear(x, weights, at + name) for name in ("query", "key", "value")]
    parts += [mlp(x @ x.mT, name) for name in ("key_bias", "value_bias")]
    tables = weights[f"{at}content_bias"], weights[f"{at}position_bias"]
    out = reference.relative_attention(*(part.reshape(*x.shape[:2], heads, -1) for part in parts), *tables)
    pooled = (reference.softmax(mlp(out.reshape(*x.shape[:2], -1), "pool"))[..., None] * out).sum(2)
    return layer_norm(x + mlp(pooled, "scale", leaky_relu))


def residual_conv(x, weights, at=""):
    def normalized(x, branch, number):
        norm = f"{at}{branch}.{number + 1}"
        return layer_norm(
            linear(x, weights, f"{at}{branch}.{number}"), weights[f"{norm}.weight"], weights[f"{norm}.bias"]
        )

    return layer_norm(normalized(leaky_relu(normalized(x, "main", 0)), "main", 3) + normalized(x, "skip", 0))


@pytest.mark.parametrize(
    ("width", "key_dim", "tokens", "heads"), [(9, 16, 37, 4), pytest.param(52, 16, 9, 4, marks=pytest.mark.slow_on_cpu)]
)
def test_rmat(width, key_dim, tokens, heads):
    def exact(x, weights):
        for layer in (0, 2):
            x = relative_self_attention(x, weights, f"layers.{layer}.", heads)
            x = residual_conv(x, weights, f"layers.{layer + 1}.")
        return x

    check_module(nn.RMAT(width, key_dim, tokens, heads, 2), exact, (2, tokens, width), tolerance=1e-4)


@pytest.mark.parametrize("rows", RAGGED)
def test_residual_conv(rows):
    check_module(nn.ResidualConv(9, 17), residual_conv, (rows, 9))


def test_a_chain_whose_work_groups_take_several_tiles(schedule):
    check_module(nn.ResidualConv(9, 17), residual_conv, (600 * schedule.units + 5, 9), tolerance=1e-4)


def test_a_chain_on_rows_that_are_not_aligned():
    def chain(x, w):
        weight = w.flatten()[1:-47].view(31, 48)
        return rc.fuse(lambda x: F.linear(x, weight).tanh(), x[:, 1:49])

    def exact(x, w):
        return np.tanh(x[:, 1:49] @ w.ravel()[1:-47].reshape(31, 48).T)

    x, w = reference.random_arrays((37, 50), (32, 48))
    check(chain, exact, x, w / 7)


def test_a_gpu_fuses_a_wide_chain_between_its_products(schedule):
    with rc.profile() as profile:
        check_module(nn.ResidualConv(52, 121), residual_conv, (37, 52))
    assert ("fused_residual_conv_backward" in profile.kernels) != schedule.is_cpu


@pytest.mark.parametrize("tokens", RAGGED)
def test_gram_linear(tokens):
    def both(x, w, b):
        return rc.stack(F.gram_linear(x, w.unbind(), b.unbind()))

    check(both, lambda x, w, b: x @ x.mT @ w.mT[:, None] + b[:, None, None], (2, tokens, 9), (2, 9, tokens), (2, 9))


def test_a_layer_is_four_launches():
    model, x = nn.RMAT(9, 16, 37, 4, 1), rc.randn(2, 37, 9)
    with rc.profile() as profile:
        model(x)
    assert sum(launches for launches, _ in profile.kernels.values()) == 4
    assert "MHRelativeAttentionOut" in profile.kernels


@pytest.mark.parametrize(("uses", "adds"), [(4, 0), (8, 3)])
def test_a_chain_adds_a_few_terms_of_a_gradient_itself(uses, adds):
    x = rc.randn(6, 5, requires_grad=True)
    y = rc.fuse(rc.tanh, x).reshape(2, 15)
    g = rc.randn(uses, 2, 15)
    stacked = rc.stack([y] * uses)
    with rc.profile() as profile:
        stacked.backward(g)
    assert_close(x.grad.numpy(), g.numpy().sum(0).reshape(6, 5) * (1 - np.tanh(x.numpy()) ** 2))
    assert profile.kernels.get("add", [0])[0] == adds


def test_a_users_chain_with_shared_values_and_an_unused_output():
    def chain(a, b):
        hidden = F.log_softmax(a * a - 1.0 * b) + F.rms_norm(F.silu(b), 5, eps=0.1)
        return hidden, hidden.exp(), hidden / 2

    def exact(a, b):
        hidden = np.log(reference.softmax(a * a - b)) + reference.rms_norm(b * reference.sigmoid(b), eps=0.1)
        return hidden + np.exp(hidden)

    with rc.profile() as profile:
        check(
            lambda a, b: rc.add(*rc.fuse(chain, a, b[:, 2:7])[:2]), lambda a, b: exact(a, b[:, 2:7]), (121, 5), (121, 9)
        )
    assert "fused_chain_backward" in profile.kernels


@pytest.mark.slow
@pytest.mark.parametrize(("width", "parts"), [(3, 17), (70, 2)])
def test_every_kind_of_step_around_linear_maps(width, parts):
    def chain(x, first, second, gain):
        def steps(x):
            hidden = F.rms_norm(F.linear(x, first), 16 * parts, gain, eps=0.1)
            weights = F.log_softmax(F.linear(F.silu(x), second), -1)
            return F.weighted_sum(weights, hidden).sin() * 2

        return rc.fuse(steps, x)

    def exact(x, first, second, gain):
        hidden = reference.rms_norm(x @ first.T, gain, eps=0.1).reshape(-1, parts, 16)
        weights = np.log(reference.softmax(x * reference.sigmoid(x) @ second.T))
        return np.sin((weights[..., None] * hidden).sum(1)) * 2

    x, first, second, gain = reference.random_arrays((70, width), (16 * parts, width), (parts, width), (16 * parts,))
    check(chain, exact, x, first, second / width, gain / parts)


def test_a_chain_that_mixes_tokens_runs_op_by_op():
    x = rc.randn(9, 5)
    assert_close(rc.fuse(lambda x: x.tanh() - x.mean(0), x).numpy(), np.tanh(x.numpy()) - x.numpy().mean(0))


def test_hooks_see_the_outputs_of_their_own_layers():
    model, x, seen = nn.RMAT(9, 16, 37, 4, 1), rc.randn(2, 37, 9), []
    attention = model.layers[0]
    whole, mixed, attended = model(x), attention.key_bias[0](x @ x.mT).tanh(), attention(x)
    for layer in (attention.key_bias[0], attention):
        layer.register_forward_hook(lambda layer, inputs, output: seen.append(output))
    assert_close(model(x).numpy(), whole.numpy())
    assert_close(seen[0].tanh().numpy(), mixed.numpy())
    assert_close(seen[1].numpy(), attended.numpy())


def test_a_wrong_number_of_tokens_is_named():
    with pytest.raises(ValueError, match=r"\[batch, 120, 9\], got \(2, 100, 9\)"):
        nn.RMAT(9, 16, 120, 4, 1)(rc.zeros(2, 100, 9))


def test_an_unused_output_of_a_chain_leaves_gradients_alone():
    used, unused = nn.Linear(5, 3), nn.Linear(5, 3)
    x, other = rc.randn(9, 5, requires_grad=True), rc.randn(9, 5, requires_grad=True)
    y, _ = rc.fuse(lambda x, other: (used(x), unused(x + other).sqrt()), x, other)
    y.sum().backward()
    assert_close(x.grad.numpy(), np.ones((9, 3)) @ used.weight.numpy())
    assert (unused.weight.grad, other.grad) == (None, None)


def test_no_grad_holds_inside_a_chain():
    x = rc.randn(9, 5, requires_grad=True)
    rc.fuse(lambda x: x * rc.no_grad()(rc.tanh)(x), x).sum().backward()
    assert_close(x.grad.numpy(), np.tanh(x.numpy()))
