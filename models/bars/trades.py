"""Histories of closed trades, as MetaTrader, its signals service and trade journals export them."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import BUY, SELL, TRADES
from .deals import pair_deals
from .numbers import Decimal
from .schema import Columns
from .sources import FilePath, frame_table, match_frame, opened
from .statements import find_section
from .table import Mask, Table
from .times import DateOrder, parse_times

# MetaTrader's own codes, 0 for a buy and 1 for a sell, clash with 1 and -1, so a 0 is refused.
SIDES = dict.fromkeys((*BUY, "1"), 1) | dict.fromkeys((*SELL, "-1"), -1)
# Movements of money, and pending orders: one that was filled appears as a plain buy or sell.
NOT_A_TRADE = re.compile(
    r"balance|баланс|credit|deposit|withdraw|bonus|charge|commission|correction"
    r"|dividend|interest|tax|(buy|sell).?(limit|stop)"
)
NUMBERS = ("volume", "open_price", "close_price")
OPTIONAL_NUMBERS = ("stop_loss", "take_profit", "profit")


def read_trades(
    path: FilePath,
    *,
    date_order: DateOrder | None = None,
    decimal: Decimal | None = None,
    columns: Columns | None = None,
) -> pd.DataFrame:
    """Closed trades in order of opening, without deposits, pending orders and open positions.

    The columns are `open_time` and `close_time` (the file's wall clock), `side` (1 buys, -1
    sells), `volume`, `open_price` and `close_price`, plus `symbol`, `stop_loss`, `take_profit`
    (NaN where none was set) and `profit` where the file has them.

    Args:
        path: The history, as it was exported.
        date_order: As for `read_bars`.
        decimal: As for `read_bars`.
        columns: As for `read_bars`, with the names above.
    """
    schema = TRADES.with_columns(columns)
    with opened(path, schema, date_order, decimal, None if columns else find_section) as table:
        if isinstance(table, pd.DataFrame):
            table = frame_table(table, match_frame(table, schema), schema, decimal)
        table = _closed_trades(table)
        if "entry" in table.columns:
            table = pair_deals(table, date_order)
        _check_numbers(table)
        return _to_frame(table, date_order)


def _words(cells: NDArray[np.bytes_]) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct words of a column, and which of them each row has."""
    distinct, which = np.unique(cells, return_inverse=True)
    return [word.decode(errors="replace") for word in distinct.tolist()], which


def _closed_trades(table: Table) -> Table:
    """The rows that are closed trades, with `side` as a number."""
    columns = table.columns
    words, which = _words(columns["side"])
    columns["side"] = np.array([SIDES.get(word.lower(), 0) for word in words], np.int64)[which]
    skipped = np.array([bool(NOT_A_TRADE.match(word.lower())) for word in words], bool)[which]

    if "entry" in columns:
        # Only buys and sells have a price, whatever a broker calls its other deals.
        skipped |= (columns["side"] == 0) & ~(columns["price"] > 0)
    else:
        skipped |= _sums_and_open_positions(
            table, np.array([not word for word in words], bool)[which]
        )

    table.refuse(
        ~skipped & (columns["side"] == 0),
        "the side is {side}; write buy or sell, or delete the row",
    )
    if skipped.all():
        raise ValueError("there are no closed trades; export the history of closed positions")
    return table.take(~skipped)


def _sums_and_open_positions(table: Table, no_side: Mask) -> Mask:
    columns = table.columns
    unpriced = np.isnan(columns["open_price"]) & np.isnan(columns["close_price"])
    sums = unpriced & no_side
    if "symbol" in columns:
        # The signals service sums up old history in a "trade" of the symbol "profit".
        sums |= unpriced & (columns["symbol"] == b"profit")
    close_times = columns["close_time"]
    not_closed = close_times == b"" if close_times.dtype.kind == "S" else np.isnan(close_times)
    skipped: Mask = sums | (not_closed & np.isnan(columns["close_price"]) & (columns["side"] != 0))
    return skipped


def _check_numbers(table: Table) -> None:
    for name in NUMBERS:
        table.require_numbers(name)
    table.refuse(
        table.columns["volume"] <= 0, "volume {volume} is not above zero; correct or delete the row"
    )
    for name in OPTIONAL_NUMBERS:
        if name in table.columns:
            table.take(~np.isnan(table.columns[name])).require_numbers(name)


def _to_frame(table: Table, date_order: DateOrder | None) -> pd.DataFrame:
    columns = table.columns
    count = len(table.rows)

    def refuse(faulty: Mask, cause: str) -> None:
        table.refuse(faulty[:count], f"the open time {{open_time}} {cause}")
        table.refuse(faulty[count:], f"the close time {{close_time}} {cause}")

    # Read together, either column can show whether days or months come first.
    wall, instant, _ = parse_times(
        np.concatenate([columns["open_time"], columns["close_time"]]), date_order, refuse
    )
    table.refuse(
        instant[count:] < instant[:count],
        "the trade closes at {close_time}, before it opens at {open_time}; "
        "correct or delete the row",
    )
    trades = pd.DataFrame({"open_time": wall[:count], "close_time": wall[count:]})
    for name in ("side", *NUMBERS):
        trades[name] = columns[name]
    if "symbol" in columns:
        symbols, which = _words(columns["symbol"])
        trades["symbol"] = np.array(symbols, object)[which]
    for name in OPTIONAL_NUMBERS:
        if name == "profit" and name in columns:
            trades[name] = columns[name]
        elif name in columns:
            trades[name] = np.where(columns[name] == 0, np.nan, columns[name])

    # Robots do open equal trades within a second, so only a repeated ticket shows a copy.
    copies = np.zeros(count, bool)
    if "ticket" in columns:
        tickets = columns["ticket"]
        copies = trades.assign(ticket=_words(tickets)[1]).duplicated().to_numpy() & (tickets != b"")
    order = np.lexsort(
        (
            columns["open_price"],
            columns["volume"],
            columns["side"],
            instant[count:],
            instant[:count],
        )
    )
    return trades.iloc[order[~copies[order]]].reset_index(drop=True)
