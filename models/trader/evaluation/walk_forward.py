"""Walk-forward: train on some months, test on the next ones, move on, and do so for several seeds.

The work is a list of independent pieces. Each has its own run folder and leaves its result there,
so pieces can be done in any order or by any number of processes, and a restart repeats none that
is finished. Nor does a longer file.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rmat_cl import distributed as dist

from ...bars import notes
from ...bars.zones import first_bars
from ...runs.fingerprint import fingerprint
from ...runs.folder import RunFolder
from ...runs.loop import Progress
from ...runs.ranks import on_first_rank, spread
from ...runs.records import damage_named
from ..learning.agent import EncoderFactory
from ..learning.features import Features
from ..learning.inputs import BarData, NamedBars, usable_symbols
from ..learning.preparation import prepare
from ..learning.rollout import no_progress
from ..learning.training import train
from ..market.pauses import wall_clock
from ..market.periods import Day, rows_of
from ..market.portfolio import check_comparable, naming_symbol
from ..market.returns import sharpe, sharpe_interval
from ..market.symbols import renamed
from ..run import Description
from ..settings import Settings
from .backtesting import backtest
from .portfolio import backtest_portfolio
from .statistics import growth
from .verdicts import describe_evidence, shows_edge
from .walk_inputs import WalkInputs
from .walk_records import RESULT, Piece, PieceResult, Plan, other_study, takes_rows_as_written


@dataclass(frozen=True)
class WalkResult:
    """`returns` has a row for each tested bar, and a column for each (strategy, seed)."""

    summary: dict[str, Any]
    returns: pd.DataFrame


class WalkForward:
    """A plan of trainings and tests. `run()` carries it out.

    Args:
        bars: As `read_bars` gives them, or those of several symbols by name.
        out: The folder that keeps each finished piece, also for a longer file.
        settings: For every training. Seeds count up from its seed.
        start: The first tested day; by default the earliest possible.
        end: The last tested day.
        train_months: The length of each training period.
        test_months: The length of each test, and so how often to retrain.
        seeds: Runs for each period.
        encoder: As for `train`.
        features: As for `train`.
        related: As for `train`.
    """

    def __init__(
        self,
        bars: BarData | NamedBars,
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
        related: NamedBars | None = None,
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
        self._as_written = takes_rows_as_written(self.out)
        if (self.out / Plan.FILE).is_file():
            stored = Plan.read(self.out / Plan.FILE)
            self.settings = stored.adopt(self.settings)
            if isinstance(bars, Mapping):
                bars = renamed(bars, stored.trained_symbols(self.out))
        named = usable_symbols(bars, self.settings, features is not None, self._as_written)
        check_comparable(named)
        for name, each in named.items():
            with naming_symbol(name, len(named)):
                named[name] = first_bars(each, rows_of(each, start, end).stop)
        self.bars = named if isinstance(bars, Mapping) else next(iter(named.values()))
        self._inputs = WalkInputs(named, related or {}, self.settings, encoder, features)
        self.pieces = [
            Piece(*period, seed=self.settings.seed + offset)
            for period in self._inputs.periods(start, train_months, test_months)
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
        inputs = self._inputs
        trader = train(
            self.bars,
            folder,
            settings,
            encoder=inputs.encoder,
            features=inputs.features,
            related=inputs.related,
            resume=True,
            progress=progress,
        )
        period = (piece.test_start, piece.test_end)
        options: dict[str, Any] = {"related": inputs.related, "seed": piece.seed}
        if isinstance(self.bars, dict):
            result = PieceResult.of_portfolio(
                backtest_portfolio(trader, self.bars, *period, **options)
            )
        else:
            result = PieceResult.of_test(backtest(trader, self.bars, *period, **options))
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
        symbols: dict[str, dict[int, list[float]]] = {name: {} for name in self._inputs.bars}
        for piece in self.pieces:
            path = self.out / piece.name / RESULT
            result = PieceResult.read(path)
            with damage_named(path):
                returns = pd.DataFrame(result.returns, index=pd.to_datetime(result.times))
                returns.insert(1, "gated", returns["trader"] * result.summary["validation_edge"])
                rows.append({"seed": piece.seed, **result.summary})
                bars_per_year.append(result.bars_per_year)
                if isinstance(self.bars, dict):
                    for symbol, by_seed in symbols.items():
                        by_seed.setdefault(piece.seed, []).extend(result.symbols[symbol])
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
        pace = float(np.mean(bars_per_year))
        overall = {str(name): _overall(returns[[name]].to_numpy(), pace) for name in first}
        figures = overall["trader"]
        if outdated:
            verdict = (
                f"This is no evidence of an edge: {len(outdated)} of {len(rows)} pieces, such as "
                f"{outdated[0]}, were tested by an earlier rule, which a rollover or a drift could "
                f"pass. Delete their {RESULT} and run this again; their training is kept."
            )
        else:
            mean = np.mean(list(timing.values()), axis=0)
            figures["timing_interval"] = list(sharpe_interval(mean, pace))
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
            "notes": self._notes(),
            "edge": not outdated and shows_edge(figures),
            "verdict": verdict,
        }
        if isinstance(self.bars, dict):
            summary["symbols"] = {
                symbol: _overall(np.transpose(list(by_seed.values())), pace)
                for symbol, by_seed in symbols.items()
            }
        return WalkResult(summary, returns)

    def _notes(self) -> list[str]:
        if isinstance(self.bars, dict):
            return [f"{name}: {note}" for name, bars in self.bars.items() for note in notes(bars)]
        return notes(self.bars)

    @contextmanager
    def _opened(self) -> Iterator[None]:
        folder = RunFolder(self.out)
        earlier = folder.stored(Plan, resume=True)
        shorter = earlier if earlier and folder.has_progress() and self._extends(earlier) else None
        with folder.open(shorter or self._plan, resume=True) as stored:
            if stored.times is None:
                on_first_rank(self._check_finished_pieces)
            if shorter:
                # Its last period has more bars now. That is tested again, with the training kept.
                for piece in shorter.pieces:
                    if piece.test_start == shorter.pieces[-1].test_start:
                        RunFolder(self.out / piece.name).remove(RESULT)
                folder.describe(self._plan)
            yield

    def _extends(self, stored: Plan) -> bool:
        """Whether this is the `stored` study, with later bars added."""
        plan = self._plan
        is_same_study = (stored.settings, stored.own) == (plan.settings, plan.own)
        if not (is_same_study and stored.pieces == plan.pieces[: max(len(stored.pieces), 1)]):
            return False
        last_period = stored.pieces[-1].test_start
        if stored.bar_count is None:
            return self._inputs.go_on_from(stored.fingerprint, last_period)
        # The last period's bars may have changed: the earlier file's last may have been forming.
        settled = fingerprint(self._inputs.fingerprints(before=last_period))
        is_alike = self._inputs.sketch(before=last_period).matches(stored.settled_sketch)
        return (is_alike or settled == stored.settled) and stored.bar_count < self._inputs.bar_count

    def _check_finished_pieces(self) -> None:
        """For a plan without `times`: each piece's own run knows the times that it trained on."""
        (bars,) = self._inputs.bars.values()
        times = wall_clock(bars)
        for piece in filter(self.is_done, self.pieces):
            stored = Description.load(self.out / piece.name)
            now = prepare(
                bars,
                stored.settings,
                self._inputs.features,
                None,
                stored.own_encoder,
                [stored.instrument],
            )
            tested = pd.to_datetime(PieceResult.read(self.out / piece.name / RESULT).times)
            if not now.description.has_inputs_of(stored) or not tested.isin(times).all():
                raise other_study(self.out, "times or features")

    @cached_property
    def _plan(self) -> Plan:
        inputs = self._inputs
        values, times, code = inputs.fingerprints()
        plan = Plan(
            settings=self.settings,
            pieces=self.pieces,
            own=(inputs.encoder is not None, inputs.features is not None),
            fingerprint=values,
            times=times,
            code=code,
            bar_count=inputs.bar_count,
            settled=fingerprint(inputs.fingerprints(before=self.pieces[-1].test_start)),
            sketch=inputs.sketch(),
            settled_sketch=inputs.sketch(before=self.pieces[-1].test_start),
        )
        return plan.model_copy(update={"times": None, "code": None}) if self._as_written else plan


def _overall(returns: NDArray[np.float64], bars_per_year: float) -> dict[str, Any]:
    """The figures of an equal share in every seed, from returns [bars, seeds]."""
    by_seed = [sharpe(column, bars_per_year) for column in returns.T]
    return growth(returns.mean(axis=1), bars_per_year) | {"sharpe_by_seed": by_seed}
