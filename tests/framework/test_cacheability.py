"""Which functions a trace lets use a KV cache."""

import pytest

import rmat_cl as rc
from rmat_cl import nn
from rmat_cl.nn import functional as F


def layout(function):
    return F.cache_layout(function, [rc.empty(1, 1, 8)], 8)


def test_each_call_of_an_attention_layer_needs_a_cache():
    block = nn.TransformerBlock(8, 2, 12)
    assert layout(nn.Sequential(block, nn.RoPEAttention(8, 1), block)) == [(2, 4), (1, 8), (2, 4)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[..., 1::2].softmax(-1),
        lambda x: rc.cat(x.split([3, 5], -1)[::-1], 2),
        lambda x: x.unflatten(2, (2, -1)).mT.flatten(2),
        lambda x: x - x.mean(-1, keepdim=True) * rc.ones(8),
        lambda x: rc.where(x > 0, x, 0.1 * x),
        lambda x: F.layer_norm(x, 8).unbind(2)[0],
        lambda x: F.glu(x) * rc.ones(4),
    ],
)
def test_work_within_a_token_needs_none(function):
    assert layout(function) == []


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.cumsum(1),
        lambda x: x.mT,
        lambda x: x.transpose(0, 1).reshape(x.shape),
        lambda x: x.reshape(len(x), 8, -1),
        lambda x: x + x[:, :1],
        lambda x: x - x.mean(0),
        lambda x: x.softmax(1),
        lambda x: x.flip(1),
        lambda x: x @ x.mT,
        lambda x: x + rc.ones(x.shape[1], 8),
        lambda x: x * rc.tensor(float(x.shape[1])),
        lambda x: x if x.shape[1] < 8 else -x,
        lambda x: F.layer_norm(x, x.shape[1:]),
        lambda x: F.rope(x.unflatten(2, (2, 4)), rc.ones(2)),
        lambda x: rc.tensor(x.numpy()),
    ],
)
def test_anything_that_may_mix_tokens_is_refused(function):
    with rc.profile() as profile, pytest.raises(ValueError, match=r"^it "):
        layout(function)
    assert len(profile.unfused) == 1
