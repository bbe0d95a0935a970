"""The values that bars may have."""

import numpy as np

from .columns import COLUMNS
from .table import Table


def check_values(table: Table) -> None:
    columns = table.columns
    if (symbols := columns.pop("symbol", None)) is not None and (named := symbols != b"").any():
        first = symbols[named.argmax()]
        others = named & (symbols != first)
        others[others] = np.strings.upper(symbols[others]) != first.upper()
        table.refuse(
            others, "the symbol changes to {symbol}; keep one instrument, or delete that column"
        )
    for name in COLUMNS[4:]:
        if name in columns and np.isnan(columns[name]).all():
            del columns[name]
    columns.setdefault("volume", np.zeros(len(table.rows)))
    for name in columns:
        table.require_numbers(name)
    table.refuse(
        columns["high"] < columns["low"],
        "high {high} is under low {low}; correct or delete the row",
    )
    table.refuse(columns["volume"] < 0, "volume {volume} is negative; correct or delete the row")


def check_file_values(table: Table) -> None:
    """A file is allowed its vendor's blanks, and is also checked for signs of a misread."""
    for name in COLUMNS[4:]:  # blank where nothing was traded or recorded
        if name not in table.columns:
            continue
        blank = np.isnan(table.columns[name])
        if blank.any() and not blank.all():
            table.columns[name] = np.where(blank, 0, table.columns[name])
    check_values(table)
    _check_ranges(table)
    high = table.columns["high"]
    low = table.columns["low"]
    zeros = (high == 0) & (low == 0)  # how some vendors write a day without trading
    if zeros.any() and not zeros.all() and low[~zeros].min() > 0:
        table.refuse(
            zeros, "the prices are 0, and all others are above it; fill them in or delete the row"
        )


def _check_ranges(table: Table) -> None:
    """Settlements and rounding put a few opens and closes outside their bar. More is a misread."""
    high = table.columns["high"]
    low = table.columns["low"]
    for name in ("open", "close"):
        excess = np.maximum(table.columns[name] - high, low - table.columns[name])
        if (outside := excess > 0).any():
            cause = f"{name} {{{name}}} lies outside low {{low}} to high {{high}}"
            if outside.sum() > max(2, len(high) // 2):
                table.refuse(
                    outside,
                    f"{cause}, as in most rows; check the names and the order of the columns",
                )
            # In a bar of one trade, a thin share's open and close may be quotes.
            allowed = np.where(high == low, 0.5, 0.1) * np.maximum(np.abs(high), np.abs(low))
            table.refuse(excess > allowed, f"{cause}; correct or delete the row")
    volume = table.columns["volume"]
    priced = (low <= volume) & (volume <= high) & (volume > 0)
    if not table.titles and len(volume) >= 20 and priced.all() and np.ptp(volume):
        table.refuse(priced, "volume {volume} is a price, as in all rows; pass --columns")
