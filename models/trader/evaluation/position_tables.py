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
    "side": TRADES.names["side"],
    "symbol": f"{TRADES.names['symbol']} {BARS.names['symbol']}",
    "close_time": "closetime closedate exittime exitdate",
    "high": BARS.names["high"],
}
SIGNS = (
    dict.fromkeys((*BUY, "b", "1", "+1", "1.0"), 1)
    | dict.fromkeys((*SELL, "s", "-1", "-1.0"), -1)
    | dict.fromkeys(("flat", "0", "0.0"), 0)
)


def read_positions(
    path: FilePath, date_order: DateOrder | None, decimal: Decimal | None
) -> pd.DataFrame:
    """A file's positions, with the columns that `as_series` must heed."""
    return read_columns(path, POSITION_COLUMNS, date_order=date_order, decimal=decimal, words=WORDS)


def as_series(positions: pd.Series | pd.DataFrame, symbol: str) -> pd.Series:
    """The signed positions in `symbol`, oldest first and checked."""
    if isinstance(positions, pd.DataFrame):
        positions = _signed(positions, symbol)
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
        _check_symbols(sorted(set(words["symbol"].str.strip()) - {""}), symbol)
    sizes = table[names[0]].astype(np.float64)
    if "side" not in words:
        return sizes
    signs = words["side"].str.strip().str.lower().map(SIGNS)
    if (sizes < 0).any() and signs.isna().all():
        return sizes  # they have their signs, and the column says something else
    is_held = sizes.fillna(0) != 0
    is_wrong = is_held & ~((signs == -1) | ((signs == 1) & (sizes > 0)))
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"the position at {table.index[row]} is {sizes.iloc[row]:g}, and its side "
            f"{words['side'].iloc[row][:20]!r}; write long or short, or delete that column and "
            "make short positions negative"
        )
    return sizes.where(signs != -1, -sizes.abs())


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
