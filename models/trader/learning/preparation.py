"""From bars and settings to what training works on. No bar after the period is ever read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...runs.fingerprint import fingerprint
from ..market.instrument import Instrument
from ..market.pauses import wall_clock
from ..market.periods import bar_seconds, history_start, rows_of, typical_price
from ..market.quotes import Market
from ..run import Description
from ..settings import Settings
from .features import Features, Scaler, bar_features, check_causal, compute
from .real_trades import real_actions
from .ridge import fit_ridge
from .rollout import Environment

MIN_BARS = 400  # to study and validate on, beyond the warm-up and the gap
MAX_VALIDATION_BARS = 10_000


@dataclass(frozen=True)
class Prepared:
    """`studied` and `validated` are the environment's bars at whose close a decision is made."""

    description: Description
    environment: Environment
    studied: list[range]
    validated: list[range]
    real_actions: NDArray[np.float32] | None


def prepare(
    bars: pd.DataFrame,
    settings: Settings,
    features: Features | None,
    trades: pd.DataFrame | None,
    own_encoder: bool,
    instrument: Instrument | None = None,
) -> Prepared:
    """Split the training period, and settle the instrument's terms and the features' scale.

    A run that resumes passes the `instrument` that it started with.
    """
    window = settings.window
    rows = rows_of(bars, settings.start, settings.end)
    bars = bars.iloc[: rows.stop]
    table, warming_up = compute(features or bar_features, bars)
    # Earlier bars, where the file has them, serve as warm-up.
    first = max(rows.start, warming_up + window - 1, 1)
    needed = first - rows.start + window + MIN_BARS + 1
    if len(rows) < needed:
        raise ValueError(
            f"the training period has {len(rows):,} bars and needs at least {needed:,}; "
            "use a longer period, shorter bars or a smaller window"
        )
    if features:
        check_causal(features, bars, table)

    # | warm-up | studied | a gap of one window | validated |
    cut = history_start(first, window)
    decisions = range(first - cut, len(bars) - 1 - cut)
    tail = min(round((len(decisions) - window) * settings.validation), MAX_VALIDATION_BARS)
    studied = decisions[: -tail - window]
    validated = decisions[-tail:]

    instrument = instrument or Instrument.infer(bars.iloc[rows.start :], settings)
    market = Market(bars, instrument, cut)
    scaler = Scaler.fit(table.iloc[first : cut + studied.stop])
    environment = Environment([market], [scaler(table.iloc[cut:])], window)
    actions, used = (None, 0) if trades is None else real_actions(trades, market, studied)

    inputs = (market.times.as_unit("us").to_numpy(), market.quotes, environment.features, actions)
    description = Description(
        settings=settings,
        instrument=instrument,
        scaler=scaler,
        first_bar=str(wall_clock(bars)[rows.start]),
        last_bar=str(market.times[-1]),
        first_validation_bar=str(market.times[validated.start + 1]),
        last_price=typical_price(bars),
        bar_seconds=bar_seconds(market.times),
        real_trades=used,
        own_encoder=own_encoder,
        own_features=features is not None,
        fingerprint=fingerprint(part for part in inputs if part is not None),
        ridge=fit_ridge(
            environment.features, market.next_returns(), window, [studied], [validated]
        ).tolist(),
    )
    return Prepared(description, environment, [studied], [validated], actions)
