"""A pass's journal as tables that people read, in prices, lots and money."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .quotes import CENTS, FAR, Market
from .returns import equity_returns
from .simulator import EXIT_REASONS


class Ledger:
    """One pass over `market`, from the simulator's `journal` of it."""

    def __init__(self, journal: NDArray[np.void], market: Market) -> None:
        self.journal = journal
        self.market = market
        self._decided = journal["before"]["bar"]

    @cached_property
    def returns(self) -> NDArray[np.float64]:
        return equity_returns(self.journal, self.market.balance)

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Each bar's close, the lots held from its open, and the account at its end."""
        market = self.market
        traded = self._decided + 1
        equity = self.journal["equity"]
        columns = {
            "close": market.to_prices(market.table["close"][traded]),
            "lots": market.to_lots(self.journal["order"]["steps"]),
            "balance": self.journal["balance"] * market.money_unit,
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
        paid = {name: self._fills[name].sum() for name in ("spread", "slippage", "commission")}
        paid["swap"] = self.journal["swap"].sum()
        return {name: float(amount * self.market.money_unit) for name, amount in paid.items()}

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
        reason = np.zeros(len(fills), np.int64)
        reason[2::3] = self.journal["exit_reason"]
        legs = pd.DataFrame(
            {
                "trade": np.cumsum(opens),
                "bar": np.repeat(self._decided + 1, 3),
                "held": held,
                "size": np.abs(held),
                "entered": size * is_entry,
                "entry_value": size * is_entry * fills["price"],
                "exit_value": size * ~is_entry * fills["price"],
                "profit": fills["profit"] - fills["commission"] - swap,
                "costs": fills["spread"] + fills["slippage"] + fills["commission"] + swap,
                "reason": reason,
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
    def _fills(self) -> NDArray[np.void]:
        """Three a bar, in order; those that did not happen have no volume."""
        return np.stack([self.journal[name] for name in ("reduce", "add", "exit")], axis=1).ravel()
