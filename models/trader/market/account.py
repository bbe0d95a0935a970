"""A live account, as its owner describes it, to and from the simulator's record."""

import math
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .quotes import CENTS, FAR, MAX_MONEY, MAX_POINTS, Market
from .simulator import ACCOUNT


@dataclass(frozen=True, kw_only=True)
class Account:
    """The account at the latest bar's close. Money is in the account's currency.

    Args:
        balance: By default the run's starting balance.
        lots: The open position, negative when short.
        entry_price: Its average entry price.
        stop: Its stop, which can only tighten. 0 means none, as in MetaTrader.
        age: The bars that it has been open.
        previous_balance: At the close before; by default as now.
        previous_equity: Likewise.
    """

    balance: float | None = None
    lots: float = 0
    entry_price: float | None = None
    stop: float | None = None
    age: int = 1
    previous_balance: float | None = None
    previous_equity: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not math.isfinite(value):
                raise ValueError(f"{name} must be a number, not {value}")
        if self.balance is not None and self.balance <= 0:
            raise ValueError(f"balance must be positive, not {self.balance:g}")
        if self.lots and self.entry_price is None:
            raise ValueError("an open position needs its entry price; give --entry-price")
        if not 0 <= self.age < 2**31:
            raise ValueError(f"age counts bars, and cannot be {self.age}")
        if self.stop == 0:
            object.__setattr__(self, "stop", None)

    @classmethod
    def from_record(cls, record: np.void, market: Market) -> Self:
        steps = int(record["steps"])
        point = market.instrument.point
        return cls(
            lots=float(market.to_lots(record["steps"])),
            entry_price=int(record["basis"]) / (steps * CENTS) * point if steps else None,
            stop=float(market.to_prices(record["stop"])) if steps else None,
            age=int(record["age"]),
            **{
                name: int(record[name]) * market.money_unit
                for name in ("balance", "previous_balance", "previous_equity")
            },
        )

    def to_records(self, market: Market, bar: int) -> NDArray[np.void]:
        instrument = market.instrument
        latest = market.table[bar]
        balance = market.balance if self.balance is None else market.to_money(self.balance)
        steps = round(self.lots / instrument.lot_step)
        if abs(steps - self.lots / instrument.lot_step) > 1e-6 * max(abs(steps), 1):
            raise ValueError(
                f"{self.lots:g} lots is not a multiple of the lot step, {instrument.lot_step:g}"
            )
        entry = (self.entry_price or 0) / instrument.point
        stop = -np.sign(steps) * FAR if self.stop is None else self.stop / instrument.point
        value = steps * (int(latest["close"]) + (int(latest["spread"]) if steps < 0 else 0)) * CENTS
        basis = round(steps * CENTS * entry)
        if max(abs(basis), abs(value)) >= MAX_MONEY or (
            self.stop is not None and abs(stop) >= MAX_POINTS
        ):
            raise ValueError("the position's lots or prices are too large for this instrument")
        earlier = [
            now if before is None else market.to_money(before)
            for before, now in (
                (self.previous_balance, balance),
                (self.previous_equity, balance + value - basis),
            )
        ]
        held = (steps, basis, round(stop), self.age) if steps else (0, 0, 0, 0)
        return np.array([(bar, balance, *held, *earlier)], dtype=ACCOUNT)
