"""Numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Decimal = Literal["point", "comma"]

SWAP_MARKS = str.maketrans(".,", ",.")
NUMBER = re.compile(
    r"^[-+]?(?:\d+|\d{1,3}(?:[.,\s']\d{3})+|\d\d?(?:,\d\d)+,\d{3})"
    r"(?:[.,]\d+)?(?:[eE][-+]?\d+|[KMB%])?$"
)
# These two take a decimal point; with the marks swapped they serve for the decimal comma.
# 1.234 alone proves nothing.
PROVES_POINT = re.compile(
    r"\.(?:\d\d?|\d{4,})(?!\d)|(?:^-?0|\d{4}|[,\s']\d{3})\.\d+(?![\d.,])|,\d{3},|\.\d+[eEKMB%]"
)
THOUSANDS_MARK = re.compile(
    r"[, '](?<=\d.)(?<!\n0.)(?<!\.\d.)(?<!\.\d\d.)(?<!\d{4}.)(?=\d{3}(?!\d))"
)
LAKHS = re.compile(r"(?<![\d.,])\d\d?(?:,\d\d){1,8},\d{3}(?![\d,])")  # 20,53,847
EMPTY = {"", "-", "--", "—", "n/a", "na", "#n/a", "null", "none", "<na>"}
REPLACEMENTS = {
    "−": "-",
    "$": "",
    "\n(": "\n-",
    ")\n": "\n",
    "K\n": "e3\n",
    "M\n": "e6\n",
    "B\n": "e9\n",
}


def decimal_mark(
    prices: Sequence[str], others: Sequence[str], semicolons: bool = False
) -> Decimal | None:
    """The decimal mark that price cells show, or else other cells. None if they cannot tell."""
    for cells in (prices, others):
        # Several cells vote, so that a single slip is reported as such.
        if votes := list(islice(filter(None, map(_proven_mark, cells)), 9)):
            return max(votes, key=votes.count)
    if not any("," in cell for cell in prices):
        return "point"
    # Every price is like 145,123. Semicolons go with the decimal comma, and a bare 2100 shows
    # that nothing is grouped.
    ungrouped = any(re.fullmatch(r"\d{4,7}", cell) for cell in others)
    return "comma" if semicolons and ungrouped else None


def _proven_mark(cell: str) -> Decimal | None:
    if ("." not in cell and "," not in cell) or not NUMBER.match(cell := cell.strip()):
        return None
    if PROVES_POINT.search(cell):
        return "point"
    return "comma" if PROVES_POINT.search(cell.translate(SWAP_MARKS)) else None


def common_digits(cells: Sequence[str], decimal: Decimal) -> int | None:
    """The decimals of nearly all of these numbers, trailing zeros included. None if they differ."""
    mark = "," if decimal == "comma" else "."
    written = (cell.strip() for cell in cells)
    counts = Counter(len(cell.partition(mark)[2]) for cell in written if cell[-1:].isdigit())
    if not counts or re.search(r"\d[eE]", " ".join(cells)):
        return None
    digits, count = counts.most_common(1)[0]
    return digits if count >= 0.95 * counts.total() else None


def to_numbers(cells: NDArray[Any], decimal: Decimal) -> NDArray[np.float64]:
    """Float64 values: NaN for an empty cell and infinity for an unreadable one."""
    if cells.dtype.kind in "fiu":
        return cells.astype(np.float64, copy=False)
    # One long string is rewritten many times faster than its cells one by one.
    text = "\n".join(["", *(cell.replace("\n", " ") for cell in map(str, cells.tolist())), ""])
    text = unicodedata.normalize("NFKC", text)
    if decimal == "comma":
        text = text.translate(SWAP_MARKS)
    if re.search(r",\d\d,", text):
        text = LAKHS.sub(lambda number: number[0].replace(",", ""), text)
    text = THOUSANDS_MARK.sub("", text)
    for written, meant in REPLACEMENTS.items():
        text = text.replace(written, meant)
    return np.fromiter(map(_to_number, text.split("\n")[1:-1]), np.float64, len(cells))


def write_number(value: float, decimal: Decimal | None) -> str:
    """A number of a workbook or of JSON as text that reads back the same among text cells."""
    text = repr(value).removesuffix(".0")
    if text[-4:-3] == "." and text[-3:].isdigit():
        text += "0"  # 1.234 could be a thousand
    return text.replace(".", ",") if decimal == "comma" else text


def _to_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan if cell.strip().lower() in EMPTY else np.inf
