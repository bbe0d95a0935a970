import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import RAGGED, assert_close, check, random_arrays
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")


def check_attention(batch, queries, keys, heads, dim, causal=False, hidden=None):
    visible = np.tri(queries, keys, dtype=bool) if causal else True
    offset = 0 if hidden is None else hidden[:, None, None]
    bias = None if hidden is None else rc.tensor(hidden)
    check(
        lambda q, k, v: F.attention(q, k, v, causal, bias),
        lambda q, k, v: reference.attention(q, k, v, visible, offset),
        (batch, queries, heads, dim),
        *[(batch, keys, heads, dim)] * 2,
        gradients=lambda g, q, k, v: reference.attention_gradients(g, q, k, v, visible, offset),
    )


@pytest.mark.parametrize("tokens", RAGGED)
def test_causal_attention_of_any_length(tokens):
    check_attention(1, tokens, tokens, 2, 52, causal=True)


@pytest.mark.parametrize(
    "dim", [9, 64, *(pytest.param(dim, marks=pytest.mark.slow_on_cpu) for dim in (1, 121, 257, 1500))]
)
def test_any_head_size(dim):
    check_attention(2, 37, 70, 1, dim)


@pytest.mark.parametrize(("queries", "keys"), [(1, 257), (121, 9), (9, 121)])
def test_cross_attention(queries, keys):
    check_attention(3, queries, keys, 2, 9)
    check_attention(3, queries, keys, 2, 52, causal=True)


def test_causal_attention_of_enough_sequences_to_fill_a_gpu():
    """Its work-groups go through them in two bands, of which the first is not full."""
    check_attention(7 * rc.current_device().units + 1, 70, 70, 1, 52, causal=True)


def test_key_bias_hides_and_shifts(rng):
    hidden = np.where(rng.random((2, 121)) < 0.5, -np.inf, rng.standard_normal((2, 121))).astype(np.float32)
    hidden[0, :70] = -np.inf
    check_attention(2, 52, 121, 2, 9, hidden=hidden)
    check_attention(2, 52, 121, 2, 64, hidden=hidden)


def test_a_query_that_sees_no_key_gives_zeros():
    q = rc.randn(1, 3, 1, 9, requires_grad=True)
    out = F.attention(q, q, q, key_bias=rc.full((1, 3), -np.inf))
    out.sum().backward()
    assert not out.numpy().any()
    assert not q.grad.numpy().any()


def test_equal_scores_give_a_running_mean():
    (v,) = random_arrays((1, 121, 2, 52))
    found = F.attention(rc.zeros(v.shape), rc.tensor(v), rc.tensor(v), causal=True).numpy()
    assert_close(found, v.cumsum(1, np.float64) / np.arange(1, 122)[:, None, None])


def test_large_scores_stay_finite_and_nan_spreads():
    q, k, v = random_arrays(*[(2, 70, 1, 9)] * 3)
    k[1, 69, 0, 0] = np.nan
    found = F.attention(rc.tensor(1e3 * q), rc.tensor(k), rc.tensor(v)).numpy()
    assert np.isfinite(found[0]).all()
    assert np.isnan(found[1]).all()


@pytest.mark.parametrize(("shared", "branch", "paths"), [(0, 9, 20), (70, 1, 9), (121, 24, 7), (5, 100, 3)])
def test_branches_see_the_history_and_themselves(shared, branch, paths):
    arrays = random_arrays(*[(2, shared + paths * branch, 2, 52)] * 3)
    owner = np.concatenate([np.full(shared, -1), np.arange(paths).repeat(branch)])
    visible = np.tri(len(owner), dtype=bool) & ((owner < 0) | (owner == owner[:, None]))
    found = F.attention(*map(rc.tensor, arrays), causal=True, fork=F.Fork(shared, branch))
    assert_close(found.numpy(), reference.attention(*(x.astype(np.float64) for x in arrays), visible))


def test_dropout_uses_one_mask_both_ways():
    q, k = random_arrays(*[(2, 64, 2, 64)] * 2)

    def dropped(q, k, v):
        rc.manual_seed(1)
        return F.attention(q, k, v, dropout_p=0.25)

    identity = np.broadcast_to(np.eye(64, dtype=np.float32)[None, :, None], q.shape)
    kept = dropped(*map(rc.tensor, (q, k, identity))).numpy().transpose(0, 2, 1, 3) > 0
    assert abs(kept.mean() - 0.75) < 0.02

    def exact(q, k, v):
        weights = reference.attention_weights(q / 8, k) * kept / 0.75
        return (weights @ v.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)

    check(dropped, exact, q, k, q.shape)


@pytest.mark.parametrize(
    "shape",
    [(2, tokens, 2, 16) for tokens in RAGGED[:-1]] + [(1, 1500, 1, 16), (3, 70, 3, 9), (1, 70, 2, 52), (2, 9, 1, 1)],
)
def test_relative_attention_and_its_seven_gradients(shape):
    check(F.relative_attention, reference.relative_attention, *[shape] * 5, shape[1:], shape[1:])


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_attention_on_values_of_any_size(size):
    """Tensor cores take a narrow head in FP16, whose range is small."""
    q, k, v = random_arrays(*[(1, 150, 1, 9)] * 3)
    v[:, 20:] *= 1e-3
    check(F.attention, reference.attention, q, k, size * v, gradients=reference.attention_gradients)


def test_an_infinite_query_spoils_no_other():
    q, k, v = random_arrays(*[(1, 37, 1, 9)] * 3)
    expected = reference.attention(*(x.astype(np.float64) for x in (q, k, v)))
    q[0, 0] = np.inf
    assert_close(F.attention(*map(rc.tensor, (q, k, v))).numpy()[:, 1:], expected[:, 1:])


@pytest.mark.parametrize("shape", [(2, 1, 3, 2), (1, 1500, 2, 52)])
def test_rope(shape):
    half = shape[3] // 2
    frequencies = rc.tensor(10000.0 ** -(np.arange(half) / half))
    check(lambda x: F.rope(x, frequencies), reference.rope, shape)
    x = rc.randn(shape)
    assert_close(np.linalg.norm(F.rope(x, frequencies).numpy(), axis=-1), np.linalg.norm(x.numpy(), axis=-1))


@pytest.mark.parametrize(
    ("series", "paths", "past", "dim"),
    [(1, 1, 1500, 64), (3, 37, 121, 52), (70, 5, 9, 52), (400, 2, 9, 20), (2, 3, 1, 26), (1, 2, 9, 208)],
)
def test_cached_attention(series, paths, past, dim):
    keys, values = random_arrays(*[(series, past, 2, dim)] * 2)
    q, new_keys, new_values = random_arrays(*[(series, paths, 35, 2, dim)] * 3, seed=1)
    cache = F.Cache.empty(series, past, paths, 35, 2, dim)
    cache.fill(rc.tensor(keys), rc.tensor(values))
    for step in range(35):
        new = rc.tensor(new_keys[:, :, step]), rc.tensor(new_values[:, :, step])
        found = F.cached_attention(rc.tensor(q[:, :, step]), cache, rc.tensor(step, rc.int32), new).numpy()
    whole = F.cached_attention(rc.tensor(q[:, :, -1]), cache).numpy()
    for path in range(paths):
        pairs = (keys, new_keys[:, path]), (values, new_values[:, path])
        k, v = (np.concatenate(pair, 1, dtype=np.float64) for pair in pairs)
        expected = reference.attention(q[:, path, -1:].astype(np.float64), k, v)
        assert_close(found[:, path, None], expected)
        assert_close(whole[:, path, None], expected)


@pytest.mark.parametrize(
    ("series", "paths", "past", "dim"), [(1, 1, 700, 64), (1, 11, 121, 52), (2, 2, 0, 32), (1, 9, 70, 128)]
)
def test_split_attention_is_merged_by_its_projection(series, paths, past, dim, monkeypatch):
    device = rc.current_device()
    monkeypatch.setattr(device, "units", max(device.units, 64))
    keys, values = random_arrays(*[(series, past, 2, dim)] * 2)
    q, new_keys, new_values = random_arrays(*[(series, paths, 3, 2, dim)] * 3, seed=1)
    cache = F.Cache.empty(series, past, paths, 9, 2, dim)
    cache.fill(rc.tensor(keys), rc.tensor(values))
    cache.own_keys.fill_(np.nan)
    cache.own_values.fill_(np.nan)
    for step in range(3):
        new = rc.tensor(new_keys[:, :, step]), rc.tensor(new_values[:, :, step])
        found = F.split_attention(rc.tensor(q[:, :, step]), cache, rc.tensor(step, rc.int32), new).flatten(2)
    assert isinstance(found, F.SplitAttention) != device.is_cpu
    k, v = (
        np.concatenate([a.repeat(paths, 0), b.reshape(series * paths, 3, 2, dim)], 1, dtype=np.float64)
        for a, b in [(keys, new_keys), (values, new_values)]
    )
    mixed = reference.attention(q[:, :, -1].reshape(-1, 1, 2, dim).astype(np.float64), k, v).reshape(found.shape)
    layer, residual = rc.nn.Linear(2 * dim, 40), rc.randn(series, paths, 40)
    expected = residual.numpy() + mixed @ layer.weight.numpy().T + layer.bias.numpy()
    with rc.no_grad():
        for stand_in in (layer, rc.nn.Sequential(layer)):
            assert_close(rc.nn.project_onto(stand_in, found, residual).numpy(), expected)


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"got \(1, 2, 3, 4\), \(1, 2, 3, 5\)"):
        F.attention(rc.zeros(1, 2, 3, 4), rc.zeros(1, 2, 3, 5), rc.zeros(1, 2, 3, 5))
