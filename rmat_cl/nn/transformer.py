"""PyTorch's transformer: its encoder and decoder layers, and stacks of them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

from ..ops.activations import gelu, relu
from ..ops.copying import full
from ..tensor import DeviceSpec, Tensor
from . import init
from .activations import Dropout
from .attention import MultiheadAttention
from .building import placeable
from .containers import ModuleList
from .linear import Linear
from .module import Module
from .normalization import LayerNorm

Block = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Block] = {"relu": relu, "gelu": gelu}


class _Layer(Module):
    """Attention, then a two-layer MLP. Each block is added to its input, and has a LayerNorm.

    Args:
        d_model: Features of a token.
        nhead: The number of heads.
        dim_feedforward: The MLP's hidden width.
        dropout: The share to drop of the attention weights, the hidden layer and both results.
        activation: The MLP's: "relu", "gelu" or a function.
        layer_norm_eps: Added to the variance in both norms.
        batch_first: Inputs are [batch, tokens, d_model], and not [tokens, batch, d_model].
        norm_first: Normalise each block's input (pre-norm), and not its residual sum.
        bias: Whether the linear maps and the norms have biases.
    """

    _attentions: tuple[str, ...]
    self_attn: MultiheadAttention

    @placeable
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise ValueError(
                f"expected the activation 'relu', 'gelu' or a function, got {activation!r}"
            )
        for name in self._attentions:
            setattr(
                self,
                name,
                MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first),
            )
        self.linear1 = Linear(d_model, dim_feedforward, bias)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias)
        blocks = range(1, len(self._attentions) + 2)
        for number in blocks:
            setattr(self, f"norm{number}", LayerNorm(d_model, layer_norm_eps, bias=bias))
        for number in blocks:
            setattr(self, f"dropout{number}", Dropout(dropout))
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def _feed_forward(self, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _residual(self, x: Tensor, block: Block, norm: Module, dropout: Module) -> Any:
        return x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))


def _attending(
    layer: Module,
    memory: Tensor | None,
    mask: Tensor | None,
    padding: Tensor | None,
    is_causal: bool | None,
) -> Block:
    """Attention to `memory`, or else to the input itself."""

    def attend(x: Tensor) -> Any:
        keys = x if memory is None else memory
        return layer(x, keys, keys, padding, False, mask, is_causal=bool(is_causal))[0]

    return attend


class TransformerEncoderLayer(_Layer):
    __doc__ = _Layer.__doc__
    _attentions = ("self_attn",)
    norm1: Module
    norm2: Module
    dropout1: Module
    dropout2: Module

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = False,
    ) -> Any:
        """The masks and `is_causal` are those of `MultiheadAttention.forward`."""
        attend = _attending(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        x = self._residual(src, attend, self.norm1, self.dropout1)
        return self._residual(x, self._feed_forward, self.norm2, self.dropout2)


class TransformerDecoderLayer(_Layer):
    """A `TransformerEncoderLayer`, of the same arguments, that also attends to a `memory`."""

    _attentions = "self_attn", "multihead_attn"
    multihead_attn: MultiheadAttention
    norm1: Module
    norm2: Module
    norm3: Module
    dropout1: Module
    dropout2: Module
    dropout3: Module

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = False,
        memory_is_causal: bool = False,
    ) -> Any:
        """The masks and flags are those of `MultiheadAttention.forward`, for each attention."""
        attend = _attending(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(tgt, attend, self.norm1, self.dropout1)
        masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(
            x, _attending(self.multihead_attn, memory, *masks), self.norm2, self.dropout2
        )
        return self._residual(x, self._feed_forward, self.norm3, self.dropout3)


class TransformerEncoder(Module):
    """`num_layers` copies of a layer, then `norm` if given.

    Args:
        encoder_layer: The layer to copy, such as a TransformerEncoderLayer.
        num_layers: The number of copies.
        norm: A last layer, or None.
        enable_nested_tensor: Changes nothing: padded tokens are computed like the others.
        mask_check: Changes nothing.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(
                src,
                src_mask=mask,
                src_key_padding_mask=src_key_padding_mask,
                is_causal=bool(is_causal),
            )
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """`num_layers` copies of `decoder_layer`, each called with the same arguments, then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        self.layers = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def forward(self, tgt: Tensor, memory: Tensor, *masks: Any, **options: Any) -> Tensor:
        for layer in self.layers:
            tgt = layer(tgt, memory, *masks, **options)
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder and a decoder (Vaswani et al., 2017).

    Args:
        d_model: Features of a token.
        nhead: The number of heads.
        num_encoder_layers: The encoder's layers.
        num_decoder_layers: The decoder's layers.
        dim_feedforward: The MLPs' hidden width.
        dropout: As in `TransformerEncoderLayer`.
        activation: Likewise.
        options: Its `layer_norm_eps`, `batch_first`, `norm_first` and `bias`.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Block = "relu",
        **options: Any,
    ) -> None:
        settings = d_model, nhead, dim_feedforward, dropout, activation
        encoding = TransformerEncoderLayer(*settings, **options)
        decoding = TransformerDecoderLayer(*settings, **options)
        self.encoder = TransformerEncoder(encoding, num_encoder_layers, encoding.norm1)
        self.decoder = TransformerDecoder(decoding, num_decoder_layers, decoding.norm1)
        self.d_model = d_model
        self.nhead = nhead
        for x in self.parameters():
            if x.ndim > 1:
                init.xavier_uniform_(x)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        """The masks and flags are those of the layers."""
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: DeviceSpec = None) -> Tensor:
        """[sz, sz]: -inf where a key comes after its query, and else zero."""
        return full((sz, sz), -math.inf, device=device).triu(1)
