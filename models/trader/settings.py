"""Everything that a user can choose about a run. The names are those of the TOML file."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictFloat, StrictInt, StrictStr

from ..runs.validation import within
from .market.terms import Terms
from .schema import record

# TOML reads a bare date as a date.
DateText = Annotated[
    StrictStr, BeforeValidator(lambda day: str(day) if isinstance(day, date) else day)
]


@record
class Settings(Terms):
    """How to train, and any of the instrument's terms. docs/trader.md lists those.

    The limits also keep a damaged run folder from asking for absurd sizes.

    Args:
        start: The training period's first day; by default the first bar.
        end: Its last day, included in full; by default the last bar.
        seed: The same seed on the same device gives the same bits.
        steps: Study (update) steps.
        rounds: Each is research (collection), study, validation and a checkpoint.
        batch: Bars in a step.
        passes: Parallel rollouts in each research.
        learning_rate: The encoder's. The other networks get multiples of it.
        discount: Of the reward, for each bar.
        validation: The share of the period that is held back.
        encoder: "rmat", "mlp" or "linear".
        window: The bars that the encoder sees.
        layers: R-MAT's layers.
        heads: R-MAT's attention heads.
        key_dim: The size of a head.
    """

    start: DateText | None = None
    end: DateText | None = None
    seed: Annotated[StrictInt, within(0, 2**32 - 1)] = 0

    steps: Annotated[StrictInt, within(1, 10_000_000)] = 1600
    rounds: Annotated[StrictInt, within(1, 1000)] = 8
    batch: Annotated[StrictInt, within(8, 8192)] = 32
    passes: Annotated[StrictInt, within(4, 4096)] = 256
    learning_rate: Annotated[StrictFloat, within(1e-8, 1)] = 3e-4
    discount: Annotated[StrictFloat, within(0, 0.999)] = 0.9
    validation: Annotated[StrictFloat, within(0.05, 0.5)] = 0.2

    encoder: Literal["rmat", "mlp", "linear"] = "rmat"
    window: Annotated[StrictInt, within(2, 1024)] = 120
    layers: Annotated[StrictInt, within(1, 32)] = 5
    heads: Annotated[StrictInt, within(1, 16)] = 4
    key_dim: Annotated[StrictInt, within(1, 128)] = 16

    def __post_init__(self) -> None:
        if self.batch % 8:
            raise ValueError(f"batch must be a multiple of 8, not {self.batch}")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Settings from their names. A misspelt name is refused with a hint."""
        known = [field.name for field in fields(cls)]
        for name in values:
            if name not in known:
                close = difflib.get_close_matches(name.lower(), known, n=1)
                hint = f"the settings are {', '.join(known)}"
                if close:
                    hint = f"did you mean {close[0]}?"
                raise ValueError(f"there is no setting {name!r}; {hint}")
        return cls(**values)

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        """Settings from a flat TOML file."""
        return cls.from_mapping(read_toml(path))


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """The settings that a file names, checked."""
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        Settings.from_mapping(values)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return values
