import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import assert_close, check_module, random_arrays
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F

pytestmark = pytest.mark.usefixtures("schedule")


def exact_block(x, weights, heads=2):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    normalized = reference.rms_norm(x, weights["norm1.weight"])
    q, k, v = (linear(normalized, f"self_attn.{name}_proj").reshape(*x.shape[:2], heads, -1) for name in "qkv")
    mixed = reference.attention(reference.rope(q), reference.rope(k), v, np.tri(x.shape[1], dtype=bool))
    x = x + linear(mixed.reshape(x.shape), "self_attn.out_proj")
    normalized = reference.rms_norm(x, weights["norm2.weight"])
    gate = linear(normalized, "ffn.w1")
    return x + linear(gate * reference.sigmoid(gate) * linear(normalized, "ffn.w3"), "ffn.w2")


def test_block_with_gradients():
    check_module(nn.TransformerBlock(104, 2, 121), exact_block, (2, 9, 104))


@pytest.mark.parametrize(
    ("batch", "tokens", "width"), [(1, 1, 104), (1, 9, 104), (3, 9, 104), (2, 121, 104), (9, 257, 256)]
)
def test_inference_is_the_same_function_and_follows_training(batch, tokens, width):
    block = nn.TransformerBlock(width, 2, 257)
    (x,) = random_arrays((batch, tokens, width))
    infer, adam = rc.replay(rc.no_grad()(block)), optim.Adam(block.parameters(), lr=0.01)
    for _ in range(2):
        weights = {name: value.numpy().astype(np.float64) for name, value in block.state_dict().items()}
        assert_close(infer(x).numpy(), exact_block(x.astype(np.float64), weights))
        for parameter in block.parameters():
            parameter.grad = rc.randn_like(parameter)
        adam.step()


@pytest.mark.parametrize(("owner", "name", "bias"), [("ffn", "w1", True), ("self_attn", "k_proj", False)])
def test_inference_follows_a_replaced_part(owner, name, bias):
    block, x = nn.TransformerBlock(104, 2, 104), rc.randn(2, 9, 104)
    setattr(getattr(block, owner), name, nn.Linear(104, 104, bias=bias))
    assert_close(rc.no_grad()(block)(x).numpy(), block(x).numpy())


def test_learned_frequencies_are_refused():
    with pytest.raises(ValueError, match="no gradient for its frequencies"):
        nn.functional.rope(rc.ones(1, 3, 1, 4), rc.ones(2, requires_grad=True))


def test_fused_projections_take_a_bias_that_is_not_dense():
    bias = rc.tensor([[1.0, 9.0], [2.0, 9.0]])[:, 0]
    x, weight = rc.ones(1, 2), rc.zeros(2, 2)
    assert F.residual_linear(x, weight, bias, x).tolist() == [[2, 3]]
    assert F.normalized_linear(x, F.Norm(x[0], 1e-5), weight, bias).tolist() == [[1, 2]]
