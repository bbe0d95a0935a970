"""The Kronos tokenizer: normalised bars to tokens of s1 + s2 bits, and back."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import Tensor, nn

from ..forecasting.checkpoints import Shapes
from ..runs.ranks import Arrays
from .pretrained import Pretrained, block_sizes
from .quantiser import LOSS_WEIGHTS, quantise

GROUP = 64  # work-items of a work-group, in kronos/tokens.cl


class KronosTokenizer(Pretrained):
    """A causal encoder, binary spherical quantisation and a causal decoder, named as upstream.

    Args:
        d_in: The columns of a bar.
        d_model: The size of a token inside the blocks.
        n_heads: Of each block's attention.
        ff_dim: The size inside each block's SwiGLU.
        n_enc_layers: One more than the encoder's blocks, as upstream counts.
        n_dec_layers: Likewise for the decoder.
        s1_bits: Of a token's coarse half.
        s2_bits: Of its fine half.
        ffn_dropout_p, attn_dropout_p, resid_dropout_p: Kept for saving, and never applied.
        beta, gamma0, gamma, zeta, group_size: Settings of the quantiser's training loss.
    """

    TRAINING_SETTINGS = {  # noqa: RUF012
        "ffn_dropout_p": 0.0,
        "attn_dropout_p": 0.0,
        "resid_dropout_p": 0.0,
        "beta": 0.05,
        "gamma0": 1.0,
        "gamma": 1.1,
        "zeta": 0.05,
    }

    def __init__(
        self,
        d_in: int,
        d_model: int,
        n_heads: int,
        ff_dim: int,
        n_enc_layers: int,
        n_dec_layers: int,
        ffn_dropout_p: float,
        attn_dropout_p: float,
        resid_dropout_p: float,
        s1_bits: int,
        s2_bits: int,
        beta: float,
        gamma0: float,
        gamma: float,
        zeta: float,
        group_size: int,
    ) -> None:
        super().__init__(
            {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        )
        self.d_in = d_in
        self.d_model = d_model
        self.n_heads = n_heads
        self.s1_bits = s1_bits
        self.s2_bits = s2_bits
        self.codebook_dim = s1_bits + s2_bits
        self.embed = nn.Linear(d_in, d_model)
        self.head = nn.Linear(d_model, d_in)
        self.encoder = nn.ModuleList(
            [nn.TransformerBlock(d_model, n_heads, ff_dim) for _ in range(n_enc_layers - 1)]
        )
        self.decoder = nn.ModuleList(
            [nn.TransformerBlock(d_model, n_heads, ff_dim) for _ in range(n_dec_layers - 1)]
        )
        self.quant_embed = nn.Linear(d_model, self.codebook_dim)
        self.post_quant_embed = nn.Linear(self.codebook_dim, d_model)
        self.post_quant_embed_pre = nn.Linear(s1_bits, d_model)  # only training decodes s1 alone
        # Nothing reads these buffers, but upstream's checkpoints must have them.
        self.tokenizer = nn.Module()
        self.tokenizer.add_module("bsq", quantiser := nn.Module())
        quantiser.register_buffer("basis", rc.tensor(_place_values(self.codebook_dim)))
        quantiser.register_buffer("group_basis", rc.tensor(_place_values(group_size)))

    @staticmethod
    def sizes_from(shapes: Shapes) -> dict[str, Any]:
        width = shapes["embed.weight"][0]
        encoder_blocks, sizes = block_sizes(shapes, "encoder", width)
        decoder_blocks, _ = block_sizes(shapes, "decoder", width)
        s1_bits = shapes["post_quant_embed_pre.weight"][1]
        return sizes | {
            "d_in": shapes["embed.weight"][1],
            "n_enc_layers": encoder_blocks + 1,
            "n_dec_layers": decoder_blocks + 1,
            "s1_bits": s1_bits,
            "s2_bits": shapes["quant_embed.weight"][0] - s1_bits,
            "group_size": shapes["tokenizer.bsq.group_basis"][0],
        }

    def forward(self, x: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor, Tensor, Tensor]:
        """The pass that training differentiates, with upstream's results.

        Args:
            x: Normalised bars [batch, bars, d_in].

        Returns:
            The bars decoded from s1 alone and from whole tokens, as a pair; the quantiser's loss;
            the codes [batch, bars, bits]; and the ids of whole tokens.
        """
        latents = self.latents(x)
        codes, loss = quantise(latents, **{name: self.config[name] for name in LOSS_WEIGHTS})
        coarse = self._decoded(self.post_quant_embed_pre(codes[..., : self.s1_bits]))
        ids = signs_to_ids(latents.detach(), 0, self.codebook_dim)
        return (coarse, self.bars_of(codes)), loss, codes, ids

    def latents(self, x: Tensor) -> Tensor:
        """Normalised bars [batch, bars, d_in] to [batch, bars, bits], whose signs are tokens."""
        z = self.embed(x)
        for block in self.encoder:
            z = block(z)
        latents: Tensor = self.quant_embed(z)
        return latents

    @overload
    def encode(self, x: Tensor, half: Literal[False] = False) -> Tensor: ...

    @overload
    def encode(self, x: Tensor, half: Literal[True]) -> tuple[Tensor, Tensor]: ...

    def encode(self, x: Tensor, half: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        """int32 ids [batch, bars]: of whole tokens, or with `half` the pair (s1, s2)."""
        with rc.no_grad():
            latents = self.latents(x)
        if not half:
            return signs_to_ids(latents, 0, self.codebook_dim)
        s1 = signs_to_ids(latents, 0, self.s1_bits)
        s2 = signs_to_ids(latents, self.s1_bits, self.s2_bits)
        return s1, s2

    def codes(self, s1: Tensor, s2: Tensor) -> Tensor:
        """Ids to their points on the unit sphere, [..., bits] of ±1/√bits."""
        return ids_to_codes(s1, s2, self.s1_bits, self.s2_bits)

    def decode(self, x: Tensor | Sequence[Tensor], half: bool = False) -> Tensor:
        """What `encode` gave, back to normalised bars."""
        if isinstance(x, Tensor) == half:
            raise ValueError("decode takes one tensor of ids, or the pair (s1, s2) with half=True")
        if isinstance(x, Tensor):
            return self.bars_of(ids_to_codes(x, x, self.codebook_dim, 0))
        return self.bars_of(self.codes(*x))

    def bars_of(self, codes: Tensor, first: int = 0) -> Tensor:
        """Codes [batch, bars, bits] to the normalised bars from number `first` on."""
        return self._decoded(self.post_quant_embed(codes), first)

    def _decoded(self, z: Tensor, first: int = 0) -> Tensor:
        for block in self.decoder:
            z = block(z)
        bars: Tensor = self.head(z[:, first:] if first else z)
        return bars

    def _mql5_arrays(self) -> Arrays:
        places = _place_values(self.config["group_size"])
        codebook = np.where(np.arange(2 * places[0])[:, None] & places, 1.0, -1.0)
        return super()._mql5_arrays() | {"tokenizer.bsq.group_codebook": codebook}


def signs_to_ids(latents: Tensor, first: int, bits: int) -> Tensor:
    """Bit i of an id is `latents[..., first + i] > 0`."""
    ids = rc.empty(latents.shape[:-1], dtype=rc.int32, device=latents.device)
    kernel = rc.kernel("kronos/tokens.cl", "signs_to_ids", group=GROUP, device=ids.device)
    kernel(
        rc.ceil_div(ids.numel(), GROUP),
        latents=latents.contiguous(),
        ids=ids,
        tokens=ids.numel(),
        width=latents.shape[-1],
        first=first,
        bits=bits,
    )
    return ids


def ids_to_codes(low: Tensor, high: Tensor, low_bits: int, high_bits: int) -> Tensor:
    """±1/√bits for each bit of `low`, then for each bit of `high`."""
    if low.shape != high.shape:
        raise ValueError(f"expected s1 and s2 of one shape, found {low.shape} and {high.shape}")
    bits = low_bits + high_bits
    codes = rc.empty((*low.shape, bits), device=low.device)
    kernel = rc.kernel("kronos/tokens.cl", "ids_to_codes", group=GROUP, device=codes.device)
    kernel(
        rc.ceil_div(codes.numel(), GROUP),
        low=low.contiguous(),
        high=high.contiguous(),
        codes=codes,
        tokens=low.numel(),
        low_bits=low_bits,
        high_bits=high_bits,
        scale=bits**-0.5,
    )
    return codes


def _place_values(bits: int) -> NDArray[np.int64]:
    return 2 ** np.arange(bits - 1, -1, -1, dtype=np.int64)
