"""From bars and settings to what training works on. No bar after the period is ever read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars.zones import first_bars, stated_clock
from ...runs.fingerprint import Sketch, fingerprint
from ..market.instrument import Instrument
from ..market.joined import join_rows
from ..market.pauses import moments_of, wall_clock
from ..market.periods import bar_seconds, history_start, rows_of, typical_price
from ..market.portfolio import check_comparable, check_one_account, naming_symbol
from ..market.quotes import Market
from ..market.terms import Terms
from ..market.weekends import usual_weekends
from ..run import Description, FeatureSample, Symbol
from ..settings import Settings
from .buffer import EPISODE_LENGTH
from .features import Features, Scaler, compute
from .inputs import NamedBars, all_features, with_related
from .look_ahead import check_no_look_ahead
from .real_trades import real_actions_for_each
from .ridge import fit_ridge
from .rollout import Environment

MIN_BARS = 400  # to study and validate on, beyond the warm-up and the gap
MIN_STUDIED_BARS = 2 * EPISODE_LENGTH  # of each symbol
MIN_VALIDATED_BARS = 16
MAX_VALIDATION_BARS = 10_000
MIN_NEW_BARS = 100  # for a run that goes on from another
MAX_MOVES = 20  # the widest stop or target, in typical moves, unless it is set in points


@dataclass(frozen=True)
class Prepared:
    """`studied` and `validated` are the environment's rows at whose close a decision is made.

    Each has a range for each symbol.
    """

    description: Description
    environment: Environment
    studied: list[range]
    validated: list[range]
    real_actions: NDArray[np.float32] | None


@dataclass(frozen=True)
class _Series:
    """One symbol's bars up to the end of the training period, and their features.

    `start` is the period's first row, and `decisions` the rows that have a full window.
    """

    bars: pd.DataFrame
    table: pd.DataFrame
    start: int
    decisions: range

    @property
    def moments(self) -> NDArray[np.int64]:
        """Of the bar that each decision trades."""
        return moments_of(self.bars)[self.decisions.start + 1 :]


def prepare(
    bars: pd.DataFrame | Mapping[str, pd.DataFrame],
    settings: Settings,
    features: Features | None,
    trades: pd.DataFrame | None,
    own_encoder: bool,
    instruments: Sequence[Instrument] | None = None,
    related: NamedBars | None = None,
    earlier: Description | None = None,
) -> Prepared:
    """Split the training period, and settle each symbol's terms and the scale of its features.

        | warm-up | studied | a gap of one window | validated |

    Args:
        bars: Usable bars, or those of several symbols by name.
        settings: The period, the sizes and any terms.
        features: The user's own, if any.
        trades: Real trades to learn from.
        own_encoder: Whether the encoder is the user's.
        instruments: Those that a run started with, if it resumes.
        related: Other series that the features read.
        earlier: The run whose weights this one starts from. Only later bars are validated on.
    """
    named = bars if isinstance(bars, Mapping) else {settings.symbol or "": bars}
    related = related or {}
    window = settings.window
    check_comparable(named)
    terms = settings.terms_of(list(named))
    series = []
    for name, frame in named.items():
        with naming_symbol(name, len(named)):
            series.append(_series(frame, settings, features, related))
    split = _first_validated_moment(series, settings, earlier)

    symbols = []
    markets = []
    scaled = []
    studied = []
    validated = []
    for number, (name, each) in enumerate(zip(named, series, strict=True)):
        with naming_symbol(name, len(named)):
            early, late = _split(each, split, window)
            period = each.bars.iloc[each.start :]
            instrument = (
                instruments[number] if instruments else _infer(period, terms[number], settings)
            )
            cut = history_start(early.start, window)
            markets.append(Market(each.bars, instrument, cut))
            if instrument.trading_hours and not markets[-1].can_trade.any():
                raise ValueError(
                    f"no bar can be traded within {instrument.trading_hours}; "
                    "give longer trading hours, on the bars' own clock"
                )
            scaler = Scaler.fit(each.table.iloc[early.start : early.stop])
            scaled.append(scaler(each.table.iloc[cut:]))
        last_bar = str(wall_clock(each.bars)[-1])
        sample = FeatureSample.of(each.bars, scaled[-1]) if features else None
        clock = stated_clock(named[name]), usual_weekends(each.bars)
        price = typical_price(each.bars)
        symbols.append(Symbol(instrument, scaler, price, last_bar, sample, *clock))
        studied.append(_moved(early, -cut))
        validated.append(_moved(late, -cut))
    check_one_account([symbol.instrument for symbol in symbols], settings.balance is not None)
    if any(symbol.scaler.names != symbols[0].scaler.names for symbol in symbols):
        raise ValueError("the features must have the same columns for every symbol")

    starts = [wall_clock(each.bars)[each.start] for each in series]
    starts += [pd.Timestamp(earlier.first_bar)] if earlier else []
    first_validation_bar = min(
        market.times[rows.start + 1] for market, rows in zip(markets, validated, strict=True)
    )
    actions = None
    used = 0
    if trades is not None:
        for_each, used = real_actions_for_each(trades, markets, studied)
        actions = join_rows(for_each)

    environment = Environment(markets, scaled, window)
    offsets = environment.market.offsets
    studied = list(map(_moved, studied, offsets))
    validated = list(map(_moved, validated, offsets))
    tables = [(market.times.as_unit("us").to_numpy(), market.quotes) for market in markets]
    quoted = [part for table in tables for part in table]
    imitated = [] if actions is None else [actions]
    description = Description(
        settings=settings,
        **vars(symbols[0]),
        others=symbols[1:],
        related=list(related),
        first_bar=str(min(starts)),
        last_bar=str(max(market.times[-1] for market in markets)),
        first_validation_bar=str(first_validation_bar),
        bar_seconds=bar_seconds(markets[0].times),
        real_trades=used,
        own_encoder=own_encoder,
        own_features=features is not None,
        fingerprint=fingerprint([*quoted, environment.features, *imitated]),
        sketch=Sketch.of([*quoted, *imitated], [environment.features]),
        continues=earlier.fingerprint if earlier else None,
        ridge=fit_ridge(
            environment.features, environment.market.next_returns(), window, studied, validated
        ).tolist(),
    )
    return Prepared(description, environment, studied, validated, actions)


def _series(
    bars: pd.DataFrame, settings: Settings, features: Features | None, related: NamedBars
) -> _Series:
    window = settings.window
    rows = rows_of(bars, settings.start, settings.end)
    bars = with_related(first_bars(bars, rows.stop), related, settings)
    table, warming_up = compute(all_features(settings, features, list(related)), bars)
    # Earlier bars, where the file has them, serve as warm-up.
    first = max(rows.start, warming_up + window - 1, 1)
    needed = first - rows.start + window + MIN_BARS + 1
    if len(rows) < needed:
        raise ValueError(
            f"the training period has {len(rows):,} bars and needs at least {needed:,}; "
            "use a longer period, shorter bars or a smaller window"
        )
    check_no_look_ahead(bars, settings, features, list(related))
    return _Series(bars, table, rows.start, range(first, len(bars) - 1))


def _first_validated_moment(
    series: Sequence[_Series], settings: Settings, earlier: Description | None
) -> int:
    """One moment splits all symbols, since related markets would otherwise leak into each other."""
    moments = reduce(np.union1d, [each.moments for each in series])
    share = settings.held_back(len(series))
    tail = min(round((len(moments) - settings.window) * share), MAX_VALIDATION_BARS)
    if earlier:
        last_bar = pd.Timestamp(earlier.last_bar)
        seen = [moments_of(each.bars)[wall_clock(each.bars) <= last_bar] for each in series]
        new = int((moments > np.concatenate(seen).max(initial=moments[0] - 1)).sum())
        if new < MIN_NEW_BARS:
            raise ValueError(
                f"{new:,} bars come after the earlier run's, which ended at {last_bar}, and it "
                f"takes {MIN_NEW_BARS} to validate on; add later bars, or give a later --end"
            )
        tail = min(tail, new)
    return int(moments[-tail])


def _split(series: _Series, moment: int, window: int) -> tuple[range, range]:
    """The rows to study and to validate on."""
    before = int(np.searchsorted(series.moments, moment))
    studied = series.decisions[: max(before - window, 0)]
    validated = series.decisions[before:]
    if len(studied) < MIN_STUDIED_BARS or len(validated) < MIN_VALIDATED_BARS:
        raise ValueError(
            f"validation starts at {pd.Timestamp(moment, unit='us')}, which leaves "
            f"{len(studied):,} bars to study and {len(validated):,} to validate on; "
            "export all symbols for one period, or bound it with --start and --end"
        )
    return studied, validated


def _infer(bars: pd.DataFrame, terms: Terms, settings: Settings) -> Instrument:
    instrument = Instrument.infer(bars, terms)
    if settings.model == "gated" and terms.max_distance is None:
        return replace(instrument, max_moves=MAX_MOVES)
    return instrument


def _moved(rows: range, by: int) -> range:
    return range(rows.start + by, rows.stop + by)
