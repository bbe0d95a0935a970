"""An instrument's terms, worked out from its symbol and its bars."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...bars import split_factor, written_digits
from ...bars.splits import PRICES
from .pauses import find_rollover_hour, wall_clock
from .symbols import FOREX_LOT, identify
from .terms import Kind, Terms

# Of a normal variable. The mean absolute change is the more robust estimate.
DEVIATION_PER_MEAN_CHANGE = math.sqrt(math.pi / 2)
RECENT_BARS = 5000  # prices drift, so sizes and costs follow the end of the training period
NEARLY_ALL = 0.98
MIN_FULL_STEPS = 20  # lot steps in a full position, at the default balance
SPOT_KINDS = ("forex", "gold", "silver")  # these settle in two days, and always roll over


class DefaultTerms(NamedTuple):
    """A retail broker's terms. Costs are in percent of value: commission a side, swap a year."""

    contract_size: float
    leverage: int
    spread: float
    slippage: float
    commission: float
    swap: float


DEFAULT_TERMS = {
    "forex": DefaultTerms(FOREX_LOT, 30, spread=0.009, slippage=0.001, commission=0.002, swap=1.5),
    "gold": DefaultTerms(100, 20, spread=0.015, slippage=0.002, commission=0.002, swap=4),
    "silver": DefaultTerms(5000, 10, spread=0.1, slippage=0.01, commission=0.002, swap=4),
    "index": DefaultTerms(1, 20, spread=0.01, slippage=0.002, commission=0.001, swap=5),
    "oil": DefaultTerms(1000, 10, spread=0.04, slippage=0.01, commission=0.002, swap=10),
    "crypto": DefaultTerms(1, 2, spread=0.02, slippage=0.01, commission=0.05, swap=10),
    "share": DefaultTerms(1, 5, spread=0.03, slippage=0.01, commission=0.02, swap=5),
}


def infer_terms(bars: pd.DataFrame, given: Terms) -> dict[str, Any]:
    """`Instrument`'s fields but the balance, as they follow from `bars` and the `given` terms."""
    recent = bars.iloc[-RECENT_BARS:]
    price = float(recent["close"].abs().median())
    move = float(recent["close"].diff().abs().mean()) * DEVIATION_PER_MEAN_CHANGE
    if not (price > 0 and move > 0):
        raise ValueError("the training bars' prices do not move, so there is nothing to trade")
    yearly_bars = bars_per_year(bars.index)
    quoted = _spreads(recent)

    decimals = _decimals(recent, price)
    grid = float(f"1e{round(math.log10(price)) - 5 if decimals is None else -decimals}")
    known = identify(given.symbol or "")
    kind = given.kind or (known.kind if known else None)
    kind = kind or _kind_of_prices(price, given.point or grid, move / price * yearly_bars**0.5)
    digits = given.digits
    if digits is None and decimals is not None:
        digits = _digits(recent, kind, decimals)
    elif digits is None and (written := written_digits(bars)) and 10.0**-written >= grid:
        digits = written  # a split's adjustment took the prices off their grid
    point = given.point or (grid if digits is None else min(grid, float(f"1e{-digits}")))
    tick = given.tick_size or (None if decimals is None else _tick_size(recent, decimals))
    if tick is not None and tick <= point:
        tick = None

    def points(percent: float) -> int:
        step = round((tick or point) / point)
        return max(round(price * percent / 100 / (step * point)), 1) * step

    usual = DEFAULT_TERMS[kind]
    lot_step = given.lot_step or _lot_step(kind, price)
    if not given.names_file_digits:
        digits = spread_digits(bars, kind, digits, point, price * usual.spread / 100)
    file_spread = round(quoted.median() * points_per_digit(digits, point)) if len(quoted) else 0
    rollover_hour = find_rollover_hour(bars)
    return {
        "symbol": "",
        "kind": kind,
        "point": point,
        "digits": digits,
        "tick_size": tick,
        "contract_size": usual.contract_size,
        "contract_size_given": given.contract_size is not None,
        "lot_step": lot_step,
        "minimum_lots": lot_step,
        "leverage": usual.leverage,
        "max_distance": max(round(_round_number(10 * move / point)), 1),
        "spread": max(points(usual.spread), file_spread),
        "use_file_spread": given.spread is None,
        "slippage": points(usual.slippage),
        "spread_percent": usual.spread if given.spread is None else 0.0,
        "slippage_percent": usual.slippage if given.slippage is None else 0.0,
        "commission_percent": usual.commission,
        "swap_long_percent": usual.swap,
        "swap_short_percent": usual.swap,
        "triple_swap_day": "wednesday" if kind in SPOT_KINDS else None,
        "rollover": kind in SPOT_KINDS or (rollover_hour, given.rollover_hour) != (None, None),
        "rollover_hour": rollover_hour or 0.0,
        "typical_move": move / point,
        "bars_per_year": yearly_bars,
    }


def bars_per_year(times: pd.Index) -> float:
    """How many bars a year holds, at the pace of `times`."""
    years = (times[-1] - times[0]) / pd.Timedelta(days=365.25)
    return float((len(times) - 1) / years)


def points_per_digit(digits: int | None, point: float) -> float:
    """How many points one step of a file's spread is."""
    return 1.0 if digits is None else float(f"{10.0**-digits / point:.12g}")


def spread_digits(
    bars: pd.DataFrame,
    kind: Kind,
    expected: int | None,
    point: float,
    usual_spread: float,
    was_named: bool = False,
) -> int | None:
    """The decimal place in which `bars` count their spread. Brokers differ in it for one symbol.

    Args:
        bars: Usable ones.
        kind: The instrument's.
        expected: That of a run or of a broker's terms. None means `point`.
        point: The instrument's.
        usual_spread: As a price. It decides where the file allows two readings.
        was_named: Whether the user set `expected`, for a file that did not show it.
    """
    recent = bars.iloc[-RECENT_BARS:]
    if "spread" not in recent:
        return expected
    factor = split_factor(recent, wall_clock(recent).to_numpy())
    quoted = recent[[*PRICES, "spread"]].mul(factor, axis=0).round({"spread": 6})
    quoted.attrs = recent.attrs
    spreads = _spreads(quoted)
    price = float(quoted["close"].abs().median())
    written = written_digits(bars)
    own = -math.log10(point) if expected is None else expected
    if spreads.empty or not price or written == own:
        return expected
    if (decimals := _decimals(quoted, price)) is None:
        return expected
    shown = _digits(quoted, kind, decimals)
    if was_named or (written is None and own >= decimals):  # trailing zeros may have been dropped
        fitting = math.log10(_spreads(recent).median() / max(usual_spread, point))
        if abs(own - fitting) <= abs(shown - fitting):
            return expected
    return shown


def default_balance(steps_for_each_unit: float) -> float:
    """100,000, or the power of ten above it at which a full position has MIN_FULL_STEPS."""
    return float(10 ** max(math.ceil(math.log10(MIN_FULL_STEPS / steps_for_each_unit)), 5))


def _spreads(bars: pd.DataFrame) -> pd.Series:
    """Those that are known."""
    return bars["spread"][bars["spread"] > 0] if "spread" in bars else pd.Series()


def _decimals(bars: pd.DataFrame, price: float) -> int | None:
    """The fewest decimals that nearly all prices need, if they lie on such a grid at all."""
    prices = bars[PRICES].to_numpy()
    for decimals in range(min(8 - math.floor(math.log10(price)), 19)):
        scaled = prices * 10.0**decimals
        # The tolerance lets prices through that were once float32.
        on_grid = np.abs(scaled - np.rint(scaled)) <= np.minimum(np.abs(scaled) * 1e-7, 0.1)
        if on_grid.mean() > NEARLY_ALL:
            return decimals
    return None


def _digits(bars: pd.DataFrame, kind: Kind, decimals: int) -> int:
    """The symbol's digits, which exceed the decimals if its prices always end in zeros.

    A spread is whole ticks, so it then ends in zeros too. One fixed spread may do that by chance,
    and needs the file's own trailing zeros to back it.
    """
    if kind == "forex":
        return decimals
    spreads = _spreads(bars)
    most = decimals + 3 if spreads.nunique() >= 4 else written_digits(bars) or decimals
    for digits in range(min(most, 18), decimals, -1):
        if (spreads % 10 ** (digits - decimals) == 0).mean() > NEARLY_ALL:
            return digits
    return decimals


def _tick_size(bars: pd.DataFrame, decimals: int) -> float:
    """The step that nearly all prices are multiples of, such as 0.25."""
    steps = np.rint(bars[PRICES].to_numpy() * 10.0**decimals)
    tick = next(size for size in (25, 5, 2, 1) if (steps % size == 0).mean() > NEARLY_ALL)
    return float(f"{tick}e{-decimals}")


def _kind_of_prices(price: float, point: float, yearly_volatility: float) -> Kind:
    looks_like_a_pair = 0.3 < price < 3 and point <= 1e-4 and yearly_volatility < 0.2
    return "forex" if looks_like_a_pair else "share"


def _lot_step(kind: str, price: float) -> float:
    if kind == "crypto" or (kind == "share" and price < 0.01):
        return float(f"1e{math.floor(math.log10(100 / price))}")  # worth 10 to 100
    return {"share": 1.0, "index": 0.1}.get(kind, 0.01)


def _round_number(value: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    decade = 10.0 ** math.floor(math.log10(value))
    candidates = [decade * factor for factor in (1, 2, 5, 10)]
    return min(candidates, key=lambda near: abs(math.log(near / value)))
