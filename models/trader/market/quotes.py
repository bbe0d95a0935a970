"""Bars and an instrument's terms as the simulator's integers (kernels/trader/account.cl)."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .instrument import DEVIATION_PER_MEAN_CHANGE, Instrument

CENTS = 100  # money per point and lot step
RATE_UNIT = 10**8
FAR = 2**40  # the distance of a stop or target that is not set
MAX_POINTS = 2**31
MAX_MONEY = 2**56
MOVE_BARS = 100  # a typical move is measured over this many bars

BAR = np.dtype(
    [
        (name, "i8")
        for name in ("open", "high", "low", "close", "spread", "move", "swap_long", "swap_short")
    ]
)


def wall_clock(bars: pd.DataFrame) -> pd.DatetimeIndex:
    """The bars' times without their zone. Runs and results keep all times so."""
    return pd.DatetimeIndex(bars.index).tz_localize(None)


class Market:
    """The simulator's tables. Row t of each is known at the close of bar t.

    One flat bar is added, for the last decision to fill on.
    """

    def __init__(self, bars: pd.DataFrame, instrument: Instrument) -> None:
        self.bars = bars
        self.instrument = instrument
        self.times = wall_clock(bars)
        self.money_unit = instrument.point_value * instrument.lot_step / CENTS
        self.table = self._bar_table()
        self.clocks = np.pad(_clocks(self.times), ((0, 1), (0, 0)))
        self.balance = self.to_money(instrument.balance)
        self.terms = np.array(
            [
                instrument.slippage,
                round(instrument.commission_percent / 100 * RATE_UNIT),
                max(math.ceil(instrument.minimum_lots / instrument.lot_step - 1e-9), 1),
                instrument.leverage,
                instrument.stop_out_percent,
                instrument.max_distance,
                max(round(instrument.risk * RATE_UNIT), 1),
                self.balance,
                MAX_MONEY // instrument.leverage,
            ],
            dtype=np.int64,
        )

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
        """For each bar, the next one's close − open in typical moves: the thing to forecast."""
        change = (self.table["close"] - self.table["open"])[1:] * CENTS
        return np.asarray(np.clip(change / self.table["move"][:-1], -6, 6), dtype=np.float32)

    def _bar_table(self) -> NDArray[np.void]:
        instrument = self.instrument
        padded = np.zeros(len(self.bars) + 1, BAR)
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

        padded["spread"] = instrument.spread
        if instrument.use_file_spread and "spread" in self.bars:
            quoted = self.bars["spread"].to_numpy()
            table["spread"] = np.where(
                quoted > 0, np.ceil(quoted.clip(max=MAX_POINTS)), instrument.spread
            )

        # Sums of whole numbers are exact, so the result does not depend on where the file starts.
        changes = pd.Series(table["close"]).diff().abs().rolling(MOVE_BARS, min_periods=1).mean()
        move = changes.fillna(instrument.typical_move).to_numpy() * DEVIATION_PER_MEAN_CHANGE
        floor = instrument.typical_move / 4  # a lull is no reason to bet all
        table["move"] = np.ceil(CENTS * np.maximum(move, floor))
        padded["move"][-1] = table["move"][-1]

        nights = np.diff(self.times.to_numpy().astype("M8[D]")).astype(np.int64).clip(min=0)
        carried = nights * np.abs(table["close"][:-1]) * (CENTS / 100 / 365)
        table["swap_long"][1:] = np.rint(carried * instrument.swap_long_percent)
        table["swap_short"][1:] = np.rint(carried * instrument.swap_short_percent)
        return padded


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
