"""A broker's terms, from MetaTrader 5's `symbol_info(name)._asdict()` saved as JSON."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field

from ...runs.records import damage_named
from .terms import Terms, Weekday

MAX_BYTES = 2**20
# MetaTrader's ENUM_SYMBOL_SWAP_MODE. Modes 7 and 8 reopen a position some points away.
NO_SWAP = 0
IN_POINTS = (1, 7, 8)
IN_BASE = 2
IN_MARGIN = 3
IN_DEPOSIT = 4
IN_INTEREST = (5, 6)
IN_PROFIT = 9
BANK_YEAR = 360  # days

Size = Annotated[float, Field(ge=0)]  # 0 where the terminal has no value


class SymbolInfo(BaseModel):
    """The entries that matter here. A negative swap is a charge."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    digits: Annotated[int, Field(ge=0, le=18)]
    trade_contract_size: Annotated[float, Field(gt=0)]
    name: str = ""
    trade_tick_size: Size = 0
    trade_tick_value: Size = 0  # on one lot, in the account's currency
    trade_stops_level: int | None = None
    volume_min: Size = 0
    volume_max: Size = 0
    volume_step: Size = 0
    swap_mode: int | None = None
    swap_long: float | None = None
    swap_short: float | None = None
    swap_rollover3days: int | None = None  # Sunday is 0
    currency_base: str = ""
    currency_margin: str = ""
    currency_profit: str = ""

    @property
    def point(self) -> float:
        return float(f"1e{-self.digits}")

    @property
    def exchange_rate(self) -> float | None:
        """One unit of the account's currency in that of prices, if the tick's value shows it."""
        if not (self.trade_tick_size and self.trade_tick_value):
            return None
        return self.trade_tick_size * self.trade_contract_size / self.trade_tick_value


def read_terms(path: str | PathLike[str]) -> dict[str, Any]:
    """The terms that a file gives, by their names in `Settings`.

    Pass them on, as in `Settings(**terms)` or `backtest(run, bars, **terms)`.

    Args:
        path: What `json.dump(MetaTrader5.symbol_info(name)._asdict(), file)` wrote.
    """
    path = Path(path)
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    with damage_named(path):
        if len(content) > MAX_BYTES:
            raise ValueError("it is too large for one symbol's terms")
        try:
            values = json.loads(content)
        except ValueError as error:
            raise ValueError(f"it is not JSON ({error}); write it with json.dump") from None
        terms = _terms(SymbolInfo.model_validate(values))
        Terms(**terms)
    return terms


def _terms(info: SymbolInfo) -> dict[str, Any]:
    rate = info.exchange_rate
    terms = {
        "symbol": info.name or None,
        "digits": info.digits,
        "point": info.point,
        "tick_size": info.trade_tick_size or None,
        "contract_size": info.trade_contract_size,
        "lot_step": info.volume_step or None,
        "minimum_lots": info.volume_min or None,
        "maximum_lots": info.volume_max or None,
        "min_distance": info.trade_stops_level,
        "quote_currency": info.currency_profit or None,
        "exchange_rate": None if rate is None or math.isclose(rate, 1, rel_tol=1e-6) else rate,
        "triple_swap_day": dict(enumerate(get_args(Weekday), 1)).get(info.swap_rollover3days or 0),
    }
    for side, swap in (("long", info.swap_long), ("short", info.swap_short)):
        if swap is not None or info.swap_mode == NO_SWAP:
            unit, factor = _swap_unit(info)
            terms[f"swap_{side}_{unit}"] = 0.0 - (swap or 0) * factor
    return {name: value for name, value in terms.items() if value is not None}


def _swap_unit(info: SymbolInfo) -> tuple[str, float]:
    """Whether swaps become "points" a night or "percent" a year, and the factor that does it."""
    mode = info.swap_mode
    lot = info.trade_contract_size
    if mode == NO_SWAP:
        return "points", 0
    if mode in IN_POINTS:
        return "points", 1
    if mode in IN_INTEREST:
        return "percent", 365 / BANK_YEAR
    if mode == IN_DEPOSIT and info.exchange_rate:
        return "points", info.exchange_rate / (lot * info.point)
    currency = {IN_BASE: info.currency_base, IN_MARGIN: info.currency_margin}.get(mode or 0)
    if mode == IN_PROFIT or (currency and currency == info.currency_profit):
        return "points", 1 / (lot * info.point)
    if currency and currency == info.currency_base:
        return "percent", 365 * 100 / lot
    raise ValueError(
        f"its swaps, with swap_mode {mode}, cannot be converted; state them in points with "
        "swap_mode 1, or delete swap_long and swap_short"
    )
