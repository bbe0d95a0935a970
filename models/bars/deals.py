"""Pairs MetaTrader 5's deals, each an entry or an exit, into closed trades."""

import unicodedata
import warnings
from collections import defaultdict, deque
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from .columns import ENTRY, EXIT, REVERSAL
from .metadata import BarsWarning, counted
from .table import Mask, Table
from .times import DateOrder, parse_times

DIGITS = 8  # of a volume
MAX_CANDIDATES = 500  # open entries among which an exit's own is looked for


@dataclass
class Entry:
    row: int
    volume: float  # still open


def pair_deals(deals: Table, date_order: DateOrder | None) -> Table:
    """A row for each exit and entry that it closes. `side` must be 1 or -1 already.

    Exits of positions that were opened before the list begins are left out.
    """
    columns = deals.columns
    for name in ("volume", "price"):
        deals.require_numbers(name)
    deals.refuse(
        columns["volume"] <= 0, "volume {volume} is not above zero; correct or delete the row"
    )
    words = [cell.decode(errors="replace").lower() for cell in columns["entry"]]
    opens = np.isin(words, ENTRY + REVERSAL)
    closes = np.isin(words, EXIT + REVERSAL)
    deals.refuse(~opens & ~closes, "the direction is {entry}; write in or out, or delete the row")

    def refuse(faulty: Mask, cause: str) -> None:
        deals.refuse(faulty, f"the time {{time}} {cause}")

    times = parse_times(columns["time"], date_order, refuse)
    # Tickets rise, which orders the deals of one second. One that repeats is a copy.
    tickets = np.strings.zfill(columns["ticket"], 20)
    order = np.lexsort((tickets, times.instant))
    repeats = (tickets[order][1:] == tickets[order][:-1]) & (columns["ticket"][order][1:] != b"")
    repeats &= times.instant[order][1:] == times.instant[order][:-1]
    pairs = _pairs(deals, order[np.append(True, ~repeats)], opens, closes)
    if not pairs:
        raise ValueError("there are no closed trades; export the history of closed positions")

    entries, exits, volumes = (np.array(values) for values in zip(*pairs, strict=True))
    trades = {
        "open_time": times.wall[entries],
        "close_time": times.wall[exits],
        "side": columns["side"][entries],
        "volume": volumes,
        "open_price": columns["price"][entries],
        "close_price": columns["price"][exits],
        "symbol": columns["symbol"][exits],
    }
    if "profit" in columns:
        deals.take(~np.isnan(columns["profit"])).require_numbers("profit")
        # An exit of several entries has one profit, which they share by volume.
        trades["profit"] = columns["profit"][exits] * (volumes / np.bincount(exits, volumes)[exits])
    return replace(deals, columns=trades, rows=deals.rows[exits])


def _pairs(
    deals: Table, order: NDArray[np.intp], opens: Mask, closes: Mask
) -> list[tuple[int, int, float]]:
    """The entry's row, the exit's row and the volume of each trade."""
    columns = deals.columns
    prices = columns["price"].tolist()
    profits = columns.get("profit", np.full(len(prices), np.nan)).tolist()
    held: dict[tuple[str, int], deque[Entry]] = defaultdict(deque)
    # By symbol: the profit for a lot and a unit of price, as the last lone position showed it.
    worth: dict[str, float] = {}
    pairs = []
    unmatched = 0
    for row in order.tolist():
        symbol = _plain(columns["symbol"][row])
        side = int(columns["side"][row])
        volume = round(float(columns["volume"][row]), DIGITS)
        entries = held[symbol, -side]
        if closes[row] and len(entries) == 1:
            gain = side * (prices[entries[0].row] - prices[row]) * min(volume, entries[0].volume)
            if gain * profits[row] > 0:
                worth[symbol] = profits[row] / gain
        elif closes[row] and not opens[row]:
            gains = [side * (prices[entry.row] - prices[row]) for entry in _candidates(entries)]
            _own_entry_first(entries, gains, volume, profits[row], worth.get(symbol))
        while closes[row] and volume > 0 and entries:
            closed = min(volume, entries[0].volume)
            pairs.append((entries[0].row, row, closed))
            volume = round(volume - closed, DIGITS)
            entries[0].volume = round(entries[0].volume - closed, DIGITS)
            if not entries[0].volume:
                entries.popleft()
        if opens[row] and volume > 0:
            held[symbol, side].append(Entry(row, volume))
        elif volume > 0:
            unmatched += 1
    if unmatched:
        note = f"Left out {counted(unmatched, 'exit')} whose entry is not among the deals."
        warnings.warn(note, BarsWarning, stacklevel=4)
    return pairs


def _plain(symbol: bytes) -> str:
    return unicodedata.normalize("NFKC", symbol.decode(errors="replace")).casefold().strip(". ")


def _candidates(entries: deque[Entry]) -> list[Entry]:
    return list(islice(entries, MAX_CANDIDATES))


def _own_entry_first(
    entries: deque[Entry], gains: list[float], volume: float, profit: float, worth: float | None
) -> None:
    """A hedging account closes positions in any order, and the list does not say which.

    The exit's volume and profit do. Where they fit several entries or none, the oldest goes first.
    """

    def misfit(position: int) -> tuple[bool, bool]:
        gain = gains[position] * volume
        if worth is None:
            other_profit = bool(gain * profit < 0)
        else:
            # The account's currency may move against the quote's.
            other_profit = abs(gain * worth - profit) > 0.02 * abs(profit) + 0.01
        return other_profit, entries[position].volume != volume

    large_enough = [
        position for position, entry in enumerate(_candidates(entries)) if entry.volume >= volume
    ]
    if best := min(large_enough, key=misfit, default=0):
        entry = entries[best]
        del entries[best]
        entries.appendleft(entry)
