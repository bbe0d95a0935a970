"""Bars and an instrument's terms as the simulator's integers (kernels/trader/account.cl)."""

import math
from typing import get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .inference import DEVIATION_PER_MEAN_CHANGE, points_per_digit
from .instrument import Instrument
from .limits import may_hold
from .pauses import (
    AFTER,
    BEFORE,
    HOUR,
    find_pauses,
    hide_paused_prices,
    is_too_long_to_pause,
    moments_of,
    wall_clock,
)
from .terms import Weekday

CENTS = 100  # money per point and lot step
RATE_UNIT = 10**8
FAR = 2**50  # the distance of a stop or target that is not set
MAX_POINTS = 2**41  # an inferred point leaves room for prices 20,000 times as high
MAX_MONEY = 2**56
MOVE_BARS = 100  # a typical move is measured over this many bars

QUOTE_FIELDS = ("open", "high", "low", "close", "spread", "move", "swap_long", "swap_short")
QUOTE = np.dtype([(name, "i8") for name in QUOTE_FIELDS])
RULE_FIELDS = ("slippage", "commission", "can_trade", "may_long", "may_short", "market")
BAR = np.dtype([(name, "i8") for name in (*QUOTE_FIELDS, *RULE_FIELDS)])


class Market:
    """The simulator's tables. Row t of each is known at the close of bar t.

    `quotes` has the bars as the file has them, and `table` as they can be traded. Both have one
    more flat bar, for the last decision to fill on.

    Args:
        bars: As `usable_bars` gives them.
        instrument: The terms.
        first: The tables start at this row. Earlier bars only show where the rollover lies.
    """

    def __init__(self, bars: pd.DataFrame, instrument: Instrument, first: int = 0) -> None:
        self.bars = bars.iloc[first:]
        self.instrument = instrument
        self.times = wall_clock(self.bars)
        self.moments = moments_of(self.bars)
        self.money_unit = instrument.point_value * instrument.lot_step / CENTS
        self.balance = self.to_money(instrument.balance)
        self.clocks = np.pad(_clocks(self.times), ((0, 1), (0, 0)))
        self.terms = self._term_table()
        self.quotes = self._quote_table()
        self._has_long_bars = is_too_long_to_pause(bars)
        pauses = find_pauses(bars, instrument.rollover_hour if instrument.rollover else None)
        self.table = self._bar_table(
            pauses.paused[first:], pauses.stale[first:], pauses.days[first:]
        )
        self.table["may_long"] = may_hold(bars, instrument, pauses)[first:]
        self.table["may_short"] = self.table["may_long"] * (not instrument.long_only)
        commission = instrument.commission_per_lot * instrument.lot_step / self.money_unit
        self.table["commission"] = np.rint((commission / self.money_scales).clip(max=MAX_POINTS))

    @property
    def can_trade(self) -> NDArray[np.bool_]:
        """For each bar, whether a decision at its close counts: no pause or limit overrules it."""
        return np.asarray(self.can_fill & (self.table["may_long"][1:] != 0))

    @property
    def can_fill(self) -> NDArray[np.bool_]:
        """For each bar, whether the next one is not paused."""
        return np.asarray(self.table["can_trade"][1:] != 0)

    @property
    def money_scales(self) -> NDArray[np.float64]:
        """For each bar, what a unit of the simulator's money is worth, over `money_unit`."""
        if not self.instrument.counts_base:
            return np.ones(len(self.table))
        return self.instrument.rate / self.to_prices(self.table["close"].clip(min=1))

    def to_money(self, amount: float) -> int:
        if not abs(amount) / self.money_unit < MAX_MONEY:
            raise ValueError(
                f"{amount:g} is too much money to count exactly; use a larger lot_step or point"
            )
        return round(amount / self.money_unit)

    def to_prices(self, points: NDArray[np.generic]) -> NDArray[np.float64]:
        return _tidy(points, self.instrument.point)

    def to_lots(self, steps: NDArray[np.generic]) -> NDArray[np.float64]:
        return _tidy(steps, self.instrument.lot_step)

    def next_returns(self) -> NDArray[np.float32]:
        """For each bar, the next one's close − open in typical moves: the thing to forecast.

        It is 0 where the next bar cannot be traded.
        """
        change = (self.table["close"] - self.table["open"])[1:] * CENTS * self.can_trade
        return np.asarray(np.clip(change / self.table["move"][:-1], -6, 6), dtype=np.float32)

    def trading_costs(self) -> NDArray[np.float32]:
        """What a change of position costs one way, in typical moves, as known at each close."""
        table = self.table[:-1]
        commission = np.abs(table["close"]) * (self.instrument.commission_percent / 100)
        points = table["spread"] / 2 + table["slippage"] + commission
        return np.asarray((CENTS * points + table["commission"]) / table["move"], np.float32)

    def widest_distances(self) -> NDArray[np.float64]:
        """For each bar, the widest stop or target that an action can set, in points."""
        instrument = self.instrument
        if instrument.max_moves:
            return np.asarray(instrument.max_moves * self.table["move"][:-1] // CENTS, np.float64)
        return np.full(len(self.times), float(instrument.max_distance))

    def _term_table(self) -> NDArray[np.int64]:
        instrument = self.instrument
        tick = instrument.tick
        maximum_steps = (instrument.maximum_lots or math.inf) / instrument.lot_step
        terms = {
            "commission_rate": round(instrument.commission_percent / 100 * RATE_UNIT),
            "minimum_steps": max(
                math.ceil(instrument.minimum_lots / instrument.lot_step - 1e-9), 1
            ),
            "maximum_steps": math.floor(min(maximum_steps + 1e-9, MAX_MONEY)),
            "leverage": instrument.leverage,
            "stop_out_percent": instrument.stop_out_percent,
            "tick": tick,
            "min_distance": max(math.ceil(instrument.min_distance / tick), 1) * tick,
            "max_distance": instrument.max_distance,
            "max_moves": instrument.max_moves,
            "risk_rate": max(round(instrument.risk * RATE_UNIT), 1),
            "balance": self.balance,
            "max_equity": MAX_MONEY // instrument.leverage,
        }
        return np.array(list(terms.values()), np.int64)

    def _quote_table(self) -> NDArray[np.void]:
        instrument = self.instrument
        padded = np.zeros(len(self.bars) + 1, QUOTE)
        table = padded[:-1]
        for name in ("open", "high", "low", "close"):
            points = np.rint(self.bars[name].to_numpy() / instrument.point)
            if np.abs(points).max() >= MAX_POINTS:
                raise ValueError(
                    f"prices reach {MAX_POINTS:,} points of {instrument.point:g}; "
                    "set a larger point"
                )
            table[name] = points
            padded[name][-1] = round(self.bars["close"].iloc[-1] / instrument.point)

        padded["spread"] = instrument.spread_at(padded["open"])
        if instrument.use_file_spread and "spread" in self.bars:
            quoted = self.bars["spread"].to_numpy()
            quoted = (quoted * points_per_digit(instrument.digits, instrument.point)).round(6)
            table["spread"] = np.where(
                quoted > 0, np.ceil(quoted.clip(max=MAX_POINTS)), table["spread"]
            )

        # Sums of whole numbers are exact, so the result does not depend on where the file starts.
        changes = pd.Series(table["close"]).diff().abs().rolling(MOVE_BARS, min_periods=1).mean()
        move = changes.fillna(instrument.typical_move).to_numpy() * DEVIATION_PER_MEAN_CHANGE
        floor = instrument.typical_move / 4  # a lull is no reason to bet all
        table["move"] = np.ceil(CENTS * np.maximum(move, floor))
        padded["move"][-1] = table["move"][-1]

        _charge_swaps(table, _nights(self.times.to_numpy().astype("M8[D]"), None), instrument)
        return padded

    def _bar_table(
        self, paused: NDArray[np.bool_], stale: NDArray[np.bool_], days: NDArray[np.datetime64]
    ) -> NDArray[np.void]:
        instrument = self.instrument
        table = np.zeros(len(self.quotes), BAR)
        for name in QUOTE_FIELDS:
            table[name] = self.quotes[name]
        table["slippage"] = instrument.slippage_at(table["open"])
        table["can_trade"] = ~paused
        _charge_swaps(table, _nights(days, instrument.triple_swap_day), instrument)

        # A bar's spread is its lowest. At its open it is the last bar's too, so no less than that.
        # A paused bar is traded at its close alone.
        spread = table["spread"]
        widened = np.maximum(spread[1:], spread[:-1])
        spread[1:] = np.where(paused[1:], spread[1:], widened)
        at_rollover = instrument.spread_at_rollover(instrument.spread_at(table["open"]))
        if instrument.rollover and self._has_long_bars and np.any(at_rollover):
            spread[1:] += (table["close"][:-1] - table["open"][1:]).clip(min=0)  # the bid's dip
            spread[:] = np.maximum(spread, at_rollover)
        spread += -spread % instrument.tick  # so that asks lie on ticks too
        hide_paused_prices(table, paused, stale)

        return table


def describe_rollover(bars: pd.DataFrame, instrument: Instrument) -> str:
    """What is done about the rollover of `bars`, in words."""
    if not instrument.rollover:
        return ""
    if is_too_long_to_pause(bars):
        return (
            "Bars this long open at the rollover or hold it, so they pay a spread of at least "
            f"{instrument.spread_at_rollover(instrument.spread):,} points "
            "(the setting rollover_spread)."
        )
    return (
        f"Nothing is traded from {BEFORE / HOUR:g} hour before each day's rollover to "
        f"{AFTER / HOUR:g} hours after it, when a wide spread makes bids misleading."
    )


def _nights(days: NDArray[np.datetime64], triple_day: Weekday | None) -> NDArray[np.int64]:
    """The nights of swap from each of `days` to the next."""
    days = np.maximum.accumulate(days)
    if triple_day is None:
        return np.diff(days).astype(np.int64)
    is_triple = [day == triple_day for day in get_args(Weekday)]
    triples = np.busday_count(days[:-1], days[1:], weekmask=[*is_triple, False, False])
    return np.asarray(np.busday_count(days[:-1], days[1:]) + 2 * triples, np.int64)


def _charge_swaps(table: NDArray[np.void], nights: NDArray[np.int64], terms: Instrument) -> None:
    carried = nights * np.abs(table["close"][:-1]) * (CENTS / 100 / 365)
    for side, percent, points in (
        ("swap_long", terms.swap_long_percent, terms.swap_long_points),
        ("swap_short", terms.swap_short_percent, terms.swap_short_points),
    ):
        table[side][1:] = np.rint(carried * percent + nights * CENTS * points)


def _tidy(counts: NDArray[np.generic], unit: float) -> NDArray[np.float64]:
    """`counts` × `unit`. Dividing gives 1.1 where multiplying gives 1.1000000000000001."""
    return counts.astype(np.float64) / float(f"{1 / unit:.12g}")


def _clocks(times: pd.DatetimeIndex) -> NDArray[np.float32]:
    """The phases of the year, the month, the week and the day."""
    day = (times.hour.to_numpy() + times.minute.to_numpy() / 60) / 24
    phases = [
        (times.day_of_year.to_numpy() - 1 + day) / 366,
        (times.day.to_numpy() - 1 + day) / times.days_in_month.to_numpy(),
        (times.day_of_week.to_numpy() + day) / 7,
        day,
    ]
    return np.asarray(np.sin(2 * np.pi * np.stack(phases, axis=1)), dtype=np.float32)
