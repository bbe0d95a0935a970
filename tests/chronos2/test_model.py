"""Chronos-2 beside upstream's stored outputs (benchmarks/chronos_references.py), and on its own."""

import json
import shutil

import numpy as np
import pytest

import rmat_cl as rc
from chronos2.cases import SMALL, published_cases, small_cases, walks, with_gaps
from rmat_cl import nn
from rmat_models.chronos import Chronos2, model
from rmat_models.forecasting.checkpoints import locate


def assert_matches(network, case, expected):
    context, horizon = case
    (found,) = network.predict_quantiles(context[None], horizon)
    deviation = np.nanstd(context[:, -network.max_context :], axis=1)[:, None, None]
    assert found.shape == expected.shape
    assert (np.abs(found - expected) / deviation).max() <= 1e-4


@pytest.mark.parametrize("name", small_cases())
def test_a_small_model_gives_upstreams_quantiles(small, fixtures, name):
    assert_matches(small, small_cases()[name], rc.load_arrays(fixtures / "small.safetensors")[name])


@pytest.mark.slow
def test_the_gpu_kernels_give_them_too(fixtures, schedule):
    network = Chronos2.from_pretrained(fixtures / "small")
    expected = rc.load_arrays(fixtures / "small.safetensors")
    assert_matches(network, small_cases()["gaps"], expected["gaps"])


@pytest.mark.slow
def test_the_published_weights_give_upstreams_quantiles(fixtures):
    try:
        folder = locate(model.PUBLISHED, None)
    except OSError as error:
        pytest.skip(f"the hub refused: {error}")
    network = Chronos2.from_pretrained(folder)
    expected = rc.load_arrays(fixtures / "published.safetensors")
    for name, case in published_cases().items():
        assert_matches(network, case, expected[name])


@pytest.mark.parametrize(("unit", "level"), [(1e-200, 0), (1e-8, 0), (1e200, 0), (1e-3, 1e5)])
@pytest.mark.parametrize("horizon", [9, 20])
def test_the_unit_and_the_level_do_not_matter(small, unit, level, horizon):
    context = with_gaps(walks(3, 40, 0))[None]
    found = small.predict_quantiles(context * unit + level, horizon)
    expected = small.predict_quantiles(context, horizon)
    np.testing.assert_allclose((found - level) / unit, expected, atol=1e-3)


@pytest.mark.parametrize("horizon", [9, 20])
def test_a_flat_series_stays_flat_and_an_empty_one_empty(small, horizon):
    context = walks(4, 30, 0)
    context[1:] = np.array([[0.1], [0.0], [np.nan]])
    (found,) = small.predict_quantiles(context[None], horizon)
    assert np.isfinite(found[0]).all()
    np.testing.assert_allclose(found[1], 0.1, rtol=1e-15)
    assert not found[2].any()
    assert np.isnan(found[3]).all()


def test_series_inform_their_group_and_no_other(small):
    groups = walks(6, 40, 0).reshape(3, 2, 40)
    before = small.predict_quantiles(groups, 8)
    groups[0, 1] = walks(1, 40, 1)
    after = small.predict_quantiles(groups, 8)
    assert np.abs(after[0, 0] - before[0, 0]).max() > 1e-2
    np.testing.assert_array_equal(after[1:], before[1:])


def test_batches_fit_the_device_and_change_nothing(small, monkeypatch):
    groups = walks(14, 96, 0).reshape(7, 2, 96)
    together = small.predict_quantiles(groups, 16)
    device = small.device
    budget = 2 * small.bytes_per_group(2, 12 + 1 + 2)
    monkeypatch.setattr(device, "memory", budget * model.DEVICE_SHARE)
    before = device.memory_stats(reset_peak=True).used
    np.testing.assert_allclose(small.predict_quantiles(groups, 16), together, atol=1e-4)
    assert device.memory_stats().peak - before <= budget
    with pytest.raises(ValueError, match="a group of 1,000 series needs"):
        small.predict_quantiles(np.zeros((1, 1000, 96)), 16)


@pytest.mark.parametrize(
    ("context", "horizon", "message"),
    [
        (np.ones(9), 1, r"\[groups, series, steps\]"),
        (np.ones((1, 1, 0)), 1, r"\[groups, series, steps\]"),
        (np.full((1, 1, 9), np.inf), 1, "infinite"),
        (np.ones((1, 1, 9)), 0, "the horizon"),
        (np.ones((1, 1, 9)), 10**12, "past the limit of 96"),
    ],
)
def test_bad_input_is_refused(small, context, horizon, message):
    with pytest.raises(ValueError, match=message):
        small.predict_quantiles(context, horizon)


def test_gradients_reach_every_weight_and_a_replaced_layer_counts():
    network = Chronos2(**SMALL)
    patches = rc.rand(2, 1, 4, 24)
    y = network(patches, 1)
    y.backward(rc.randn_like(y))
    assert all(parameter.grad.numpy().any() for parameter in network.parameters())
    mlp = network.encoder.block[0].layer[2].mlp
    mlp["wo"] = nn.Sequential(mlp["wo"], nn.Tanh())
    changed = network(patches, 1).numpy()
    assert not np.allclose(changed, y.numpy(), atol=1e-4)
    np.testing.assert_allclose(rc.no_grad()(network)(patches, 1).numpy(), changed, atol=1e-5)


@pytest.fixture
def copy(fixtures, tmp_path):
    return shutil.copytree(fixtures / "small", tmp_path / "copy")


def test_a_saved_model_is_the_same(small, copy, tmp_path):
    small.save_pretrained(tmp_path / "saved")
    saved = Chronos2.from_pretrained(tmp_path / "saved")
    assert saved.config == json.loads((copy / "config.json").read_text())
    context = walks(2, 20, 0)[None]
    assert np.array_equal(saved.predict_quantiles(context, 3), small.predict_quantiles(context, 3))


def series_config(**change):
    return {"chronos_config": SMALL["chronos_config"] | change}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d_ff": 65536}, "expects d_ff = 65536, but its weights have 40"),
        ({"num_layers": 10**9}, "num_layers"),
        ({"num_heads": 4}, r"num_heads \* d_kv = 24"),
        ({"d_model": "24"}, "d_model must be a whole number"),
        ({"feed_forward_proj": "gated-gelu"}, "feed_forward_proj must be one of relu"),
        (series_config(quantiles=[0.5, 0.1]), "the quantiles must rise"),
        (series_config(quantiles=[0.5]), r"quantiles \* output_patch_size = 8"),
        (series_config(input_patch_stride=4), "must be equal"),
        (series_config(use_reg_token=False), "shared.weight"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(copy, change, message):
    (copy / "config.json").write_text(json.dumps(SMALL | change))
    with pytest.raises(ValueError, match=f"cannot load .* as a Chronos2: .*{message}"):
        Chronos2.from_pretrained(copy)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("shared.weight", None, "no tensor 'shared.weight'; is it another kind"),
        ("shared.weight", np.zeros(3, np.float32), "impossible shapes"),
        ("encoder.final_layer_norm.weight", None, "final_layer_norm.weight is missing"),
        ("encoder.final_layer_norm.weight", np.full(24, np.inf, np.float32), "not finite"),
        ("surplus", np.zeros(3, np.float32), "surplus"),
    ],
)
def test_weights_that_do_not_fit_are_refused(copy, name, value, message):
    arrays = rc.load_arrays(copy / "model.safetensors") | {name: value}
    rc.save({key: x for key, x in arrays.items() if x is not None}, copy / "model.safetensors")
    with pytest.raises(ValueError, match=message):
        Chronos2.from_pretrained(copy)


def test_another_kind_of_model_is_named(fixtures):
    with pytest.raises(ValueError, match="another kind of model"):
        Chronos2.from_pretrained(fixtures.parent.parent / "kronos/fixtures/tiny/model")
