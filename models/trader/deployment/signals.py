"""The wanted position for the next bar. It comes from the same code as a backtest's, and no order is placed."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import as_bars, future_times
from ..learning.features import WARM_UP
from ..learning.rollout import roll
from ..market.ledger import Ledger
from ..market.quotes import CENTS, FAR, MAX_MONEY, MAX_POINTS, Market
from ..market.simulator import ACCOUNT
from ..trader import Trader


@dataclass(frozen=True, kw_only=True)
class Account:
    """The account at the latest bar's close. Money is in the currency that prices are quoted in."""

    balance: float | None = None  # by default the run's starting balance
    lots: float = 0  # negative when short
    entry_price: float | None = None  # the position's average
    stop: float | None = None
    age: int = 1  # the bars that the position has been open
    previous_balance: float | None = None  # one bar earlier; by default as now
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

    @classmethod
    def from_record(cls, record: np.void, market: Market) -> Self:
        steps, point = int(record["steps"]), market.instrument.point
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
        instrument, latest = market.instrument, market.table[bar]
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


@dataclass(frozen=True)
class Signal:
    """`lots` is the position to hold from the next bar's open, negative when short, and `change` what to trade for it.

    A long's stop and target are bid prices, and a short's are ask prices.
    """

    last_bar: str
    next_bar: str
    side: str
    lots: float
    change: float
    stop: float | None
    target: float | None
    edge: bool
    reason: str


def signal(
    trader: Trader,
    bars: pd.DataFrame | NDArray[Any],
    account: Account | None = None,
    *,
    force: bool = False,
) -> Signal:
    """The decision at the close of the last of `bars`, which must all be closed.

    If validation showed no edge, the answer is flat unless `force` is set.
    """
    bars, account = as_bars(bars), account or Account()
    scene, last = trader.scene(bars, len(bars) - 1, trader.instrument)
    records = account.to_records(scene.market, last)
    steps, stop, target, reason = 0, None, None, trader.verdict
    if trader.has_edge or force:
        journal = roll(trader.agent, scene, records, 1).journal()[0]
        steps = int(journal["order"]["steps"][0])
        if steps:
            stop, target = (
                Ledger(journal, scene.market).decisions[["stop", "target"]].iloc[0].tolist()
            )
        else:
            reason += " The policy wants less than the minimum lot."
    else:
        reason += " So the answer is flat; --force gives the policy's own."

    warm = WARM_UP + trader.description.settings.window
    if len(bars) < warm:
        reason += f" With fewer than {warm} bars, indicators may differ slightly from a backtest's."
    lots, change = scene.market.to_lots(np.array([steps, steps - records["steps"][0]])).tolist()
    return Signal(
        last_bar=str(bars.index[-1]),
        next_bar=str(future_times(bars.index, 1)[0]),
        side=("flat", "long", "short")[np.sign(steps)],
        lots=lots,
        change=change,
        stop=stop,
        target=target,
        edge=trader.has_edge,
        reason=reason,
    )
