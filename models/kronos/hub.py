"""Where checkpoints come from: folders, and the published models on the Hugging Face hub."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

Source = str | PathLike[str]

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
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


def locate(source: Source, revision: str | None, **options: Any) -> Path:
    """The folder of a checkpoint, downloaded first if `source` is a hub name."""
    folder = Path(source)
    if folder.is_dir():
        return folder
    if folder.exists():
        raise NotADirectoryError(
            f"expected a checkpoint folder, found the file {source}; name the folder that holds it"
        )
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise FileNotFoundError(
            f"there is no folder {source}; "
            f"name a checkpoint folder, or a hub model as {DEFAULT_MODEL}"
        )

    from huggingface_hub import hf_hub_download

    try:
        folder = Path(hf_hub_download(source, CONFIG, revision=revision, **options)).parent
        # The folder is named after the commit, so both files come from one.
        return Path(hf_hub_download(source, WEIGHTS, revision=folder.name, **options)).parent
    except TypeError:
        raise
    except Exception as error:  # the hub's errors and those of its HTTP library share no base class
        cause = " ".join(str(error.__cause__ or error).split()[:40])
        raise OSError(
            f"{source} is not a folder here, and downloading it failed ({cause}). "
            f"To work without the hub, put its {CONFIG} and {WEIGHTS} in a folder and name that "
            "folder (--model and --tokenizer, or from_pretrained)"
        ) from error
