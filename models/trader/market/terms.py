"""The terms of trading that a user may set, and the limits of each."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, StrictBool, StrictFloat, StrictInt, StrictStr

from ...runs.validation import within
from ..schema import record


def _currency_code(text: str) -> str:
    if not (text.isascii() and text.isalnum() and 2 <= len(text) <= 10):
        raise ValueError(f"a currency must be a code such as USD, not {text[:20]!r}")
    return text.upper()


def parse_hours(text: str) -> list[tuple[np.timedelta64, np.timedelta64]]:
    """The start and the length of each range of "08:00-12:00, 22-6". One may pass midnight."""
    clock = r"\s*(2[0-3]|[01]?\d|24(?!:(?!00)))(?::([0-5]\d))?\s*"
    ranges: list[tuple[np.timedelta64, np.timedelta64]] = []
    for part in text.split(",", maxsplit=24):
        found = re.fullmatch(f"{clock}[-–]{clock}", part)
        numbers = [int(number) for number in found.groups("0")] if found else [0] * 4
        start, end = (60 * numbers[at] + numbers[at + 1] for at in (0, 2))
        if not (minutes := (end - start) % (24 * 60)):
            raise ValueError(
                f"write trading hours like 08:00-17:00, a part of the day, not {text[:40]!r}"
            )
        ranges.append((np.timedelta64(start % (24 * 60), "m"), np.timedelta64(minutes, "m")))
    return ranges


def _tidy_hours(text: str) -> str:
    def clock(time: np.timedelta64) -> str:
        return str(np.datetime64(0, "m") + time)[-5:]

    return ",".join(f"{clock(start)}-{clock(start + span)}" for start, span in parse_hours(text))


Kind = Literal["forex", "gold", "silver", "index", "oil", "crypto", "share"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday"]
Currency = Annotated[StrictStr, AfterValidator(_currency_code)]
TradingHours = Annotated[StrictStr, AfterValidator(_tidy_hours)]
ExchangeRate = Annotated[StrictFloat, within(1e-12, 1e12)]
Digits = Annotated[StrictInt, within(0, 18)]
Hour = Annotated[StrictFloat, within(0, 24)]
Point = Annotated[StrictFloat, within(1e-18, 1e6)]
ContractSize = Annotated[StrictFloat, within(1e-6, 1e12)]
Lots = Annotated[StrictFloat, within(1e-9, 1e12)]
Balance = Annotated[StrictFloat, within(1e-9, 1e15)]
Volatility = Annotated[StrictFloat, within(0.1, 200)]
Leverage = Annotated[StrictInt, within(1, 2000)]
StopOut = Annotated[StrictInt, within(0, 100)]
Distance = Annotated[StrictInt, within(1, 1e9)]
Points = Annotated[StrictInt, within(0, 1e9)]
Commission = Annotated[StrictFloat, within(0, 2)]
CommissionPerLot = Annotated[StrictFloat, within(0, 1e9)]
Swap = Annotated[StrictFloat, within(-1000, 1000)]
SwapPoints = Annotated[StrictFloat, within(-1e9, 1e9)]

# Two ways to state one cost.
ALTERNATIVES = (
    ("commission_percent", "commission_per_lot"),
    ("swap_long_percent", "swap_long_points"),
    ("swap_short_percent", "swap_short_points"),
)


@record
class Terms:
    """`Instrument`'s fields. What is left as None is inferred from the symbol and the bars."""

    symbol: StrictStr | None = None
    kind: Kind | None = None
    point: Point | None = None
    contract_size: ContractSize | None = None
    lot_step: Lots | None = None
    minimum_lots: Lots | None = None
    balance: Balance | None = None
    volatility_percent: Volatility | None = None
    leverage: Leverage | None = None
    stop_out_percent: StopOut | None = None
    max_distance: Distance | None = None
    spread: Points | None = None
    slippage: Points | None = None
    commission_percent: Commission | None = None
    swap_long_percent: Swap | None = None
    swap_short_percent: Swap | None = None
    commission_per_lot: CommissionPerLot | None = None
    swap_long_points: SwapPoints | None = None
    swap_short_points: SwapPoints | None = None
    triple_swap_day: Weekday | None = None
    digits: Digits | None = None
    tick_size: Point | None = None
    maximum_lots: Lots | None = None
    min_distance: Points | None = None
    quote_currency: Currency | None = None
    currency: Currency | None = None
    exchange_rate: ExchangeRate | None = None
    rollover: StrictBool | None = None
    rollover_hour: Hour | None = None
    rollover_spread: Points | None = None
    long_only: StrictBool | None = None
    trading_hours: TradingHours | None = None
    flat_before_weekend: StrictBool | None = None

    @property
    def names_file_digits(self) -> bool:
        """Whether `digits` is said of a file. A broker's own come with their point."""
        return self.digits is not None and self.point != float(f"1e{-self.digits}")


def override(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Values by name, with those of `later` that are not None in place of the `earlier` ones.

    A cost that is stated in one way replaces the same cost stated in the other.
    """
    given = {name: value for name, value in later.items() if value is not None}
    replaced = {name for pair in ALTERNATIVES if given.keys() & pair for name in pair}
    return {name: value for name, value in earlier.items() if name not in replaced} | given
