"""What is traded, what trading it costs, and the account that trades it."""

import math
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import StrictBool, StrictFloat, StrictInt, StrictStr

from ...runs.validation import within
from ..schema import record
from . import terms
from .inference import default_balance, infer_terms
from .symbols import FOREX_LOT, identify

COSTS = ("spread", "slippage", "commission_percent", "swap_long_percent", "swap_short_percent")
TERMS = tuple(field.name for field in fields(terms.Terms))
# The others give a policy's actions their meaning, so only training can set them.
CHANGEABLE = tuple(
    name for name in TERMS if name not in ("kind", "max_distance", "volatility_percent")
)
IN_MONEY = ("balance", "commission_per_lot", "exchange_rate")  # of the account's currency
IN_POINTS = ("max_distance", "min_distance", "spread", "slippage", "rollover_spread")
ROLLOVER_WIDENING = 10  # the spread at the rollover, over the usual one


@record
class Instrument:
    """A symbol's terms. Money is in the account's currency.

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
        max_moves: If not 0, it is this many of the latest typical moves instead.
        spread: Ask minus bid.
        use_file_spread: If so, `spread` stands in only where a bar has none.
        slippage: Against every fill but a target's.
        spread_percent: `spread` grows with the price, to this share of it.
        slippage_percent: Likewise.
        commission_percent: Of the value, on each side.
        swap_long_percent: Of a long position's value, charged a year.
        swap_short_percent: The same for a short one.
        typical_move: The standard deviation from close to close, in points.
        bars_per_year: Annualises Sharpe ratios and sizes.
        commission_per_lot: Money, on each side.
        swap_long_points: Charged on a long position each night.
        swap_short_points: The same for a short one.
        triple_swap_day: Whose night carries the weekend's swap. None charges calendar nights.
        digits: A file's spread counts steps of this decimal place. None means points.
        tick_size: Stops and targets lie on this grid, if it is coarser than the point.
        maximum_lots: The largest position.
        min_distance: The closest stop or target.
        quote_currency: The currency of prices, if the symbol does not show it.
        currency: The account's. None means that of prices.
        exchange_rate: The price of one unit of `currency`, in the currency of prices.
        rollover: Whether the spread widens once a day, so that bids cannot be trusted then.
        rollover_hour: When, on the bars' clock, for bars that do not show it themselves.
        rollover_spread: What bars too long for a pause pay; by default ten spreads.
        contract_size_given: Whether the user or the broker named the contract size.
        long_only: No position may be short.
        trading_hours: Positions are held only within these, on the bars' clock.
        flat_before_weekend: No position is held over a weekend.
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
    max_moves: Annotated[StrictInt, within(0, 1000)] = 0
    spread: terms.Points
    use_file_spread: StrictBool
    slippage: terms.Points
    spread_percent: terms.Commission = 0.0
    slippage_percent: terms.Commission = 0.0
    commission_percent: terms.Commission = 0.0
    swap_long_percent: terms.Swap = 0.0
    swap_short_percent: terms.Swap = 0.0
    typical_move: Annotated[StrictFloat, within(1e-18, 1e18)]
    bars_per_year: Annotated[StrictFloat, within(0.01, 1e14)]
    commission_per_lot: terms.CommissionPerLot = 0.0
    swap_long_points: terms.SwapPoints = 0.0
    swap_short_points: terms.SwapPoints = 0.0
    triple_swap_day: terms.Weekday | None = None
    digits: terms.Digits | None = None
    tick_size: terms.Point | None = None
    maximum_lots: terms.Lots | None = None
    min_distance: terms.Points = 0
    quote_currency: terms.Currency | None = None
    currency: terms.Currency | None = None
    exchange_rate: terms.ExchangeRate | None = None
    rollover: StrictBool = False
    rollover_hour: terms.Hour = 0.0
    rollover_spread: terms.Points | None = None
    contract_size_given: StrictBool = False
    long_only: StrictBool = False
    trading_hours: terms.TradingHours | None = None
    flat_before_weekend: StrictBool = False

    def __post_init__(self) -> None:
        if self.maximum_lots is not None and self.maximum_lots < self.minimum_lots:
            raise ValueError(
                f"maximum_lots, {self.maximum_lots:g}, is below minimum_lots, {self.minimum_lots:g}"
            )
        if self.exchange_rate is not None and self.currency is None:
            # Counting its balance in the prices' currency would size every position wrongly.
            raise ValueError(
                "the terms are of an account in another currency than the prices', worth "
                f"{self.exchange_rate:.6g} of theirs; name it with --currency"
            )

    @classmethod
    def plain(cls, **changes: Any) -> Self:
        """For checking the simulator by hand: a point and a lot are worth one, and all is free."""
        values: dict[str, Any] = {
            "symbol": "",
            "kind": "share",
            **dict.fromkeys(("point", "contract_size", "lot_step", "minimum_lots"), 1),
            **dict.fromkeys(COSTS, 0),
            "balance": 100_000,
            "leverage": 100,
            "max_distance": 100,
            "use_file_spread": True,
            "typical_move": 10,
            "bars_per_year": 100,
        }
        return cls(**(values | changes))

    @classmethod
    def infer(cls, bars: pd.DataFrame, settings: terms.Terms | None = None) -> Self:
        """The terms that suit `bars`, except where `settings` names its own."""
        settings = settings or terms.Terms()
        chosen = {name: getattr(settings, name) for name in TERMS}
        del chosen["digits"]  # inference weighs them against the file's
        values = terms.override(infer_terms(bars, settings) | {"balance": 1.0}, chosen)
        instrument = cls(**values).at_price(float(bars["close"].iloc[-1]))
        if settings.balance is None:
            steps_for_each_unit = instrument.full_lots / instrument.lot_step
            at_default_risk = steps_for_each_unit * 10 / instrument.volatility_percent
            instrument = replace(instrument, balance=default_balance(at_default_risk))
        instrument._check_scale()
        return instrument

    def with_terms(self, price: float | None = None, /, **changes: Any) -> Self:
        """The same instrument with other terms, named as in `Settings`. None changes nothing.

        A spread given here replaces the file's. In another currency the balance keeps its worth,
        at `price` for an account in the base currency.
        """
        given = {name: value for name, value in changes.items() if value is not None}
        check_changeable(given)
        checked = terms.Terms(**given)
        values = asdict(self)
        if checked.point is not None:
            values |= self._in_points_of(checked.point)
        is_other_currency = checked.currency not in (None, self.account_currency)
        if is_other_currency:
            values["exchange_rate"] = None
        values["use_file_spread"] &= "spread" not in given
        values |= {f"{name}_percent": 0.0 for name in ("spread", "slippage") if name in given}
        values["contract_size_given"] |= "contract_size" in given
        changed = type(self)(**terms.override(values, given))
        if not is_other_currency:
            return changed
        if changed.commission_per_lot and "commission_per_lot" not in given:
            raise ValueError(f"give the commission for each lot anew, in {checked.currency}")
        if "balance" in given:
            return changed
        before = self.at_price(price)
        if before.account_currency != before.price_currency and before.exchange_rate is None:
            raise ValueError(f"give the balance anew, in {checked.currency}, with --balance")
        return replace(changed, balance=self.balance * before.rate / changed.at_price(price).rate)

    def at_price(self, price: float | None) -> Self:
        """With the exchange rate that `price` is, if the account is in the base currency."""
        return replace(self, exchange_rate=price) if price and self.counts_base else self

    @property
    def price_currency(self) -> str | None:
        """The currency that prices are quoted in, if it is known."""
        known = identify(self.symbol)
        return self.quote_currency or (known.quote if known else None)

    @property
    def account_currency(self) -> str | None:
        """The currency of all money, if it is known."""
        return self.currency or self.price_currency

    @property
    def counts_base(self) -> bool:
        """Whether the account is in what is traded, as dollars are for USDJPY."""
        known = identify(self.symbol)
        return known is not None and self.currency == known.base

    @property
    def rate(self) -> float:
        """One unit of the account's currency, in the currency of prices."""
        if self.account_currency == self.price_currency:
            return 1.0
        if self.exchange_rate is None:
            quote = self.price_currency or "the currency of the prices"
            raise ValueError(
                f"an account in {self.currency} needs --exchange-rate: "
                f"the price of 1 {self.currency} in {quote}"
            )
        return self.exchange_rate

    @property
    def contract_size_is_guess(self) -> bool:
        """Only a currency pair's name settles the size of a lot."""
        known = identify(self.symbol)
        is_settled = known is not None and known.kind == "forex" and self.contract_size == FOREX_LOT
        return not (self.contract_size_given or is_settled)

    @property
    def tick(self) -> int:
        """The step of prices, in points."""
        return max(round((self.tick_size or 0) / self.point), 1)

    def spread_at(self, prices: Any) -> Any:
        """`spread` for bars that open at `prices`: points, in an array or an export's column."""
        return self._grown(self.spread, self.spread_percent, prices)

    def slippage_at(self, prices: Any) -> Any:
        """As `spread_at`."""
        return self._grown(self.slippage, self.slippage_percent, prices)

    def spread_at_rollover(self, usual_spread: Any) -> Any:
        """In points."""
        if self.rollover_spread is None:
            return ROLLOVER_WIDENING * usual_spread
        return self.rollover_spread

    @property
    def risk(self) -> float:
        """The share of equity that a typical bar moves at a full position."""
        return self.volatility_percent / 100 / math.sqrt(self.bars_per_year)

    @property
    def point_value(self) -> float:
        """What one point earns on one lot."""
        return self.point * self.contract_size / self.rate

    @property
    def full_lots(self) -> float:
        """A full position at the starting balance, in typical bars."""
        return self.balance * self.risk / (self.typical_move * self.point_value)

    def describe(self) -> str:
        """The terms in words."""
        guess = " (a guess; --terms gives your broker's)" if self.contract_size_is_guess else ""
        currency = f" {self.account_currency}" if self.account_currency else ""
        balance = f"{self.balance:,.10g}{currency}"
        if self.rate != 1:
            balance += f" (each worth {self.rate:g} {self.price_currency or 'in prices'})"
        spread = f"from the file, else {self.spread}" if self.use_file_spread else str(self.spread)
        commission = _cost(
            self.commission_percent, "%", self.commission_per_lot, f"{currency} a lot"
        )
        long, short = (
            _cost(percent, "% a year", points, " points a night")
            for percent, points in (
                (self.swap_long_percent, self.swap_long_points),
                (self.swap_short_percent, self.swap_short_points),
            )
        )
        triple = f", triple on {self.triple_swap_day.title()}" if self.triple_swap_day else ""
        widest = f"{self.max_distance:,} points"
        if self.max_moves:
            widest = f"{self.max_moves} typical moves"
        return (
            f"{self.symbol or 'The instrument'} is traded as {self.kind}: point {self.point:g}, "
            f"{self.contract_size:,.10g} a lot{guess}, balance {balance}, "
            f"a full position of about {self.full_lots:,.4g} lots, "
            f"stops within {widest}. Costs: spread {spread} points, "
            f"slippage {self.slippage}, commission {commission} a side, "
            f"swap {long} (long) and {short} (short){triple}. {self.describe_limits()}"
        ).rstrip()

    def describe_limits(self) -> str:
        """The trader's own limits in words, or nothing."""
        limits = {
            "long only": self.long_only,
            f"positions only within {self.trading_hours}": self.trading_hours,
            "flat before the weekend": self.flat_before_weekend,
        }
        named = ", ".join(words for words, is_set in limits.items() if is_set)
        return f"Limits: {named}." if named else ""

    def _grown(self, points: int, percent: float, prices: Any) -> Any:
        return np.maximum(np.rint(prices * (percent / 100 / self.tick)) * self.tick, points)

    def _in_points_of(self, point: float) -> dict[str, Any]:
        """The fields that count points, as they are for another point."""
        ratio = float(f"{self.point / point:.12g}")
        counts = {name: getattr(self, name) for name in IN_POINTS}
        return {name: math.ceil(count * ratio) for name, count in counts.items() if count} | {
            name: getattr(self, name) * ratio
            for name in ("typical_move", "swap_long_points", "swap_short_points")
        }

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


def check_changeable(names: Iterable[str], allowed: tuple[str, ...] = CHANGEABLE) -> None:
    """Refuse any of `names` that a test or a signal cannot set."""
    for name in names:
        if name not in allowed:
            raise ValueError(f"{name!r} cannot be set here; the terms are {', '.join(allowed)}")


def _cost(first: float, first_unit: str, second: float, second_unit: str) -> str:
    """A cost that is stated in one of two ways, or in both."""
    parts = [f"{first:g}{first_unit}"] if first or not second else []
    if second:
        parts.append(f"{second:g}{second_unit}")
    return " plus ".join(parts)
