"""The published Kronos models, and which tokenizer belongs to a predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..forecasting.checkpoints import CONFIG
from ..forecasting.checkpoints import Source as Source

DEFAULT_MODEL = "NeoQuasar/Kronos-small"
DEFAULT_TOKENIZER = "NeoQuasar/Kronos-Tokenizer-base"
DEFAULT_CONTEXT = 512
PUBLISHED_UNTIL = "2024-06-30 23:59:59"  # their authors report training data up to June 2024


@dataclass(frozen=True)
class Published:
    tokenizer: str
    context: int
    sizes: Mapping[str, int]


PUBLISHED = {
    "NeoQuasar/Kronos-mini": Published(
        "NeoQuasar/Kronos-Tokenizer-2k",
        2048,
        {"d_model": 256, "n_layers": 4, "n_heads": 4, "ff_dim": 512},
    ),
    DEFAULT_MODEL: Published(
        DEFAULT_TOKENIZER, 512, {"d_model": 512, "n_layers": 8, "n_heads": 8, "ff_dim": 1024}
    ),
    "NeoQuasar/Kronos-base": Published(
        DEFAULT_TOKENIZER, 512, {"d_model": 832, "n_layers": 12, "n_heads": 16, "ff_dim": 2048}
    ),
}


def published_like(config: Mapping[str, Any]) -> Published | None:
    """The published model of these sizes, since a folder states neither name nor context length."""
    return next(
        (model for model in PUBLISHED.values() if model.sizes.items() <= config.items()), None
    )


def model_in(source: Source) -> Source:
    """`source` itself, or its `model` folder if that holds the predictor."""
    inner = Path(source) / "model"
    return inner if inner.is_dir() and not (Path(source) / CONFIG).exists() else source


def tokenizer_of(model: Source) -> Source:
    """The tokenizer that belongs to a predictor. Any other gives nonsense, so it never guesses."""
    folder = Path(model)
    if not folder.is_dir() and str(model) in PUBLISHED:
        return PUBLISHED[str(model)].tokenizer
    if (folder / "tokenizer").is_dir():
        return folder / "tokenizer"
    if folder.name == "model" and (folder.parent / "tokenizer").is_dir():
        return folder.parent / "tokenizer"
    raise ValueError(
        f"{model} does not come with a tokenizer; "
        "name the one that it was trained with (--tokenizer, or tokenizer=)"
    )
