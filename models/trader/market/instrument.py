"""What is traded and what trading it costs, worked out from the symbol and the training bars."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..settings import Settings, check_fields

COSTS = ("spread", "slippage", "commission_percent", "swap_long_percent", "swap_short_percent")
DEVIATION_PER_MEAN_CHANGE = math.sqrt(
    math.pi / 2
)  # of a normal variable; the mean change is the sturdier measure
RECENT_BARS = 5000  # prices drift, so sizes and costs follow the end of the training period


class Usual(NamedTuple):
    """A retail broker's terms. Spread, slippage, commission (each side) and swap (a year) are in percent of value."""

    contract_size: float
    leverage: int
    spread: float
    slippage: float
    commission: float
    swap: float


USUAL = {
    "forex": Usual(100_000, 30, spread=0.009, slippage=0.001, commission=0.002, swap=1.5),
    "gold": Usual(100, 20, spread=0.015, slippage=0.002, commission=0.002, swap=4),
    "silver": Usual(5000, 10, spread=0.1, slippage=0.01, commission=0.002, swap=4),
    "crypto": Usual(1, 2, spread=0.02, slippage=0.01, commission=0.05, swap=10),
    "share": Usual(1, 5, spread=0.03, slippage=0.01, commission=0.02, swap=5),
}
_CURRENCY = "(?:USD|EUR|GBP|JPY|CHF|AUD|NZD|CAD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|MXN|SGD|HKD|CNH|CNY|RUB|INR|BRL)"
_COIN = "(?:BTC|XBT|BITCOIN|ETH|ETHEREUM|SOL|XRP|BNB|ADA|DOGE|LTC)"
SYMBOL_PATTERNS = {
    "gold": r"XAU|(?<![A-Z])GOLD(?![A-Z])",
    "silver": r"XAG|(?<![A-Z])SILVER(?![A-Z])",
    "crypto": rf"(?<![A-Z]){_COIN}(?:{_CURRENCY}|{_COIN}|(?![A-Z]))|USDT|USDC(?![A-Z])",
    "forex": rf"(?<![A-Z]){_CURRENCY}[-_/ ]?{_CURRENCY}",
}


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """Distances, spread and slippage are in points. Money is in the currency that prices are quoted in."""

    symbol: str
    kind: str
    point: float
    contract_size: float
    lot_step: float
    minimum_lots: float
    balance: float
    volatility_percent: float = 10.0  # of equity over a year, at a full position
    leverage: int
    stop_out_percent: int = 50
    max_distance: int
    spread: int
    use_file_spread: bool  # if so, `spread` stands in only where a bar has none
    slippage: int
    commission_percent: float
    swap_long_percent: float
    swap_short_percent: float
    typical_move: float  # points from close to close
    bars_per_year: float

    def __post_init__(self) -> None:
        check_fields(self)
        if not (0 < self.typical_move < math.inf and 0 < self.bars_per_year < math.inf):
            raise ValueError("typical_move and bars_per_year must be positive")

    @classmethod
    def infer(cls, bars: pd.DataFrame, settings: Settings | None = None) -> Self:
        """The terms that suit `bars`, except where `settings` names its own."""
        settings = settings or Settings()
        recent = bars.iloc[-RECENT_BARS:]
        price = float(recent["close"].abs().median())
        move = float(recent["close"].diff().abs().mean()) * DEVIATION_PER_MEAN_CHANGE
        if not (price > 0 and move > 0):
            raise ValueError("the training bars' prices do not move, so there is nothing to trade")
        bars_per_year = (len(bars) - 1) / (
            (bars.index[-1] - bars.index[0]) / pd.Timedelta(days=365.25)
        )
        point = settings.point or _point(recent, price)
        kind = settings.kind or kind_of_symbol(settings.symbol or "")
        kind = kind or _kind_of_prices(price, point, move / price * math.sqrt(bars_per_year))
        usual = USUAL[kind]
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
        chosen = {field.name: getattr(settings, field.name, None) for field in fields(cls)}
        instrument = cls(
            **inferred | {name: value for name, value in chosen.items() if value is not None}
        )
        instrument._check_scale()
        return instrument

    def with_costs(self, **costs: float | None) -> Self:
        """The same instrument with other costs. A spread given here replaces the file's."""
        if unknown := set(costs) - set(COSTS):
            raise ValueError(f"there is no cost {min(unknown)!r}; the costs are {', '.join(COSTS)}")
        given: dict[str, Any] = {name: value for name, value in costs.items() if value is not None}
        return replace(
            self, **given, use_file_spread=self.use_file_spread and "spread" not in given
        )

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
        spread = f"from the file, else {self.spread}" if self.use_file_spread else str(self.spread)
        return (
            f"{self.symbol or 'The instrument'} is traded as {self.kind}: point {self.point:g}, "
            f"{self.contract_size:,.10g} a lot, balance {self.balance:,.10g}, a full position of about "
            f"{self.full_lots:,.4g} lots, stops within {self.max_distance:,} points. Costs: spread {spread} points, "
            f"slippage {self.slippage}, commission {self.commission_percent:g}% a side, swap "
            f"{self.swap_long_percent:g}% (long) and {self.swap_short_percent:g}% (short) a year."
        )

    def _check_scale(self) -> None:
        if self.typical_move < 0.25:
            raise ValueError(
                f"a typical bar moves {self.typical_move:.2g} points of {self.point:g}; set a finer point"
            )
        if self.full_lots < 2 * max(self.minimum_lots, self.lot_step):
            raise ValueError(
                f"a balance of {self.balance:g} carries only {self.full_lots:.2g} lots, too close to the minimum of "
                f"{self.minimum_lots:g}; raise balance or volatility_percent, or lower lot_step"
            )


def _point(bars: pd.DataFrame, price: float) -> float:
    """The decimal grid that nearly all prices lie on, or else about a hundred-thousandth of the price."""
    prices = bars[["open", "high", "low", "close"]].to_numpy()
    for digits in range(8 - math.floor(math.log10(price))):
        scaled = prices * 10.0**digits
        # The tolerance lets prices through that were once float32.
        on_grid = np.abs(scaled - np.rint(scaled)) <= np.minimum(np.abs(scaled) * 1e-7, 0.1)
        if on_grid.mean() > 0.98:
            return float(f"1e{-digits}")
    return float(f"1e{round(math.log10(price)) - 5}")


def kind_of_symbol(symbol: str) -> str | None:
    return next(
        (kind for kind, pattern in SYMBOL_PATTERNS.items() if re.search(pattern, symbol.upper())),
        None,
    )


def _kind_of_prices(price: float, point: float, yearly_volatility: float) -> str:
    looks_like_a_pair = 0.3 < price < 3 and point <= 1e-4 and yearly_volatility < 0.2
    return "forex" if looks_like_a_pair else "share"


def _lot_step(kind: str, price: float) -> float:
    if kind == "crypto" or (kind == "share" and price < 0.01):
        return float(f"1e{math.floor(math.log10(100 / price))}")  # worth 10 to 100
    return 1.0 if kind == "share" else 0.01


def _balance(yearly_move_of_a_step: float) -> float:
    """100,000, or the power of ten above it at which a full position has at least 20 lot steps."""
    return float(10 ** max(math.ceil(math.log10(200 * yearly_move_of_a_step)), 5))


def _round_number(value: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    decade = 10.0 ** math.floor(math.log10(value))
    return min(
        (decade * factor for factor in (1, 2, 5, 10)), key=lambda near: abs(math.log(near / value))
    )
