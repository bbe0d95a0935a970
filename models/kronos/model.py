"""The Kronos predictor: a causal transformer that predicts each next token's halves in turn."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np

import rmat_cl as rc
from rmat_cl import Tensor, nn
from rmat_cl.nn import functional as F

from ..forecasting.checkpoints import Shapes
from . import hub
from .pretrained import Pretrained, block_sizes

CROSS_HEADS = 4  # whatever the model's own number of heads
TIME_FIELDS = {"minute": 60, "hour": 24, "weekday": 7, "day": 32, "month": 13}


class Kronos(Pretrained):
    """The predictor, with upstream's arguments and names.

    Args:
        s1_bits: Of a token's coarse half.
        s2_bits: Of its fine half.
        n_layers: Transformer blocks.
        d_model: The size of a token inside them.
        n_heads: Of each block's attention.
        ff_dim: The size inside each block's SwiGLU.
        ffn_dropout_p, attn_dropout_p, resid_dropout_p, token_dropout_p: Kept for saving, and
            never applied.
        learn_te: Whether the time embedding's tables are learned, or fixed sinusoids.
    """

    TRAINING_SETTINGS = dict.fromkeys(
        ["ffn_dropout_p", "attn_dropout_p", "resid_dropout_p", "token_dropout_p"], 0.0
    )

    def __init__(
        self,
        s1_bits: int,
        s2_bits: int,
        n_layers: int,
        d_model: int,
        n_heads: int,
        ff_dim: int,
        ffn_dropout_p: float,
        attn_dropout_p: float,
        resid_dropout_p: float,
        token_dropout_p: float,
        learn_te: bool,
    ) -> None:
        super().__init__(
            {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        )
        self.s1_bits = s1_bits
        self.s2_bits = s2_bits
        self.d_model = d_model
        self.n_heads = n_heads
        self.n_layers = n_layers
        self.embedding = TokenEmbedding(s1_bits, s2_bits, d_model)
        self.time_emb = TimeEmbedding(d_model, learn_te)
        self.transformer = nn.ModuleList(
            [nn.TransformerBlock(d_model, n_heads, ff_dim) for _ in range(n_layers)]
        )
        self.norm = nn.RMSNorm(d_model, eps=1e-5)
        self.dep_layer = DependencyLayer(d_model)
        self.head = Heads(s1_bits, s2_bits, d_model)

    @staticmethod
    def sizes_from(shapes: Shapes) -> dict[str, Any]:
        blocks, sizes = block_sizes(shapes, "transformer", shapes["norm.weight"][0])
        return sizes | {
            "n_layers": blocks,
            "s1_bits": shapes["embedding.emb_s1.weight"][0].bit_length() - 1,
            "s2_bits": shapes["embedding.emb_s2.weight"][0].bit_length() - 1,
            "learn_te": "time_emb.hour_embed.weight" in shapes,
        }

    @property
    def device(self) -> rc.Device:
        """Where the weights are. Any layer may have been replaced, so it asks the first tensor."""
        device = _first_device(self)
        assert device is not None
        return device

    @property
    def max_context(self) -> int:
        published = hub.published_like(self.config)
        return published.context if published else hub.DEFAULT_CONTEXT

    @property
    def trained_until(self) -> datetime | None:
        """The time of the last bar that the weights have seen, if it is known."""
        if "trained_until" in self.notes:
            return datetime.fromisoformat(self.notes["trained_until"])
        if hub.published_like(self.config):
            return datetime.fromisoformat(hub.PUBLISHED_UNTIL)
        return None

    @property
    def fitted_until(self) -> datetime | None:
        """Likewise, without bars that were only held out."""
        noted = self.notes.get("fitted_until")
        return self.trained_until if noted is None else datetime.fromisoformat(noted)

    def hidden_states(self, s1_ids: Tensor, s2_ids: Tensor, stamp: Tensor) -> Tensor:
        """Ids [batch, bars] and time stamps [batch, bars, 5] to [batch, bars, d_model]."""
        return self.transform(self.embedding(s1_ids, s2_ids) + self.time_emb(stamp))

    def transform(self, x: Tensor) -> Tensor:
        """Embedded tokens [batch, bars, d_model] to their hidden states."""
        for block in self.transformer:
            x = block(x)
        hidden: Tensor = self.norm(x)
        return hidden

    def forward(
        self, s1_ids: Tensor, s2_ids: Tensor, stamp: Tensor, s1_targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits of the next s1, and of the next s2 given that s1 is `s1_targets`.

        `s1_targets` is [batch, n], and the logits are those of the last n positions, exactly as
        generation has them.
        """
        hidden = self.hidden_states(s1_ids, s2_ids, stamp)
        last = hidden[:, hidden.shape[1] - s1_targets.shape[1] :]
        conditioned = self.dep_layer(hidden, last, self.embedding.emb_s1(s1_targets))
        return self.head.proj_s1(last), self.head.proj_s2(conditioned)


def _first_device(layer: nn.Module) -> rc.Device | None:
    """Every forecast asks, so this stops at the first tensor and lists no layers."""
    for value in vars(layer).values():
        if isinstance(value, Tensor):
            return value.device
        if isinstance(value, nn.Module) and (device := _first_device(value)):
            return device
    return None


def unit_rows(count: int, width: int) -> nn.Embedding:
    """A table whose rows start with a length of about 1, as upstream's do."""
    with nn.uninitialized():
        table = nn.Embedding(count, width)
    table.weight = nn.initial(
        (count, width), lambda random: random.normal(0, width**-0.5, (count, width))
    )
    return table


class TokenEmbedding(nn.Module):
    """fusion_proj(√width · [emb_s1(s1), emb_s2(s2)])."""

    def __init__(self, s1_bits: int, s2_bits: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.emb_s1 = unit_rows(2**s1_bits, width)
        self.emb_s2 = unit_rows(2**s2_bits, width)
        self.fusion_proj = nn.Linear(2 * width, width)

    def table(self) -> Tensor | None:
        """The whole layer as `folded_tables` gives it; None if one of its parts was replaced."""
        tables = self.emb_s1, self.emb_s2
        join = self.fusion_proj
        if not all(nn.is_stock(table, nn.Embedding) for table in tables):
            return None
        if not nn.is_stock(join, nn.Linear) or join.bias is None:
            return None
        sources = self.emb_s1.weight, self.emb_s2.weight, join.weight, join.bias
        if rc.is_grad_enabled():
            return folded_tables(*sources)
        return rc.derived(folded_tables, sources)

    def forward(self, s1_ids: Tensor, s2_ids: Tensor) -> Tensor:
        table = self.table()
        if table is None:
            halves = rc.cat([self.emb_s1(s1_ids), self.emb_s2(s2_ids)], -1)
            joined: Tensor = self.fusion_proj(halves * self.width**0.5)
            return joined
        s1_table, s2_table = table.split([len(self.emb_s1.weight), len(self.emb_s2.weight)])
        return F.embedding(s1_ids, s1_table) + F.embedding(s2_ids, s2_table)


def folded_tables(s1_rows: Tensor, s2_rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A token's embedding is the sum of a row from each of two tables. This is s1's above s2's."""
    for_s1, for_s2 = (weight * len(weight) ** 0.5).chunk(2, 1)
    return rc.cat([F.linear(s1_rows, for_s1, bias), F.linear(s2_rows, for_s2)])


class TimeEmbedding(nn.Module):
    """The sum of a row each for minute, hour, weekday, day and month."""

    def __init__(self, width: int, learned: bool) -> None:
        super().__init__()
        make_table = unit_rows if learned else Sinusoids
        for field, count in TIME_FIELDS.items():
            setattr(self, f"{field}_embed", make_table(count, width))

    def forward(self, stamps: Tensor) -> Tensor:
        rows: list[Tensor] = [
            getattr(self, f"{field}_embed")(stamps[..., i]) for i, field in enumerate(TIME_FIELDS)
        ]
        return sum(rows[1:], rows[0])


class Sinusoids(nn.Module):
    """A fixed table: sines in the even columns, cosines in the odd ones."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        angles = np.outer(np.arange(count), 10000 ** -(np.arange(0, width, 2) / width))
        table = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(count, width)
        self.emb = nn.Embedding(count, width)
        self.emb.load_state_dict({"weight": table.astype(np.float32)})
        self.emb.weight.requires_grad = False

    def forward(self, ids: Tensor) -> Tensor:
        rows: Tensor = self.emb(ids)
        return rows


class DependencyLayer(nn.Module):
    """Lets s2 depend on s1: the chosen s1 attends to the hidden states so far.

    While generating, upstream has one query at position 0, so its RoPE rotates nothing. Training
    here does the same.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cross_attn = nn.RoPEAttention(width, CROSS_HEADS)
        self.norm = nn.RMSNorm(width, eps=1e-5)

    def forward(self, hidden: Tensor, last: Tensor, s1_rows: Tensor) -> Tensor:
        """`last` is the last n positions of `hidden`; `s1_rows` has a query for each of them."""

        def attend(q: Tensor) -> Tensor:
            k, v = self.keys_and_values(hidden)
            skipped = hidden.shape[1] - last.shape[1]
            if skipped:  # causal attention lines queries up with keys from the first one
                q = rc.cat([q.new_zeros(len(q), skipped, *q.shape[2:]), q], 1)
            return F.attention(q, k, v, causal=True)[:, skipped:]

        return self.condition(last, s1_rows, attend)

    def keys_and_values(self, hidden: Tensor, *others: nn.Module) -> tuple[Tensor, ...]:
        """Each as [..., heads, dim]; then what `others` make of `hidden`, in the same GEMM."""
        attention = self.cross_attn
        k, v, *rest = nn.project_all([attention.k_proj, attention.v_proj, *others], hidden)
        return _in_heads(k), _in_heads(v), *rest

    def condition(
        self,
        last: Tensor,
        s1: Tensor,
        attend: Callable[[Tensor], Tensor | F.SplitAttention],
        before: nn.Module | None = None,
        then: nn.Module | None = None,
    ) -> Tensor:
        """norm(last + attention of s1).

        Args:
            last: Hidden states [batch, n, width].
            s1: The embedded s1 for each, or what `before` embeds.
            attend: Attention of queries [batch, n, heads, dim] over `keys_and_values`.
            before: A layer to apply to `s1` first, fused if it can be.
            then: Likewise, a layer to apply to the result.
        """
        attention = self.cross_attn
        mixed = attend(_in_heads(nn.project(attention.q_proj, s1, before)))
        x = nn.project_onto(attention.out_proj, mixed.flatten(2), last)
        y: Tensor = self.norm(x) if then is None else nn.project(then, x, self.norm)
        return y


def _in_heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (CROSS_HEADS, -1))


class Heads(nn.Module):
    """The linear maps to the logits of a token's two halves."""

    def __init__(self, s1_bits: int, s2_bits: int, width: int) -> None:
        super().__init__()
        self.proj_s1 = nn.Linear(width, 2**s1_bits)
        self.proj_s2 = nn.Linear(width, 2**s2_bits)
