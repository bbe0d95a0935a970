"""Chronos-2's layers, under the names that its checkpoints use.

Tokens are [series, groups, patches, width]. With the series first, attention along time and
attention across a group both read their operands where they lie. `key_bias` [series, groups,
patches] is 0, or -inf for a patch without a single value, which no other token may see.
"""

import numpy as np

import rmat_cl as rc
from rmat_cl import Tensor, nn
from rmat_cl.nn import functional as F

from .config import Config


class PatchMap(nn.Module):
    """A ReLU MLP beside a linear map, summed. It turns patches into tokens, and back."""

    def __init__(self, inputs: int, inner: int, outputs: int) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(inputs, inner)
        self.output_layer = nn.Linear(inner, outputs)
        self.residual_layer = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        inner = F.relu(self.hidden_layer(x))
        return nn.project_onto(self.output_layer, inner, self.residual_layer(x))


class _Attention(nn.Module):
    """x + o(mix(norm(x))). Scores are not divided by the root of the head's size."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads = config.num_heads
        inner = config.num_heads * config.d_kv
        self.self_attention = nn.ModuleDict(
            {name: nn.Linear(config.d_model, inner, bias=False) for name in "qkv"}
        )
        self.self_attention["o"] = nn.Linear(inner, config.d_model, bias=False)
        self.layer_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)

    def forward(self, x: Tensor, key_bias: Tensor) -> Tensor:
        mixed = self.mix(self.layer_norm(x), key_bias)
        return nn.project_onto(self.self_attention["o"], mixed.reshape(*x.shape[:3], -1), x)

    def qkv(self, x: Tensor) -> list[Tensor]:
        """Each as [..., heads, dim]."""
        return [self.self_attention[name](x).unflatten(-1, (self.heads, -1)) for name in "qkv"]

    def mix(self, x: Tensor, key_bias: Tensor) -> Tensor:
        """The heads' outputs, in the order of x's tokens."""
        raise NotImplementedError


class TimeAttention(_Attention):
    """Each patch attends to all patches of its series, with rotary positions."""

    frequencies: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        exponents = np.arange(0, config.d_kv, 2) / config.d_kv
        frequencies = rc.tensor(config.rope_theta**-exponents)
        self.register_buffer("frequencies", frequencies, persistent=False)

    def mix(self, x: Tensor, key_bias: Tensor) -> Tensor:
        q, k, v = self.qkv(x.flatten(0, 1))
        q = F.rope(q, self.frequencies)
        k = F.rope(k, self.frequencies)
        return F.attention(q, k, v, key_bias=key_bias.flatten(0, 1), scale=1.0)


class GroupAttention(_Attention):
    """Each patch attends to the same patch of every series in its group. They have no order."""

    def mix(self, x: Tensor, key_bias: Tensor) -> Tensor:
        if len(x) == 1:  # a softmax over one key is 1
            values: Tensor = self.self_attention["v"](x)
            return values
        q, k, v = (part.transpose(0, 1) for part in self.qkv(x.flatten(1, 2)))
        return F.attention(q, k, v, key_bias=key_bias.flatten(1).T, scale=1.0).transpose(0, 1)


class FeedForward(nn.Module):
    """x + wo(relu(wi(norm(x))))."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mlp = nn.ModuleDict()
        self.mlp["wi"] = nn.Linear(config.d_model, config.d_ff, bias=False)
        self.mlp["wo"] = nn.Linear(config.d_ff, config.d_model, bias=False)
        self.layer_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)

    def forward(self, x: Tensor) -> Tensor:
        inner = F.relu(self.mlp["wi"](self.layer_norm(x)))
        return nn.project_onto(self.mlp["wo"], inner, x)


class Block(nn.Module):
    """Attention along time, then across the group, then an MLP."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.layer = nn.ModuleList(
            [TimeAttention(config), GroupAttention(config), FeedForward(config)]
        )

    def forward(self, x: Tensor, key_bias: Tensor, first: int = 0) -> Tensor:
        """The patches from `first` on. Only the attention along time needs the earlier ones."""
        along_time, across_group, feed_forward = self.layer
        x = along_time(x, key_bias)[:, :, first:].contiguous()
        y: Tensor = feed_forward(across_group(x, key_bias[:, :, first:]))
        return y


class Encoder(nn.Module):
    """The blocks, then a normalisation."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.block = nn.ModuleList([Block(config) for _ in range(config.num_layers)])
        self.final_layer_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)

    def forward(self, x: Tensor, key_bias: Tensor, first: int = 0) -> Tensor:
        """The patches from `first` on."""
        *earlier, last = self.block
        for block in earlier:
            x = block(x, key_bias)
        y: Tensor = self.final_layer_norm(last(x, key_bias, first))
        return y
