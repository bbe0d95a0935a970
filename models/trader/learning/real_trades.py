"""A real trader's history as actions, which the simulator replays into trajectories (Real-ORL)."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import split_factor
from ..market.portfolio import naming_symbol
from ..market.quotes import Market
from ..market.simulator import position_actions
from ..market.symbols import are_different, identify

TIMES = ("open_time", "close_time")
COLUMNS = (*TIMES, "side", "volume", "open_price")
PRICES = ("open_price", "take_profit", "stop_loss")
PAIR_LETTERS = 6  # of a longer symbol, the rest is taken for the broker's ending


def real_actions_for_each(
    trades: pd.DataFrame, markets: Sequence[Market], studied: Sequence[range]
) -> tuple[list[NDArray[np.float32]], int]:
    """As `real_actions`, for each market. Of several, one without any trade gets no position."""
    if len(markets) == 1:
        actions, used = real_actions(trades, markets[0], studied[0])
        return [actions], used
    if "symbol" not in trades:
        raise ValueError("with several symbols, the trades need a column that names theirs")
    for_each = []
    total = 0
    for market, rows in zip(markets, studied, strict=True):
        own = _studied(trades[_is_in(trades, market.instrument.symbol)], market, rows)
        actions = position_actions(np.zeros(len(market.times)))
        if len(own):
            with naming_symbol(market.instrument.symbol, len(markets)):
                actions, used = real_actions(own, market, rows)
            total += used
        for_each.append(actions)
    if not total:
        raise ValueError(
            "no trade is in any of these symbols, within the bars that are studied; name the files "
            "after them, and choose a training period that holds the trades"
        )
    return for_each, total


def real_actions(
    trades: pd.DataFrame, market: Market, studied: range
) -> tuple[NDArray[np.float32], int]:
    """An action for each bar of the market, and the number of trades behind them.

    Trades open and close at the nearest bar's open. Only those that close within the studied bars
    count, and the largest position that they add up to is a full one.
    """
    times = market.times[: studied.stop + 1]
    trades = _studied(_of_symbol(trades, market.instrument.symbol), market, studied)
    if trades.empty:
        raise ValueError(
            f"no trade lasts a bar and closes between {times[studied.start]} and {times[-1]}, "
            "the bars that are studied; choose a training period that holds the trades, "
            "or shorter bars"
        )
    opened, closed = (_nearest_bar(times, trades[name]) for name in TIMES)
    factor = split_factor(market.bars, trades["open_time"].to_numpy())
    trades = trades.assign(**{name: trades[name] / factor for name in PRICES if name in trades})
    _check_prices(trades, opened, market)

    # The position held from a bar's open was decided at the close before it.
    spans = [slice(max(first - 1, 0), last - 1) for first, last in zip(opened, closed, strict=True)]
    positions = np.zeros(len(market.times))
    for span, lots in zip(spans, trades["side"] * trades["volume"], strict=True):
        positions[span] += lots
    actions = position_actions(positions / (np.abs(positions).max() or 1))

    closes = market.bars["close"].to_numpy()
    reach = market.widest_distances() * market.instrument.point
    for name, column, direction in (("take_profit", 1, 1), ("stop_loss", 2, -1)):
        for span, side, level in zip(spans, trades["side"], trades.get(name, []), strict=False):
            # A history holds each level's last value. One that the price crossed was set later.
            distance = direction * side * (level - closes[span]) / reach[span]
            if (distance > 0).all():
                actions[span, column if side > 0 else column + 3] = distance.clip(max=1)
    return actions, len(trades)


def _studied(trades: pd.DataFrame, market: Market, studied: range) -> pd.DataFrame:
    """Those that last a bar, and close within the studied ones."""
    if missing := [name for name in COLUMNS if name not in trades]:
        raise ValueError(
            f"the trades have no {missing[0]} column; read them with rmat_models.bars.read_trades"
        )
    times = market.times[: studied.stop + 1]
    trades = trades[
        (trades["close_time"] <= times[-1]) & (trades["close_time"] > times[studied.start])
    ]
    opened, closed = (_nearest_bar(times, trades[name]) for name in TIMES)
    return trades[closed > opened]


def _is_in(trades: pd.DataFrame, symbol: str) -> pd.Series:
    """Brokers add endings, as in EURUSD.m, and a file's name may be the symbol: EURUSD_H1."""

    def matches(name: object) -> bool:
        if identify(str(name)) and identify(symbol):
            return not are_different(str(name), symbol)
        ticker = re.sub(r"\.(?:[A-Za-z]{2,}|[a-z])$", "", str(name))  # AAPL.US, but not BRK.B
        letters = re.findall("[A-Z0-9]", ticker.upper())[:PAIR_LETTERS]
        pattern = "[^A-Z0-9]*".join(letters)
        if len(letters) < PAIR_LETTERS:  # a short name must be a whole word: T is not in MSFT
            pattern = f"(?<![A-Z0-9]){pattern}(?![A-Z0-9])"
        return bool(letters and re.search(pattern, symbol.upper()))

    return trades["symbol"].map(matches)


def _of_symbol(trades: pd.DataFrame, symbol: str) -> pd.DataFrame:
    if "symbol" not in trades or trades["symbol"].nunique() < 2:
        return trades
    matches = _is_in(trades, symbol)
    if not matches.any():
        found = ", ".join(sorted(map(str, trades["symbol"].unique()))[:8])
        raise ValueError(
            f"the trades are in {found}, not in {symbol or 'one symbol'}; name yours with --symbol"
        )
    return trades[matches]


def _nearest_bar(times: pd.DatetimeIndex, moments: pd.Series) -> NDArray[np.int64]:
    opens = np.maximum.accumulate(times.to_numpy())  # the wall clock goes back in autumn
    half_bar = np.median(np.diff(opens)) / 2
    return np.asarray(np.searchsorted(opens, moments.to_numpy() - half_bar), dtype=np.int64)


def _check_prices(trades: pd.DataFrame, opened: NDArray[np.int64], market: Market) -> None:
    """Trades of another instrument, or on another clock, would teach nonsense."""
    inside = opened > 0
    around = [market.bars.iloc[opened[inside] - back] for back in (0, 1)]
    low = np.minimum(*(bars["low"].to_numpy() for bars in around))
    high = np.maximum(*(bars["high"].to_numpy() for bars in around))
    instrument = market.instrument
    slack = (instrument.spread + instrument.typical_move / 10) * instrument.point
    prices = trades["open_price"].to_numpy()[inside]
    strays = int(((prices < low - slack) | (prices > high + slack)).sum())
    if strays > len(prices) / 4:
        raise ValueError(
            f"{strays} of {len(prices)} trades open at prices that the bars did not reach at "
            "that time; check that both files are of the same instrument "
            "and on the same clock"
        )
