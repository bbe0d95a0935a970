"""Several markets as one, so that a policy can learn from all of them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .quotes import Market


class JoinedMarket:
    """The tables of `markets`, end to end, with `Market`'s names.

    Each market keeps its last, flat row, on which nothing is decided. A bar's field `market` is
    its row of `terms`.
    """

    def __init__(self, markets: Sequence[Market]) -> None:
        self.markets = list(markets)
        lengths = [len(market.table) for market in markets]
        self.offsets: list[int] = np.cumsum([0, *lengths[:-1]]).tolist()  # each one's first row
        self.table = np.concatenate([market.table for market in markets])
        self.table["market"] = np.repeat(np.arange(len(markets)), lengths)
        self.clocks = np.concatenate([market.clocks for market in markets])
        self.terms = np.stack([market.terms for market in markets])
        self.can_trade: NDArray[np.bool_] = self.per_bar(lambda market: market.can_trade)
        self.moments: NDArray[np.int64] = self.per_bar(lambda market: market.moments)

    def per_bar(self, values: Callable[[Market], NDArray[Any]]) -> NDArray[Any]:
        """Each market's `values`, which have a row for each of its bars, in the joined rows."""
        return join_rows([values(market) for market in self.markets])

    def next_returns(self) -> NDArray[np.float32]:
        """As `Market.next_returns`."""
        return self.per_bar(Market.next_returns)

    def market_at(self, row: int) -> tuple[Market, int]:
        """The market that `row` belongs to, and its first row."""
        number = self.table["market"][row]
        return self.markets[number], self.offsets[number]


def join_rows(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Arrays with a row for each bar of a market, with zeros for the flat row between two."""
    flat_row = np.zeros_like(parts[0][:1])
    return np.concatenate([rows for part in parts for rows in (flat_row, part)][1:])
