"""A pass's journal as tables that people read, in prices, lots and money."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .quotes import CENTS, FAR, Market
from .returns import equity_returns, timing_returns
from .simulator import EXIT_REASONS

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Ledger:
    """One pass over `market`, from the simulator's `journal` of it."""

    def __init__(self, journal: NDArray[np.void], market: Market) -> None:
        self.journal = journal
        self.market = market
        self._decided = journal["before"]["bar"]
        # Money is converted to the account's currency at the close of the bar in which it moves.
        self._scales = market.money_scales[self._decided + 1]

    @cached_property
    def returns(self) -> NDArray[np.float64]:
        """Each bar's relative change in equity."""
        return equity_returns(self._equity, self.market.balance)

    @cached_property
    def timing_returns(self) -> NDArray[np.float64]:
        """What is left of them beside the same average exposure, held throughout."""
        return timing_returns(self.journal, self.market)

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Each bar's close, the lots held from its open, and the account at its end."""
        market = self.market
        traded = self._decided + 1
        equity = self._equity
        columns = {
            "close": market.to_prices(market.quotes["close"][traded]),
            "lots": market.to_lots(self.journal["order"]["steps"]),
            "balance": self._balance * market.money_unit,
            "equity": equity * market.money_unit,
            "drawdown": 1 - equity / np.maximum.accumulate(equity).clip(min=market.balance),
        }
        return pd.DataFrame(columns, index=market.times[traded])

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """For each deciding close: the wanted lots, and the prices of stop and target."""
        order = self.journal["order"]
        columns = {"lots": self.market.to_lots(order["steps"])}
        for name in ("stop", "target"):
            is_set = (order["steps"] != 0) & (np.abs(order[name]) < FAR // 2)
            columns[name] = np.where(is_set, self.market.to_prices(order[name]), np.nan)
        return pd.DataFrame(columns, index=self.market.times[self._decided])

    @cached_property
    def costs(self) -> dict[str, float]:
        """Money, by kind."""
        scales = np.repeat(self._scales, 3)
        paid = {name: self._fills[name] @ scales for name in ("spread", "slippage", "commission")}
        paid["swap"] = self.journal["swap"] @ self._scales
        return {name: float(amount * self.market.money_unit) for name, amount in paid.items()}

    @cached_property
    def fills(self) -> pd.DataFrame:
        """One row for each deal, at its bar's time. A reversal is two: out, and in.

        `profit` is what the deal realised, after spread and slippage and before commission.
        """
        market = self.market
        fills = self._fills
        units = np.repeat(self._scales, 3) * market.money_unit
        columns = {
            "time": market.times[np.repeat(self._decided + 1, 3)],
            "side": np.where(fills["steps"] > 0, "buy", "sell"),
            "lots": market.to_lots(np.abs(fills["steps"])),
            "price": market.to_prices(fills["price"]),
            "reason": np.array(EXIT_REASONS)[self._reasons],
            "position": market.to_lots(np.cumsum(fills["steps"])),
        }
        for name in ("spread", "slippage", "commission", "profit"):
            columns[name] = fills[name] * units
        made = fills["steps"] != 0
        return pd.DataFrame({name: np.asarray(values)[made] for name, values in columns.items()})

    @property
    def orders(self) -> int:
        """The changes of position at an open, and the closes by stop, target or the test's end."""
        journal = self.journal
        changes = (journal["reduce"]["steps"] != 0) | (journal["add"]["steps"] != 0)
        return int(changes.sum() + np.count_nonzero(journal["exit"]["steps"]))

    @property
    def leverage(self) -> float | None:
        """The position's value over equity, on average while there is one."""
        steps = self.journal["order"]["steps"]
        before = np.insert(self.journal["equity"][:-1], 0, self.market.balance)
        held = (steps != 0) & (before > 0)
        values = np.abs(steps * float(CENTS) * self.market.table["close"][self._decided])
        return float((values[held] / before[held]).mean()) if held.any() else None

    @cached_property
    def profit_by(self) -> dict[str, dict[str, float]]:
        """The change in equity by "hour", "weekday" and "month" of the bars' own clock."""
        profits = np.diff(self._equity, prepend=self.market.balance) * self.market.money_unit
        times = self.market.times[self._decided + 1]

        def total(keys: pd.Index, name: Callable[[int], str]) -> dict[str, float]:
            unique, group = np.unique(keys, return_inverse=True)
            return dict(zip(map(name, unique), np.bincount(group, profits).tolist(), strict=True))

        months = times.year * 100 + times.month
        return {
            "hour": total(times.hour, "{:02}".format),
            "weekday": total(times.day_of_week, WEEKDAYS.__getitem__),
            "month": total(months, lambda month: f"{month // 100}-{month % 100:02}"),
        }

    @property
    def lots_traded(self) -> float:
        return float(self.market.to_lots(np.abs(self._fills["steps"]).sum()))

    @cached_property
    def trades(self) -> pd.DataFrame:
        """One row for each position, from leaving flat to being flat or reversed.

        Additions and partial closes belong to their position: `lots` is its largest size, the
        prices are averages, and `profit` is after all `costs`.
        """
        market = self.market
        fills = self._fills
        held = np.cumsum(fills["steps"])
        is_entry = np.arange(len(fills)) % 3 == 1
        opens = is_entry & (held != 0) & (held == fills["steps"])
        size = np.abs(fills["steps"]).astype(np.float64)
        swap = np.zeros(len(fills), np.int64)
        # Charged before the bar's first fill, to the position that was carried into it.
        swap[::3] = self.journal["swap"]
        scales = np.repeat(self._scales, 3)
        costs = fills["spread"] + fills["slippage"] + fills["commission"] + swap
        legs = pd.DataFrame(
            {
                "trade": np.cumsum(opens),
                "bar": np.repeat(self._decided + 1, 3),
                "held": held,
                "size": np.abs(held),
                "entered": size * is_entry,
                "entry_value": size * is_entry * fills["price"],
                "exit_value": size * ~is_entry * fills["price"],
                "profit": (fills["profit"] - fills["commission"] - swap) * scales,
                "costs": costs * scales,
                "reason": self._reasons,
            }
        )
        grouped = legs[(size != 0) | (swap != 0)].groupby("trade")
        first = grouped.first()
        last = grouped.last()
        total = grouped.sum()
        return pd.DataFrame(
            {
                "open_time": market.times[first["bar"].to_numpy()],
                "close_time": market.times[last["bar"].to_numpy()],
                "side": np.where(first["held"] > 0, "long", "short"),
                "lots": market.to_lots(grouped["size"].max().to_numpy()),
                "open_price": market.to_prices(
                    (total["entry_value"] / total["entered"]).to_numpy()
                ),
                "close_price": market.to_prices(
                    (total["exit_value"] / total["entered"]).to_numpy()
                ),
                "costs": total["costs"].to_numpy() * market.money_unit,
                "profit": total["profit"].to_numpy() * market.money_unit,
                "closed_by": np.array(EXIT_REASONS)[last["reason"].to_numpy()],
            }
        )

    def break_even_spread(self) -> float | None:
        """The constant spread, in points, at which the same fills would have earned nothing."""
        bought = int(self._fills["steps"].clip(min=0).sum())
        before_spread = (
            int(self.journal["equity"][-1]) - self.market.balance + int(self._fills["spread"].sum())
        )
        return before_spread / (bought * CENTS) if bought else None

    @cached_property
    def _balance(self) -> NDArray[np.float64]:
        changes = np.diff(self.journal["balance"], prepend=self.market.balance)
        return np.asarray(self.market.balance + np.cumsum(changes * self._scales))

    @cached_property
    def _equity(self) -> NDArray[np.float64]:
        open_profit = self.journal["equity"] - self.journal["balance"]
        return np.asarray(self._balance + open_profit * self._scales)

    @cached_property
    def _reasons(self) -> NDArray[np.int64]:
        """For each of `_fills`, its place in EXIT_REASONS."""
        reasons = np.zeros(len(self._fills), np.int64)
        reasons[2::3] = self.journal["exit_reason"]
        return reasons

    @cached_property
    def _fills(self) -> NDArray[np.void]:
        """Three a bar, in order; those that did not happen have no volume."""
        return np.stack([self.journal[name] for name in ("reduce", "add", "exit")], axis=1).ravel()
