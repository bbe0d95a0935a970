"""Tools for models and their gradients, under PyTorch's names."""

from ..namespaces import namespace as _namespace
from . import packed as _packed
from .clipping import clip_grad_norm_, clip_grad_value_
from .weight_norm import parametrized_weight_norm as _parametrized_weight_norm
from .weight_norm import remove_weight_norm, weight_norm

__all__ = ["clip_grad_norm_", "clip_grad_value_", "remove_weight_norm", "weight_norm"]

parametrizations = _namespace(
    f"{__name__}.parametrizations", "Computed weights.", weight_norm=_parametrized_weight_norm
)
rnn = _namespace(
    f"{__name__}.rnn",
    "Sequences of different lengths.",
    PackedSequence=_packed.PackedSequence,
    pack_padded_sequence=_packed.pack_padded_sequence,
    pack_sequence=_packed.pack_sequence,
    pad_packed_sequence=_packed.pad_packed_sequence,
    pad_sequence=_packed.pad_sequence,
)
