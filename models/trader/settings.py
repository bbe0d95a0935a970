"""Everything that a user can choose about a run. The names are those of the TOML file."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, field, fields, replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator
from pydantic_core import ArgsKwargs

from ..runs.validation import within
from .market.symbols import find_symbol
from .market.terms import Terms, override
from .schema import record

# TOML reads a bare date as a date.
DateText = Annotated[
    StrictStr, BeforeValidator(lambda day: str(day) if isinstance(day, date) else day)
]
Names = Annotated[
    tuple[StrictStr, ...],
    BeforeValidator(lambda names: tuple(names) if isinstance(names, list | tuple) else (names,)),
]
ARTICLE_DEFAULTS = {"steps": 1600, "batch": 32, "layers": 5}  # where they differ


@record
class Settings(Terms):
    """How to train, and any of the instrument's terms. docs/trader.md lists those.

    The limits also keep a damaged run folder from asking for absurd sizes.

    Args:
        start: The training period's first day; by default the first bar.
        end: Its last day, included in full; by default the last bar.
        seed: The same seed on the same device gives the same bits.
        model: "gated", or "article" for the article's features, sizes and actor.
        steps: Study (update) steps.
        rounds: Each is research (collection), study, validation and a checkpoint.
        batch: Bars in a step.
        passes: Parallel rollouts in each research.
        learning_rate: The encoder's. The other networks get multiples of it.
        discount: Of the reward, for each bar.
        validation: The share of the period that is held back: by default a fifth of one symbol's,
            and a third for several.
        encoder: "rmat", "mlp" or "linear".
        window: The bars that the encoder sees.
        layers: R-MAT's layers.
        heads: R-MAT's attention heads.
        key_dim: The size of a head.
        extra_columns: Further columns of the bars, each of which becomes a feature.
        trust_inputs: Accept data from outside the bars that seems to foretell them.
        terms_by_symbol: Terms for single symbols, which replace those above.
    """

    start: DateText | None = None
    end: DateText | None = None
    seed: Annotated[StrictInt, within(0, 2**32 - 1)] = 0

    model: Literal["gated", "article"] = "gated"
    steps: Annotated[StrictInt, within(1, 10_000_000)] = 1200
    rounds: Annotated[StrictInt, within(1, 1000)] = 8
    batch: Annotated[StrictInt, within(8, 8192)] = 256
    passes: Annotated[StrictInt, within(4, 4096)] = 256
    learning_rate: Annotated[StrictFloat, within(1e-8, 1)] = 3e-4
    discount: Annotated[StrictFloat, within(0, 0.999)] = 0.9
    validation: Annotated[StrictFloat, within(0.05, 0.5)] | None = None

    encoder: Literal["rmat", "mlp", "linear"] = "rmat"
    window: Annotated[StrictInt, within(2, 1024)] = 120
    layers: Annotated[StrictInt, within(1, 32)] = 2
    heads: Annotated[StrictInt, within(1, 16)] = 4
    key_dim: Annotated[StrictInt, within(1, 128)] = 16

    extra_columns: Names = ()
    trust_inputs: StrictBool = False
    terms_by_symbol: dict[StrictStr, Terms] = field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_model(cls, given: Any) -> Any:
        values = given.kwargs if isinstance(given, ArgsKwargs) else None
        if values and values.get("model") == "article":
            return ArgsKwargs((), ARTICLE_DEFAULTS | values)
        return given

    def __post_init__(self) -> None:
        if self.batch % 8:
            raise ValueError(f"batch must be a multiple of 8, not {self.batch}")

    def terms_of(self, symbols: Sequence[str]) -> list[Terms]:
        """The terms of each of `symbols`, which share the balance equally."""
        shared = {each.name: getattr(self, each.name) for each in fields(Terms)}
        if len(symbols) > 1 and self.symbol:
            raise ValueError("several symbols go by their own names; leave out the setting symbol")
        if self.balance is not None:
            shared["balance"] = self.balance / len(symbols)
        own = {}
        for name, terms in self.terms_by_symbol.items():
            if (symbol := find_symbol(name, symbols)) is None:
                raise ValueError(f"there are terms for {name}, but no bars of that name")
            own[symbol] = asdict(terms)
        return [
            Terms(**override(shared | {"symbol": symbol or None}, own.get(symbol, {})))
            for symbol in symbols
        ]

    def held_back(self, symbols: int) -> float:
        """`validation`, or its default for so many symbols.

        Several give more bars to study than one has, and then it is the held-back bars that run
        short of showing a faint edge.
        """
        return self.validation or (0.2 if symbols == 1 else 1 / 3)

    def going_on_with(self, stored: "Settings") -> Self:
        """For resuming `stored`, which may be from when every run held back a fifth."""
        if self.validation is None and stored.validation == 0.2:
            return replace(self, validation=stored.validation)
        return self

    def as_in_format_1(self, stored: "Settings") -> Self:
        """For going on with `stored`, from when the article's model was the default."""
        defaults = Settings()
        sizes: dict[str, Any] = {
            name: size
            for name, size in ARTICLE_DEFAULTS.items()
            if (getattr(self, name), getattr(stored, name)) == (getattr(defaults, name), size)
        }
        return replace(self, model=stored.model, **sizes)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """Settings from their names. A misspelt name is refused with a hint."""
        known = [each.name for each in fields(cls)]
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
