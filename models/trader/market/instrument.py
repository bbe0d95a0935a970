"""What is traded and what trading it costs, worked out from the symbol and the training bars."""

import math
import re
from dataclasses import fields, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, StrictBool, StrictFloat, StrictStr

from ..schema import record
from . import terms

Positive = Annotated[StrictFloat, Field(gt=0, allow_inf_nan=False)]

COSTS = ("spread", "slippage", "commission_percent", "swap_long_percent", "swap_short_percent")
# Of a normal variable. The mean absolute change is the more robust estimate.
DEVIATION_PER_MEAN_CHANGE = math.sqrt(math.pi / 2)
RECENT_BARS = 5000  # prices drift, so sizes and costs follow the end of the training period


class DefaultTerms(NamedTuple):
    """A retail broker's terms. Costs are in percent of value: commission a side, swap a year."""

    contract_size: float
    leverage: int
    spread: float
    slippage: float
    commission: float
    swap: float


DEFAULT_TERMS = {
    "forex": DefaultTerms(100_000, 30, spread=0.009, slippage=0.001, commission=0.002, swap=1.5),
    "gold": DefaultTerms(100, 20, spread=0.015, slippage=0.002, commission=0.002, swap=4),
    "silver": DefaultTerms(5000, 10, spread=0.1, slippage=0.01, commission=0.002, swap=4),
    "crypto": DefaultTerms(1, 2, spread=0.02, slippage=0.01, commission=0.05, swap=10),
    "share": DefaultTerms(1, 5, spread=0.03, slippage=0.01, commission=0.02, swap=5),
}
_CURRENCY = (
    "(?:USD|EUR|GBP|JPY|CHF|AUD|NZD|CAD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|MXN|SGD|HKD|CNH|CNY|RUB"
    "|INR|BRL)"
)
_COIN = "(?:BTC|XBT|BITCOIN|ETH|ETHEREUM|SOL|XRP|BNB|ADA|DOGE|LTC)"
SYMBOL_PATTERNS = {
    "gold": r"XAU|(?<![A-Z])GOLD(?![A-Z])",
    "silver": r"XAG|(?<![A-Z])SILVER(?![A-Z])",
    "crypto": rf"(?<![A-Z]){_COIN}(?:{_CURRENCY}|{_COIN}|(?![A-Z]))|USDT|USDC(?![A-Z])",
    "forex": rf"(?<![A-Z]){_CURRENCY}[-_/ ]?{_CURRENCY}",
}


@record
class Instrument:
    """A symbol's terms. Money is in the currency that prices are quoted in.

    Args:
        symbol: Its name.
        kind: Which defaults apply.
        point: The step of prices. Distances, spread and slippage are in points.
        contract_size: Units in a lot.
        lot_step: Volumes are multiples of this.
        minimum_lots: A smaller position means flat.
        balance: Of a new account.
        volatility_percent: How much a full position moves equity over a year.
        leverage: Caps a position's value, as a multiple of equity.
        stop_out_percent: A position is closed when equity falls to this share of its margin.
        max_distance: The widest stop or target.
        spread: Ask minus bid.
        use_file_spread: If so, `spread` stands in only where a bar has none.
        slippage: Against every fill but a target's.
        commission_percent: Of the value, on each side.
        swap_long_percent: Of a long position's value, charged a year.
        swap_short_percent: The same for a short one.
        typical_move: The standard deviation from close to close, in points.
        bars_per_year: Annualises Sharpe ratios and sizes.
    """

    symbol: StrictStr
    kind: terms.Kind
    point: terms.Point
    contract_size: terms.ContractSize
    lot_step: terms.Lots
    minimum_lots: terms.Lots
    balance: terms.Balance
    volatility_percent: terms.Volatility = 10.0
    leverage: terms.Leverage
    stop_out_percent: terms.StopOut = 50
    max_distance: terms.Distance
    spread: terms.Points
    use_file_spread: StrictBool
    slippage: terms.Points
    commission_percent: terms.Commission
    swap_long_percent: terms.Swap
    swap_short_percent: terms.Swap
    typical_move: Positive
    bars_per_year: Positive

    @classmethod
    def infer(cls, bars: pd.DataFrame, settings: terms.Terms | None = None) -> Self:
        """The terms that suit `bars`, except where `settings` names its own."""
        settings = settings or terms.Terms()
        recent = bars.iloc[-RECENT_BARS:]
        price = float(recent["close"].abs().median())
        move = float(recent["close"].diff().abs().mean()) * DEVIATION_PER_MEAN_CHANGE
        if not (price > 0 and move > 0):
            raise ValueError("the training bars' prices do not move, so there is nothing to trade")
        years = (bars.index[-1] - bars.index[0]) / pd.Timedelta(days=365.25)
        bars_per_year = (len(bars) - 1) / years
        point = settings.point or _point(recent, price)
        kind = settings.kind or kind_of_symbol(settings.symbol or "")
        kind = kind or _kind_of_prices(price, point, move / price * math.sqrt(bars_per_year))
        usual = DEFAULT_TERMS[kind]
        contract_size = settings.contract_size or usual.contract_size
        lot_step = settings.lot_step or _lot_step(kind, price)

        def points(percent: float) -> int:
            return max(round(price * percent / 100 / point), 1)

        quoted = recent["spread"][recent["spread"] > 0] if "spread" in recent else pd.Series()
        inferred: dict[str, Any] = {
            "symbol": "",
            "kind": kind,
            "point": point,
            "contract_size": contract_size,
            "lot_step": lot_step,
            "minimum_lots": lot_step,
            "balance": _balance(lot_step * contract_size * move * math.sqrt(bars_per_year)),
            "leverage": usual.leverage,
            "max_distance": max(round(_round_number(10 * move / point)), 1),
            "spread": max(points(usual.spread), round(quoted.median()) if len(quoted) else 0),
            "use_file_spread": settings.spread is None,
            "slippage": points(usual.slippage),
            "commission_percent": usual.commission,
            "swap_long_percent": usual.swap,
            "swap_short_percent": usual.swap,
            "typical_move": move / point,
            "bars_per_year": float(bars_per_year),
        }
        names = {field.name for field in fields(terms.Terms)}
        chosen = {name: getattr(settings, name) for name in names}
        given = {name: value for name, value in chosen.items() if value is not None}
        instrument = cls(**inferred | given)
        instrument._check_scale()
        return instrument

    def with_costs(self, **costs: float | None) -> Self:
        """The same instrument with other costs. A spread given here replaces the file's."""
        if unknown := set(costs) - set(COSTS):
            raise ValueError(f"there is no cost {min(unknown)!r}; the costs are {', '.join(COSTS)}")
        given: dict[str, Any] = {name: value for name, value in costs.items() if value is not None}
        use_file_spread = self.use_file_spread and "spread" not in given
        return replace(self, **given, use_file_spread=use_file_spread)

    @property
    def risk(self) -> float:
        """The share of equity that a typical bar moves at a full position."""
        return self.volatility_percent / 100 / math.sqrt(self.bars_per_year)

    @property
    def point_value(self) -> float:
        """What one point earns on one lot."""
        return self.point * self.contract_size

    @property
    def full_lots(self) -> float:
        """A full position at the starting balance, in typical bars."""
        return self.balance * self.risk / (self.typical_move * self.point_value)

    def describe(self) -> str:
        """The terms in words."""
        spread = f"from the file, else {self.spread}" if self.use_file_spread else str(self.spread)
        return (
            f"{self.symbol or 'The instrument'} is traded as {self.kind}: point {self.point:g}, "
            f"{self.contract_size:,.10g} a lot, balance {self.balance:,.10g}, "
            f"a full position of about {self.full_lots:,.4g} lots, "
            f"stops within {self.max_distance:,} points. Costs: spread {spread} points, "
            f"slippage {self.slippage}, commission {self.commission_percent:g}% a side, swap "
            f"{self.swap_long_percent:g}% (long) and {self.swap_short_percent:g}% (short) a year."
        )

    def _check_scale(self) -> None:
        if self.typical_move < 0.25:
            raise ValueError(
                f"a typical bar moves {self.typical_move:.2g} points of {self.point:g}; "
                "set a finer point"
            )
        if self.full_lots < 2 * max(self.minimum_lots, self.lot_step):
            raise ValueError(
                f"a balance of {self.balance:g} carries only {self.full_lots:.2g} lots, too close "
                f"to the minimum of {self.minimum_lots:g}; raise balance or volatility_percent, "
                "or lower lot_step"
            )


def _point(bars: pd.DataFrame, price: float) -> float:
    """The decimal grid that nearly all prices lie on, or else about 1e-5 of the price."""
    prices = bars[["open", "high", "low", "close"]].to_numpy()
    for digits in range(8 - math.floor(math.log10(price))):
        scaled = prices * 10.0**digits
        # The tolerance lets prices through that were once float32.
        on_grid = np.abs(scaled - np.rint(scaled)) <= np.minimum(np.abs(scaled) * 1e-7, 0.1)
        if on_grid.mean() > 0.98:
            return float(f"1e{-digits}")
    return float(f"1e{round(math.log10(price)) - 5}")


def kind_of_symbol(symbol: str) -> str | None:
    """The kind of instrument that a symbol or a file's name shows, if it shows one."""
    for kind, pattern in SYMBOL_PATTERNS.items():
        if re.search(pattern, symbol.upper()):
            return kind
    return None


def _kind_of_prices(price: float, point: float, yearly_volatility: float) -> str:
    looks_like_a_pair = 0.3 < price < 3 and point <= 1e-4 and yearly_volatility < 0.2
    return "forex" if looks_like_a_pair else "share"


def _lot_step(kind: str, price: float) -> float:
    if kind == "crypto" or (kind == "share" and price < 0.01):
        return float(f"1e{math.floor(math.log10(100 / price))}")  # worth 10 to 100
    return 1.0 if kind == "share" else 0.01


def _balance(yearly_move_of_a_step: float) -> float:
    """100,000, or the power of ten above it at which a full position has 20 lot steps or more."""
    return float(10 ** max(math.ceil(math.log10(200 * yearly_move_of_a_step)), 5))


def _round_number(value: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    decade = 10.0 ** math.floor(math.log10(value))
    candidates = [decade * factor for factor in (1, 2, 5, 10)]
    return min(candidates, key=lambda near: abs(math.log(near / value)))
