"""What a walk-forward folder stores: its plan, and the result of each piece."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ...runs.fingerprint import Sketch
from ...runs.folder import RunDescription
from ...runs.records import Record
from ...runs.validation import within
from ..market.symbols import find_symbol, renamed
from ..run import Description
from ..settings import Settings
from .backtesting import Backtest
from .portfolio import Portfolio
from .summary import as_text, heading, pieces_table

RESULT = "result.json"


@dataclass(frozen=True)
class Piece:
    """Times as text. The test starts where training ends; both ends are included."""

    train_start: str
    train_end: str
    test_start: str
    test_end: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.test_start[:10]}_seed{self.seed}"


class Plan(RunDescription):
    """The study that a walk-forward folder holds."""

    FILE = "walk-forward.json"
    FORMAT = 3

    settings: Settings
    pieces: list[Piece]
    own: tuple[bool, bool]  # whether the encoder and the features are the user's
    fingerprint: str  # of the bars' values
    times: str | None = None  # a fingerprint too; release 0.1.0 stored neither this nor `code`
    code: str | None = None  # of the user's features, and of the shapes in the user's encoder
    bar_count: int | None = None  # of all symbols
    settled: str | None = None  # the three fingerprints in one, of the bars before the last period
    sketch: Sketch | None = None  # of what the three cover; it forgives rounding
    settled_sketch: Sketch | None = None  # likewise for `settled`

    @classmethod
    def upgrade(cls, values: dict[str, Any], found: int) -> dict[str, Any]:
        """Format 1 has the article's model. The other new settings keep their defaults.

        Format 2 always names the share for validation.
        """
        if found == 1:
            values["settings"]["model"] = "article"
        return values

    def adopt(self, settings: Settings) -> Settings:
        """`settings` with the defaults that this study began with, and its names for the symbols.

        MetaTrader names each export after its first and last bar, so a longer one has a new name.
        """
        own = self.settings
        settings = settings.going_on_with(own)
        if self.times is None:
            settings = settings.as_in_format_1(own)
        return replace(
            settings,
            symbol=find_symbol(settings.symbol or "", [own.symbol or ""]) or settings.symbol,
            terms_by_symbol=renamed(settings.terms_by_symbol, own.terms_by_symbol),
        )

    def trained_symbols(self, folder: Path) -> list[str]:
        """The names in the runs of this study in `folder`, if any has begun."""
        for piece in self.pieces:
            if (folder / piece.name / Description.FILE).is_file():
                symbols = Description.load(folder / piece.name).symbols
                return [symbol.instrument.symbol for symbol in symbols]
        return []

    def check_resumes(self, stored: Self, folder: Path) -> None:
        words = {"pieces": "periods or seeds", "own": "code", "fingerprint": "bars"}
        words["code"] = "code, extra columns or related series"
        names = ["settings", "pieces", "own"]
        if not (self.sketch and self.sketch.matches(stored.sketch)):
            names += ["fingerprint", "times", "code"]
        for name in names:
            if getattr(stored, name) not in (getattr(self, name), None):
                raise other_study(folder, words.get(name, name))


def takes_rows_as_written(folder: Path) -> bool:
    """Whether `folder` holds a study that began before `usable_bars`, and must go on without it."""
    return (folder / Plan.FILE).is_file() and Plan.read(folder / Plan.FILE).times is None


class PieceResult(Record):
    """The test of one piece. `returns` has each strategy's return at each of the `times`."""

    FORMAT = 2

    summary: dict[str, Any]
    bars_per_year: Annotated[float, within(1e-3, 1e14)]
    times: list[str]
    returns: dict[str, list[float]]
    timing: list[float] | None = None  # the trader's returns beyond the drift
    symbols: dict[str, list[float]] = Field(default_factory=dict)  # the trader's, in each

    @classmethod
    def of_test(cls, test: Backtest) -> Self:
        ledgers = {"trader": test.ledger, **test.baselines}
        return cls(
            summary=test.summary,
            bars_per_year=test.ledger.market.instrument.bars_per_year,
            times=test.curve.index.astype(str).tolist(),
            returns={name: ledger.returns.tolist() for name, ledger in ledgers.items()},
            timing=test.ledger.timing_returns.tolist(),
        )

    @classmethod
    def of_portfolio(cls, test: Portfolio) -> Self:
        return cls(
            summary=test.summary,
            bars_per_year=test.bars_per_year,
            times=test.returns.index.astype(str).tolist(),
            returns={str(name): column.tolist() for name, column in test.returns.items()},
            timing=test.timing_returns.tolist(),
            symbols={str(name): column.tolist() for name, column in test.symbol_returns.items()},
        )

    @classmethod
    def upgrade(cls, values: dict[str, Any], found: int) -> dict[str, Any]:
        """Format 1 has no `timing`, which marks it as tested by the earlier rule."""
        return values

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.timing is not None and len(self.timing) != len(self.times):
            raise ValueError("timing must have a value for each of the times")
        # The summary is sound if the study's heading and its row of the table can be made of it.
        heading(self.summary)
        as_text(pieces_table({"pieces": [{"seed": 0, **self.summary}]}))
        return self


def other_study(folder: Path, what: str) -> FileExistsError:
    return FileExistsError(
        f"{folder} holds a walk-forward with other {what}; choose another folder"
    )
