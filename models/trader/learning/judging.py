"""Validates anew a run that release 0.1.0 judged, without the pauses and the test for drift."""

from os import PathLike
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from ...bars import usable_bars
from ...runs.folder import RunFolder
from ..market.pauses import wall_clock
from ..run import CHECKPOINT
from ..trader import Trader
from .agent import EncoderFactory
from .features import Features
from .validation import best_round, validate

LONG_WEEKEND = pd.Timedelta(days=4)  # a run's last bars may have been a closed market's filler


def judge(
    folder: str | PathLike[str],
    bars: pd.DataFrame | NDArray[Any],
    *,
    encoder: EncoderFactory | None = None,
    features: Features | None = None,
) -> Trader:
    """Validate the kept checkpoint by today's rule, store the verdict, and return the run.

    No weight changes. A run that has such a verdict already is left as it is.

    Args:
        folder: The run.
        bars: Those that it was trained on; the validation period and its warm-up suffice.
        encoder: As given to `train`.
        features: As given to `train`.
    """
    trader = Trader.load(folder, encoder=encoder, features=features)
    if not trader.needs_judging:
        return trader
    description = trader.description
    start = pd.Timestamp(description.first_validation_bar)
    end = pd.Timestamp(description.last_bar)
    bars = usable_bars(bars)
    instrument = trader.in_digits_of(bars, trader.instrument, {})
    bars = trader.in_own_shares(bars)
    times = wall_clock(bars)
    if not (times[0] < start and times[-1] >= end - LONG_WEEKEND):
        raise ValueError(
            f"the run was validated on {start} to {end}, and these bars run from {times[0]} to "
            f"{times[-1]}; give the bars that it was trained on"
        )
    trader.check_same_prices(bars)
    bars = bars.iloc[: (times <= end).sum()]
    environment, first = trader.environment(bars, (times < start).sum() - 1, instrument)

    validation = trader.validation.to_numpy("float32", copy=True)
    kept = best_round(validation)
    validation[kept] = validate(
        trader.agent,
        environment,
        [range(first, len(environment.features) - 1)],
        step=int(validation[kept, 0]),
        rounds=min(description.settings.rounds, description.settings.steps),
    )
    run = RunFolder(folder)
    with run.open(description, resume=True), run.load(CHECKPOINT) as arrays:
        run.save(CHECKPOINT, arrays | {"history.validation": validation})
    return Trader.load(folder, encoder=encoder, features=features)
