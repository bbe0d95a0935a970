"""Walk-forward: train on some months, test on the next ones, move on, and do so for several seeds.

The work is a list of independent pieces. Each has its own run folder and leaves its result there,
so pieces can be done in any order or by any number of processes, and a restart repeats none that
is finished.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from rmat_cl import distributed as dist
from rmat_cl import nn

from ...bars import as_bars, notes, usable_bars
from ...runs.fingerprint import fingerprint, times_of
from ...runs.folder import RunDescription, RunFolder
from ...runs.ranks import on_first_rank, spread
from ...runs.records import Record, damage_named
from ...runs.validation import within
from ..learning.agent import EncoderFactory
from ..learning.features import Features, bar_features, compute
from ..learning.preparation import prepare
from ..learning.rollout import Progress, no_progress
from ..learning.training import train
from ..market.pauses import wall_clock
from ..market.periods import Day, rows_of
from ..market.returns import sharpe, sharpe_interval
from ..run import Description
from ..settings import Settings
from .backtesting import backtest
from .summary import as_text, heading, pieces_table
from .verdicts import describe_evidence, shows_edge

RESULT = "result.json"
INSTANT = pd.Timedelta(microseconds=1)
MIN_TEST_BARS = 2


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
    FORMAT = 2

    settings: Settings
    pieces: list[Piece]
    own: tuple[bool, bool]  # whether the encoder and the features are the user's
    fingerprint: str  # of the bars' values
    times: str | None = None  # a fingerprint too; release 0.1.0 stored neither this nor `code`
    code: str | None = None  # of the user's features, and of the shapes in the user's encoder

    @classmethod
    def upgrade(cls, values: dict[str, Any], found: int) -> dict[str, Any]:
        """Format 2 has more settings, and they keep their defaults."""
        return values

    def check_resumes(self, stored: Self, folder: Path) -> None:
        words = {"pieces": "periods or seeds", "own": "code", "fingerprint": "bars"}
        for name, value in self:
            if getattr(stored, name) not in (value, None):
                raise _other_study(folder, words.get(name, name))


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


@dataclass(frozen=True)
class WalkResult:
    """`returns` has a row for each tested bar, and a column for each (strategy, seed)."""

    summary: dict[str, Any]
    returns: pd.DataFrame


class WalkForward:
    """A plan of trainings and tests. `run()` carries it out.

    Args:
        bars: As `read_bars` gives them.
        out: The folder that keeps each finished piece.
        settings: For every training. Seeds count up from its seed.
        start: The first tested day; by default the earliest possible.
        end: The last tested day.
        train_months: The length of each training period.
        test_months: The length of each test, and so how often to retrain.
        seeds: Runs for each period.
        encoder: As for `train`.
        features: As for `train`.
    """

    def __init__(
        self,
        bars: pd.DataFrame | NDArray[Any],
        out: str | PathLike[str],
        settings: Settings | None = None,
        *,
        start: Day = None,
        end: Day = None,
        train_months: int = 12,
        test_months: int = 12,
        seeds: int = 3,
        encoder: EncoderFactory | None = None,
        features: Features | None = None,
    ) -> None:
        if not (1 <= train_months <= 1200 and 1 <= test_months <= 1200 and 1 <= seeds <= 1000):
            raise ValueError(
                "train_months and test_months must be from 1 to 1200, and seeds from 1 to 1000"
            )
        self.out = Path(out)
        self.settings = settings or Settings()
        if self.settings.start or self.settings.end:
            raise ValueError(
                "walk-forward sets each training period itself; "
                "give start and end outside the settings"
            )
        self._encoder = encoder
        self._features = features
        self._as_written = takes_rows_as_written(self.out)
        bars = as_bars(bars, adjust=False) if self._as_written else usable_bars(bars)
        self.bars = bars.iloc[: rows_of(bars, start, end).stop]
        self.pieces = [
            Piece(*period, seed=self.settings.seed + offset)
            for period in _periods(self.bars, start, train_months, test_months)
            for offset in range(seeds)
        ]

    def open(self) -> None:
        """Make the folder, or check that it holds this study. One process does this first."""
        with dist.alone(), self._opened():
            pass

    def is_done(self, piece: Piece) -> bool:
        return (self.out / piece.name / RESULT).exists()

    def run_piece(self, piece: Piece, progress: Progress = no_progress) -> None:
        """Train, going on from a checkpoint if there is one, and test."""
        if self.is_done(piece):
            return
        folder = self.out / piece.name
        settings = replace(
            self.settings, start=piece.train_start, end=piece.train_end, seed=piece.seed
        )
        own: dict[str, Any] = {"encoder": self._encoder, "features": self._features}
        trader = train(self.bars, folder, settings, resume=True, progress=progress, **own)
        test = backtest(trader, self.bars, piece.test_start, piece.test_end, seed=piece.seed)
        ledgers = {"trader": test.ledger, **test.baselines}
        result = PieceResult(
            summary=test.summary,
            bars_per_year=trader.instrument.bars_per_year,
            times=test.curve.index.astype(str).tolist(),
            returns={name: ledger.returns.tolist() for name, ledger in ledgers.items()},
            timing=test.ledger.timing_returns.tolist(),
        )
        result.write(folder / RESULT)

    def run(self, progress: Progress = no_progress) -> WalkResult:
        """Do every piece that is not done, and collect the results. MPI ranks share the pieces."""

        def run_one(piece: Piece) -> None:
            def report(done: int, total: int, status: str) -> None:
                progress(
                    self.pieces.index(piece) * total + done,
                    len(self.pieces) * total,
                    f"{piece.name} {status}",
                )

            self.run_piece(piece, report)

        with self._opened():
            left = on_first_rank(lambda: [each for each in self.pieces if not self.is_done(each)])
            spread(run_one, left)
            return on_first_rank(self.collect)

    def collect(self) -> WalkResult:
        """Join each seed's tests. "gated" is the trader, flat where validation showed no edge."""
        rows = []
        bars_per_year = []
        timing: dict[int, list[float]] = {}
        outdated = []
        parts: dict[int, list[pd.DataFrame]] = {}
        for piece in self.pieces:
            path = self.out / piece.name / RESULT
            result = PieceResult.read(path)
            with damage_named(path):
                returns = pd.DataFrame(result.returns, index=pd.to_datetime(result.times))
                returns.insert(1, "gated", returns["trader"] * result.summary["validation_edge"])
                rows.append({"seed": piece.seed, **result.summary})
                bars_per_year.append(result.bars_per_year)
            if result.timing is None:
                outdated.append(piece.name)
            timing.setdefault(piece.seed, []).extend(result.timing or [])
            parts.setdefault(piece.seed, []).append(returns)

        joined = {seed: pd.concat(periods) for seed, periods in parts.items()}
        first = next(iter(joined.values()))
        columns = {
            (name, seed): table[name].to_numpy() for name in first for seed, table in joined.items()
        }
        returns = pd.DataFrame(columns, index=first.index)
        overall = {
            str(name): _overall(returns[[name]].to_numpy(), float(np.mean(bars_per_year)))
            for name in first
        }
        figures = overall["trader"]
        if outdated:
            verdict = (
                f"This is no evidence of an edge: {len(outdated)} of {len(rows)} pieces, such as "
                f"{outdated[0]}, were tested by an earlier rule, which a rollover or a drift could "
                f"pass. Delete their {RESULT} and run this again; their training is kept."
            )
        else:
            mean = np.mean(list(timing.values()), axis=0)
            figures["timing_interval"] = list(sharpe_interval(mean, float(np.mean(bars_per_year))))
            verdict = describe_evidence(figures)
        if self._as_written:
            verdict += (
                " This study takes the file's rows as written, as when it began. If they hold a "
                "split or bars of mixed lengths, start it anew in another folder."
            )
        summary = {
            "symbol": rows[0]["symbol"],
            "start": rows[0]["start"],
            "end": rows[-1]["end"],
            "seeds": list(parts),
            "overall": overall,
            "pieces": rows,
            "notes": notes(self.bars),
            "edge": not outdated and shows_edge(figures),
            "verdict": verdict,
        }
        return WalkResult(summary, returns)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        with RunFolder(self.out).open(self._plan, resume=True) as stored:
            if stored.times is None:
                on_first_rank(self._check_finished_pieces)
            yield

    def _check_finished_pieces(self) -> None:
        """For a plan without `times`: each piece's own run knows the times that it trained on."""
        times = wall_clock(self.bars)
        for piece in filter(self.is_done, self.pieces):
            stored = Description.load(self.out / piece.name)
            now = prepare(
                self.bars,
                stored.settings,
                self._features,
                None,
                stored.own_encoder,
                stored.instrument,
            )
            tested = pd.to_datetime(PieceResult.read(self.out / piece.name / RESULT).times)
            if now.description.fingerprint != stored.fingerprint or not tested.isin(times).all():
                raise _other_study(self.out, "times or features")

    def _own_code(self) -> Iterator[ArrayLike]:
        if self._features or self._encoder:
            table, _ = compute(self._features or bar_features, self.bars)
            yield table.to_numpy()
            if self._encoder and not isinstance(self._encoder, nn.Module):  # `train` refuses that
                state = self._encoder(self.settings.window, table.shape[1]).state_dict()
                yield repr({name: tuple(tensor.shape) for name, tensor in state.items()})

    @cached_property
    def _plan(self) -> Plan:
        return Plan(
            settings=self.settings,
            pieces=self.pieces,
            own=(self._encoder is not None, self._features is not None),
            fingerprint=fingerprint([self.bars.to_numpy()]),
            times=fingerprint(times_of(self.bars.index)),
            code=fingerprint(self._own_code()),
        )


def _other_study(folder: Path, what: str) -> FileExistsError:
    return FileExistsError(
        f"{folder} holds a walk-forward with other {what}; choose another folder"
    )


def _overall(returns: NDArray[np.float64], bars_per_year: float) -> dict[str, Any]:
    """The figures of an equal share in every seed, from returns [bars, seeds]."""
    mean = returns.mean(axis=1)
    equity = np.cumprod(1 + mean)
    return {
        "return": float(equity[-1] - 1),
        "max_drawdown": float((1 - equity / np.maximum.accumulate(equity).clip(min=1)).max()),
        "sharpe": sharpe(mean, bars_per_year),
        "sharpe_interval": list(sharpe_interval(mean, bars_per_year)),
        "sharpe_by_seed": [sharpe(column, bars_per_year) for column in returns.T],
    }


def _periods(
    bars: pd.DataFrame, start: Day, train_months: int, test_months: int
) -> list[tuple[str, str, str, str]]:
    times = wall_clock(bars)
    training = pd.DateOffset(months=train_months)
    earliest = times[0].normalize() + training
    first = earliest if start is None else pd.Timestamp(start)
    if first < earliest - pd.Timedelta(days=7):  # a file may begin after a holiday
        raise ValueError(
            f"{train_months} months of training let tests start on {earliest.date()}, "
            f"not on {start}"
        )
    periods = []
    for index in range(len(times)):
        begin = first + pd.DateOffset(months=test_months * index)
        stop = first + pd.DateOffset(months=test_months * (index + 1))
        if begin > times[-1]:
            break
        if ((times >= begin) & (times < stop)).sum() >= MIN_TEST_BARS:
            periods.append(
                (str(begin - training), str(begin - INSTANT), str(begin), str(stop - INSTANT))
            )
    if not periods:
        raise ValueError(
            f"the bars end at {times[-1]}, before any test could start; train on fewer months"
        )
    return periods
