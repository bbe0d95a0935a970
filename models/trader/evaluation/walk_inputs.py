"""The bars of a walk-forward: its periods, and the fingerprints by which it knows them again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rmat_cl import nn

from ...bars.columns import COLUMNS
from ...runs.fingerprint import Sketch, fingerprint, starts_with, times_of
from ..learning.agent import EncoderFactory
from ..learning.features import Features, compute
from ..learning.inputs import NamedBars, all_features, with_related
from ..market.pauses import wall_clock
from ..market.periods import Day
from ..settings import Settings

INSTANT = pd.Timedelta(microseconds=1)
MIN_TEST_BARS = 2


@dataclass(frozen=True)
class WalkInputs:
    """All that a study's results depend on, besides its periods and seeds."""

    bars: Mapping[str, pd.DataFrame]
    related: NamedBars
    settings: Settings
    encoder: EncoderFactory | None
    features: Features | None

    @property
    def bar_count(self) -> int:
        return sum(map(len, self.bars.values()))

    def fingerprints(self, before: str | None = None) -> tuple[str, str, str]:
        """Of the bars' values, of their times, and of what the user's code makes of them.

        Args:
            before: Bars from this time on do not count.
        """
        frames = self._frames(before)
        times = [part for bars in frames for part in times_of(bars.index)]
        if len(frames) > 1:
            times.append(repr(list(self.bars)))
        return (
            fingerprint(map(_values, frames)),
            fingerprint(times),
            fingerprint([*self._own_tables(before), *self._encoder_shapes()]),
        )

    def sketch(self, before: str | None = None) -> Sketch:
        """Of all that `fingerprints` covers. Releases of pandas read a 17th digit differently."""
        _, times, _ = self.fingerprints(before)
        values = [_values(bars).astype(np.float32) for bars in self._frames(before)]
        return Sketch.of([*values, times, *self._encoder_shapes()], self._own_tables(before))

    def go_on_from(self, values: str, earliest_end: str) -> bool:
        """Whether the bars start with those of the fingerprint `values`, and have more."""
        bars, *others = self.bars.values()
        return not others and starts_with(_values(bars), values, _count_before(bars, earliest_end))

    def periods(
        self, start: Day, train_months: int, test_months: int
    ) -> list[tuple[str, str, str, str]]:
        """The first and last times of each training and its test, within every symbol's bars."""
        clocks = [wall_clock(bars) for bars in self.bars.values()]
        last = min(times[-1] for times in clocks)
        training = pd.DateOffset(months=train_months)
        earliest = max(times[0] for times in clocks).normalize() + training
        first = earliest if start is None else pd.Timestamp(start)
        if first < earliest - pd.Timedelta(days=7):  # a file may begin after a holiday
            raise ValueError(
                f"{train_months} months of training let tests start on {earliest.date()}, "
                f"not on {start}"
            )
        periods = []
        for index in range(len(clocks[0])):
            begin = first + pd.DateOffset(months=test_months * index)
            stop = first + pd.DateOffset(months=test_months * (index + 1))
            if begin > last:
                break
            if all(((times >= begin) & (times < stop)).sum() >= MIN_TEST_BARS for times in clocks):
                periods.append(
                    (str(begin - training), str(begin - INSTANT), str(begin), str(stop - INSTANT))
                )
        if not periods:
            raise ValueError(
                f"the bars end at {last}, before any test could start; train on fewer months"
            )
        return periods

    @cached_property
    def _tables(self) -> list[NDArray[np.float64]]:
        features = all_features(self.settings, self.features, list(self.related))
        joined = (with_related(bars, self.related, self.settings) for bars in self.bars.values())
        return [compute(features, bars)[0].to_numpy() for bars in joined]

    def _frames(self, before: str | None) -> list[pd.DataFrame]:
        return [bars.iloc[: _count_before(bars, before)] for bars in self.bars.values()]

    def _own_tables(self, before: str | None) -> Iterator[NDArray[np.float64]]:
        """The features, unless the bars alone decide them."""
        if self.features or self.encoder or self.related or self.settings.extra_columns:
            for table, bars in zip(self._tables, self._frames(before), strict=True):
                yield table[: len(bars)]

    def _encoder_shapes(self) -> Iterator[str]:
        if self.encoder and not isinstance(self.encoder, nn.Module):  # `train` refuses that
            state = self.encoder(self.settings.window, self._tables[0].shape[1]).state_dict()
            yield repr({name: tuple(tensor.shape) for name, tensor in state.items()})


def _values(bars: pd.DataFrame) -> NDArray[np.float64]:
    return bars[[name for name in bars.columns if name in COLUMNS]].to_numpy()


def _count_before(bars: pd.DataFrame, time: str | None) -> int:
    return len(bars) if time is None else int((wall_clock(bars) < pd.Timestamp(time)).sum())
