"""The trader's run folder: run.json says what is trained, and the checkpoint how far it came."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ..bars.forming import parse_timezone
from ..bars.zones import agree
from ..runs.fingerprint import Sketch, fingerprint
from ..runs.folder import RunDescription, RunFolder
from ..runs.ranks import Arrays
from ..runs.validation import within
from .learning.features import MAX_FEATURES, Scaler
from .market.inference import SPOT_KINDS
from .market.instrument import Instrument
from .market.symbols import identify
from .market.terms import Hour
from .settings import Settings

DESCRIPTION = "run.json"
CHECKPOINT = "checkpoint.safetensors"
SAMPLED_BARS = 100
ROUNDING = 1e-10  # what float64 indicators may differ by, of their size


@dataclass(frozen=True)
class FeatureSample:
    """What the user's features made of the last training bars, so that a changed function shows.

    Args:
        bars: A fingerprint of all the bars that they were given.
        sums: Of each standardised feature over the last bars, the later weighing more.
    """

    bars: str
    sums: list[float]

    @classmethod
    def of(cls, bars: pd.DataFrame, features: NDArray[np.float32]) -> Self:
        last = features[-SAMPLED_BARS:]
        return cls(fingerprint([bars.to_numpy()]), (np.linspace(0, 1, len(last)) @ last).tolist())


@dataclass(frozen=True)
class Symbol:
    """What a run knows of one of its symbols. Its prices were near `last_price` at `priced_at`.

    `timezone` is its bars' clock if that was stated, and `weekends` is from `usual_weekends`.
    """

    instrument: Instrument
    scaler: Scaler
    last_price: Annotated[float, Field(gt=0)]
    priced_at: str
    sample: FeatureSample | None = None
    timezone: str | None = None
    weekends: list[Hour] | None = None


class Description(RunDescription):
    """All that is settled before the first step. The first symbol's fields stand at the top."""

    FILE = DESCRIPTION
    FORMAT = 5

    settings: Settings
    instrument: Instrument
    scaler: Scaler
    first_bar: str  # of the training period, validation included
    last_bar: str
    first_validation_bar: str
    last_price: Annotated[float, Field(gt=0)]
    bar_seconds: Annotated[float, within(1e-6, 1e9)]
    real_trades: Annotated[int, Field(ge=0)]
    own_encoder: bool
    own_features: bool
    fingerprint: str  # of the bars, features and trades
    sketch: Sketch | None = None  # of the same; formats 1 to 3 have none
    ridge: list[list[float]]  # the baseline's weights
    rows_as_written: bool = False  # it began before `usable_bars`, and must resume without it
    priced_at: str | None = None  # by default the last bar
    sample: FeatureSample | None = None
    timezone: str | None = None
    weekends: list[Hour] | None = None
    others: list[Symbol] = Field(default_factory=list)
    related: list[str] = Field(default_factory=list)  # the series that the features read
    continues: str | None = None  # the fingerprint of the run whose weights it started from

    @property
    def symbols(self) -> list[Symbol]:
        """All that it was trained on."""
        first = Symbol(
            self.instrument,
            self.scaler,
            self.last_price,
            self.priced_at or self.last_bar,
            self.sample,
            self.timezone,
            self.weekends,
        )
        return [first, *self.others]

    @classmethod
    def upgrade(cls, values: dict[str, Any], found: int) -> dict[str, Any]:
        """Format 1 has the article's model, and knew no rollover. Other terms keep defaults.

        Formats 2 and 3 differ in their checkpoints alone: see `Agent.upgraded`. Before
        format 5 a run knew nothing of its clock.
        """
        if found > 1:
            return values
        values["settings"]["model"] = "article"
        instrument = values["instrument"]
        known = identify(instrument["symbol"])
        hours_a_week = instrument["bars_per_year"] * values["bar_seconds"] / 3600 / 52.18
        is_open_all_weekdays = 100 <= hours_a_week <= 125 and values["bar_seconds"] < 80_000
        is_spot = (known.kind if known else instrument["kind"]) in SPOT_KINDS
        instrument["rollover"] = is_spot or is_open_all_weekdays or instrument["kind"] in SPOT_KINDS
        instrument["contract_size_given"] = values["settings"].get("contract_size") is not None
        return values | {"rows_as_written": True}

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The description of the run in `folder`."""
        if not (folder / DESCRIPTION).is_file():
            raise FileNotFoundError(
                f"{folder} is not a run: it has no {DESCRIPTION}; make one with `rmat-cl train`"
            )
        return cls.read(folder / DESCRIPTION)

    def check_resumes(self, stored: Self, folder: Path) -> None:
        for name in (field.name for field in fields(Settings)):
            value = getattr(stored.settings, name)
            if (now := getattr(self.settings, name)) != value:
                raise ValueError(
                    f"{folder} was started with {name} = {value!r}, not {now!r}; "
                    "resume it as it was started"
                )
        for symbol, earlier in zip(self.symbols, stored.symbols, strict=True):
            clock, then = symbol.timezone, earlier.timezone
            if clock and then and not agree(clock, then, stored.first_bar, stored.last_bar):
                raise ValueError(
                    f"{folder} was started on the clock {then}, not {clock}; resume it with "
                    f"--timezone {then} or, if that was wrong, train anew"
                )
        if stored.continues != self.continues:
            raise ValueError(f"{folder} was started with another --from; resume it with the same")
        if stored.own_encoder != self.own_encoder or not self.has_inputs_of(stored):
            raise ValueError(
                f"{folder} was started with other bars, trades, features or encoder; "
                "resume it with the same"
            )

    def has_inputs_of(self, stored: Self) -> bool:
        """Whether the bars, features and trades are the same, but for the features' rounding."""
        if stored.fingerprint == self.fingerprint:
            return True
        if stored.sketch:
            return stored.sketch.matches(self.sketch)
        # The scalers stand in for a sketch. If they have the same bits, rounding is not the cause.
        now, then = (
            np.hstack([[symbol.scaler.mean, symbol.scaler.deviation] for symbol in run.symbols])
            for run in (self, stored)
        )
        names = ("first_bar", "first_validation_bar", "last_bar", "last_price", "real_trades")
        return (
            all(getattr(self, name) == getattr(stored, name) for name in names)
            and now.shape == then.shape
            and not np.array_equal(now, then)
            and bool((np.abs(now - then) <= ROUNDING * np.abs(then).sum(axis=0)).all())
        )

    def stamp(self) -> NDArray[np.int64]:
        """What a checkpoint carries to show which run it belongs to."""
        return np.array([int(self.fingerprint[:15], 16), self.settings.seed], np.int64)

    def check_owns(self, stamp: NDArray[np.int64]) -> None:
        if not np.array_equal(stamp, self.stamp()):
            raise ValueError(f"it belongs to another run than the {DESCRIPTION} beside it")

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = len(self.scaler.names)
        scalers = [symbol.scaler for symbol in self.symbols]
        statistics = [row for scaler in scalers for row in (scaler.mean, scaler.deviation)]
        statistics += [symbol.sample.sums for symbol in self.symbols if symbol.sample]
        numbers = np.array([*statistics, *self.ridge], dtype=np.float64)
        if not (
            1 <= width <= MAX_FEATURES
            and 1 <= len(self.ridge) <= self.settings.window
            and numbers.shape[1:] == (width,)
        ):
            raise ValueError(
                "the features' names, statistics and ridge weights do not fit together"
            )
        prices = [symbol.last_price for symbol in self.symbols]
        if not np.isfinite([*numbers.ravel(), *prices, self.bar_seconds]).all():
            raise ValueError("a statistic is not a number")
        if min(min(scaler.deviation) for scaler in scalers) < 0:
            raise ValueError("a feature's deviation is negative")
        names = ("first_bar", "last_bar", "first_validation_bar")
        times = [(name, getattr(self, name)) for name in names]
        for name, time in [*times, *(("priced_at", symbol.priced_at) for symbol in self.symbols)]:
            if np.isnat(np.datetime64(time, "us")):
                raise ValueError(f"{name} must be a time, not {time!r}")
        for symbol in self.symbols:
            if symbol.timezone is not None:
                parse_timezone(symbol.timezone)
        return self


def open_checkpoint(folder: Path) -> AbstractContextManager[Arrays]:
    """The checkpoint's arrays, for a block whose errors are blamed on that file."""
    if not (folder / CHECKPOINT).is_file():
        raise FileNotFoundError(
            f"{folder} has no {CHECKPOINT} yet; go on with `rmat-cl train --resume`"
        )
    return RunFolder(folder).load(CHECKPOINT)
