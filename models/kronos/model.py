"""The Kronos predictor: a causal transformer over tokens, which predicts each next token's halves in turn."""

from datetime import datetime
from typing import Any

import numpy as np

import rmat_cl as rc
from rmat_cl import Tensor, nn
from rmat_cl.nn import functional as F

from . import hub
from .pretrained import Pretrained, Shapes, block_sizes

CROSS_HEADS = 4  # whatever the model's own number of heads
TIME_FIELDS = {"minute": 60, "hour": 24, "weekday": 7, "day": 32, "month": 13}


class Kronos(Pretrained):
    """Upstream's arguments and names. The dropout rates are kept for saving and never applied."""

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
        self.s1_bits, self.s2_bits = s1_bits, s2_bits
        self.d_model, self.n_heads, self.n_layers = d_model, n_heads, n_layers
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
        return self.norm.weight.device

    @property
    def max_context(self) -> int:
        published = hub.published_like(self.config)
        return published.context if published else hub.DEFAULT_CONTEXT

    @property
    def trained_until(self) -> datetime | None:
        """The time of the last bar that the weights have seen, if it is known."""
        if "trained_until" in self.notes:
            return datetime.fromisoformat(self.notes["trained_until"])
        return (
            datetime.fromisoformat(hub.PUBLISHED_UNTIL) if hub.published_like(self.config) else None
        )

    def hidden_states(self, s1_ids: Tensor, s2_ids: Tensor, stamp: Tensor) -> Tensor:
        """Ids [batch, bars] and time stamps [batch, bars, 5] to [batch, bars, d_model]."""
        x = self.embedding(s1_ids, s2_ids) + self.time_emb(stamp)
        for block in self.transformer:
            x = block(x)
        hidden: Tensor = self.norm(x)
        return hidden

    def forward(
        self, s1_ids: Tensor, s2_ids: Tensor, stamp: Tensor, s1_targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Logits of the next s1, and of the next s2 given that s1 is `s1_targets`, exactly as generation has them.

        `s1_targets` is [batch, n], and the logits are those of the last n positions.
        """
        hidden = self.hidden_states(s1_ids, s2_ids, stamp)
        last = hidden[:, hidden.shape[1] - s1_targets.shape[1] :]
        conditioned = self.dep_layer(hidden, last, self.embedding.emb_s1(s1_targets))
        return self.head.proj_s1(last), self.head.proj_s2(conditioned)


def unit_rows(count: int, width: int) -> nn.Embedding:
    """A table whose rows start with a length of about 1, as upstream's do."""
    with nn.uninitialized():
        table = nn.Embedding(count, width)
    table.weight = nn.initial(
        (count, width), lambda random: random.normal(0, width**-0.5, (count, width))
    )
    return table


class TokenEmbedding(nn.Module):
    def __init__(self, s1_bits: int, s2_bits: int, width: int) -> None:
        super().__init__()
        self.emb_s1 = unit_rows(2**s1_bits, width)
        self.emb_s2 = unit_rows(2**s2_bits, width)
        self.fusion_proj = nn.Linear(2 * width, width)

    def sources(self) -> list[Any]:
        return [
            self.emb_s1.weight,
            self.emb_s2.weight,
            self.fusion_proj.weight,
            self.fusion_proj.bias,
        ]

    def forward(self, s1_ids: Tensor, s2_ids: Tensor) -> Tensor:
        s1_table, s2_table = folded_tables(*self.sources()).split(
            [len(self.emb_s1.weight), len(self.emb_s2.weight)]
        )
        return F.embedding(s1_ids, s1_table) + F.embedding(s2_ids, s2_table)


def folded_tables(s1_rows: Tensor, s2_rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """fusion_proj(√width · [emb_s1, emb_s2]) is the sum of a row from each of two tables. This is s1's above s2's."""
    for_s1, for_s2 = (weight * len(weight) ** 0.5).chunk(2, 1)
    return rc.cat([F.linear(s1_rows, for_s1, bias), F.linear(s2_rows, for_s2)])


class TimeEmbedding(nn.Module):
    """The sum of a row each for minute, hour, weekday, day and month."""

    def __init__(self, width: int, learned: bool) -> None:
        super().__init__()
        for field, count in TIME_FIELDS.items():
            setattr(
                self,
                f"{field}_embed",
                unit_rows(count, width) if learned else Sinusoids(count, width),
            )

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

    While generating, upstream has one query at position 0, so its RoPE rotates nothing. Training here does the same.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cross_attn = nn.RoPEAttention(width, CROSS_HEADS)
        self.norm = nn.RMSNorm(width, eps=1e-5)

    def forward(self, hidden: Tensor, last: Tensor, s1_rows: Tensor) -> Tensor:
        """`last` is the last n positions of `hidden`, and `s1_rows` [batch, n, width] has a query for each."""
        attention = self.cross_attn
        q, k, v = attention.q_proj(s1_rows), attention.k_proj(hidden), attention.v_proj(hidden)
        skipped = hidden.shape[1] - last.shape[1]
        if skipped:  # causal attention lines queries up with keys from the first one
            q = rc.cat([rc.zeros(len(q), skipped, q.shape[2], device=q.device), q], 1)
        q, k, v = (x.unflatten(2, (CROSS_HEADS, -1)) for x in (q, k, v))
        mixed = F.attention(q, k, v, causal=True).flatten(2)[:, skipped:]
        conditioned: Tensor = self.norm(last + attention.out_proj(mixed))
        return conditioned


class Heads(nn.Module):
    def __init__(self, s1_bits: int, s2_bits: int, width: int) -> None:
        super().__init__()
        self.proj_s1 = nn.Linear(width, 2**s1_bits)
        self.proj_s2 = nn.Linear(width, 2**s2_bits)
