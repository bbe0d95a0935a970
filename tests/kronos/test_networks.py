"""The tokenizer and the predictor: properties that need no weights, then each stage beside upstream's."""

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl.nn import functional as F
from rmat_cl.ops.rotary import rope
from rmat_models.kronos.model import Sinusoids
from rmat_models.kronos.tokenizer import ids_to_codes, signs_to_ids


def assert_close(found, expected, tolerance=1e-5):
    assert np.linalg.norm(found.numpy().reshape(expected.shape) - expected) <= tolerance * np.linalg.norm(expected)


def test_token_bits_go_there_and_back():
    s1 = np.arange(1024, dtype=np.int32)
    s2 = np.random.default_rng(0).permutation(s1) % 128
    codes = ids_to_codes(rc.tensor(s1), rc.tensor(s2), 10, 7)
    assert np.allclose(np.abs(codes.numpy()), 17**-0.5)
    assert (codes.numpy()[1, :10] > 0).tolist() == [True] + [False] * 9  # least significant first
    assert np.array_equal(signs_to_ids(codes, 0, 10).numpy(), s1)
    assert np.array_equal(signs_to_ids(codes, 10, 7).numpy(), s2)


def test_bad_values_never_become_good_tokens():
    latents = np.array([[1, 0, np.nan], [1, 0, 2]], np.float32)
    ids = signs_to_ids(rc.tensor(latents), 0, 3)
    assert ids.numpy().tolist() == [-1, 5]
    assert np.isnan(ids_to_codes(ids, ids, 3, 0).numpy()).all(1).tolist() == [True, False]


def test_rope_keeps_norms(predictor):
    x = np.random.default_rng(0).normal(size=(1, 70, 2, 52)).astype(np.float32)
    rotated = rope(rc.tensor(x), predictor.model.transformer[0].self_attn.frequencies).numpy()
    assert np.allclose(np.linalg.norm(rotated, axis=-1), np.linalg.norm(x, axis=-1), rtol=1e-5)
    assert not np.allclose(rotated, x, atol=1e-3)


def test_causal_attention_over_equal_scores_is_a_running_mean():
    v = np.random.default_rng(0).normal(size=(1, 70, 2, 52)).astype(np.float32)
    zeros = rc.tensor(np.zeros_like(v))
    assert_close(F.attention(zeros, zeros, rc.tensor(v), causal=True), v.cumsum(1) / np.arange(1, 71)[:, None, None])


def test_fixed_time_tables_are_frozen_sinusoids():
    table = Sinusoids(24, 8).emb.weight
    assert not table.requires_grad
    assert np.allclose(table.numpy()[5, :4], [np.sin(5), np.cos(5), np.sin(0.5), np.cos(0.5)])


def test_encoder(predictor, upstream):
    x = rc.tensor(upstream["normalised"])
    assert_close(predictor.tokenizer.latents(x), upstream["latents"])
    certain = np.abs(upstream["latents"]).min(-1) >= 1e-4
    assert certain.mean() > 0.9
    found = *predictor.tokenizer.encode(x, half=True), predictor.tokenizer.encode(x)
    for ids, name in zip(found, ["s1", "s2", "ids"], strict=True):
        assert np.array_equal(ids.numpy()[certain], upstream[name][certain])


def test_decoder(predictor, upstream):
    halves = [rc.tensor(upstream["s1"]), rc.tensor(upstream["s2"])]
    assert_close(predictor.tokenizer.decode(halves, half=True), upstream["decoded"])
    assert_close(predictor.tokenizer.decode(rc.tensor(upstream["ids"])), upstream["decoded"])
    with pytest.raises(ValueError, match="half=True"):
        predictor.tokenizer.decode(halves)


def test_one_causal_pass_gives_the_logits_of_generation(predictor, upstream):
    inputs = [rc.tensor(upstream[name][:, :-1]) for name in ("s1", "s2", "stamps")]
    assert_close(predictor.model.hidden_states(*inputs), upstream["hidden"])
    s1_logits, s2_logits = predictor.model(*inputs, rc.tensor(upstream["s1"][:, -8:]))
    assert_close(s1_logits, upstream["s1_logits"])
    assert_close(s2_logits, upstream["s2_logits"])
