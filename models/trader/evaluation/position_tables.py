"""A user's own positions, from a file or a frame, as one signed series."""

import numpy as np
import pandas as pd

from ...bars import read_columns
from ...bars.columns import BARS, BUY, SELL, TRADES
from ...bars.numbers import Decimal
from ...bars.schema import Schema
from ...bars.sources import FilePath
from ...bars.times import DateOrder
from ..market.symbols import is_other_symbol

POSITION_COLUMNS = ("lots", "position")
# Columns that change what a row means, with the titles that they go by.
WORDS = {
    "side": " ".join(title for title in TRADES.names["side"].split() if title != "action"),
    "action": "action",
    "symbol": f"{TRADES.names['symbol']} {BARS.names['symbol']}",
    "close_time": "closetime closedate exittime exitdate",
    "high": BARS.names["high"],
}
SIGNS = (
    dict.fromkeys((*BUY, "b", "1", "+1", "1.0"), 1)
    | dict.fromkeys((*SELL, "s", "-1", "-1.0"), -1)
    | dict.fromkeys(("flat", "0", "0.0"), 0)
)
NEITHER = ("hold", "keep", "market", "limit")


def read_positions(
    path: FilePath, date_order: DateOrder | None, decimal: Decimal | None
) -> pd.DataFrame:
    """A file's positions, with the columns that `as_series` must heed."""
    return read_columns(path, POSITION_COLUMNS, date_order=date_order, decimal=decimal, words=WORDS)


def as_series(positions: pd.Series | pd.DataFrame, symbol: str) -> pd.Series:
    """The signed positions in `symbol`, oldest first and checked."""
    if isinstance(positions, pd.DataFrame):
        positions = _signed(positions.sort_index(), symbol)
    if not (isinstance(positions, pd.Series) and isinstance(positions.index, pd.DatetimeIndex)):
        raise ValueError("the positions must be a series that is indexed by the bars' times")
    if positions.index.has_duplicates or positions.index.hasnans:
        raise ValueError("a time of the positions is repeated or missing; give one row for each")
    series = positions.astype(np.float64).sort_index()
    series = series[series.notna().cummax()]
    if series.empty:
        raise ValueError("there are no positions")
    if not (is_finite := np.isfinite(series.to_numpy())).all():
        time = series.index[int(is_finite.argmin())]
        raise ValueError(f"the position at {time} is not a number")
    if series.name != "lots" and (largest := series.abs().max()) > 1:
        raise ValueError(
            f"a position is a share of a full one, from -1 to 1, not {largest:g}; "
            "if these are lots, name the column lots"
        )
    return series


def _signed(table: pd.DataFrame, symbol: str) -> pd.Series:
    found = Schema(WORDS, required=(), prices=(), times=()).match(table.columns.tolist())
    words = {name: table.iloc[:, at].fillna("").astype(str) for name, at in found.items()}
    if "close_time" in words and "high" not in words:  # bars may have a close time too
        raise ValueError(
            "this is a list of trades, with the times of their fills; give a row for each change "
            "of position instead, closes included, at the time of the bar that decided it"
        )
    names = [name for name in POSITION_COLUMNS if name in table]
    if len(names) != 1:
        raise ValueError("the positions need one column, named either lots or position")
    if "symbol" in words:
        _check_symbols(sorted(set(words["symbol"].str.strip().str.upper()) - {""}), symbol)
    sizes = table[names[0]].astype(np.float64)
    title = next((name for name in ("side", "action") if name in words), None)
    return _with_sides(sizes, words[title].rename(title)) if title else sizes


def _with_sides(sizes: pd.Series, sides: pd.Series) -> pd.Series:
    """Long and short speak of the position. Buy and sell may speak of the order that led to it."""
    words = sides.str.strip().str.lower()
    signs = words.map(SIGNS)
    is_held = sizes.fillna(0) != 0
    is_signed = (sizes < 0).any()
    is_short = is_held & (signs == -1)
    if is_signed:
        is_order = ~words.isin(("long", "short")) & (signs == np.sign(sizes.diff()))
        is_wrong = is_held & signs.notna() & (signs != np.sign(sizes)) & ~is_order
    else:
        is_plain = words.isin(NEITHER) & (not is_short.any())
        is_wrong = is_held & ~(is_short | (signs == 1) | is_plain)
        may_be_orders = sides.name == "action" and not words.eq("short").any()
        if may_be_orders and (sizes.diff()[is_short] < 0).all():
            is_wrong |= is_short  # each may be a long position that was cut
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"the position at {sizes.index[row]} is {sizes.iloc[row]:g}, and its side "
            f"{sides.iloc[row][:20]!r}; write long or short, or delete that column and "
            "make short positions negative"
        )
    return sizes if is_signed else sizes.where(~is_short, -sizes)


def _check_symbols(named: list[str], symbol: str) -> None:
    if len(named) > 1:
        raise ValueError(
            f"the positions are in several symbols, such as {named[0]} and {named[1]}; "
            "keep the rows of one"
        )
    if named and is_other_symbol(named[0], symbol):
        raise ValueError(
            f"the positions are in {named[0]}, and the bars are of {symbol}; give that symbol's "
            "bars, or --symbol if their file is named otherwise"
        )
