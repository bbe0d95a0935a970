"""Dates and times as vendors and spreadsheets write them.

Cells that differ only in their digits share a shape. A pattern finds the fields in one cell of
each shape, and NumPy then reads them from all such cells at once. That keeps each row's own UTC
offset, which `pandas.to_datetime` cannot.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .dates import DAY, SECOND
from .table import Mask, Table

DateOrder = Literal["dmy", "mdy"]
# Raises for the first faulty cell, if any, with the cause to follow its text.
Refuse = Callable[[Mask, str], None]
Fields = dict[str, NDArray[np.int32]]

MONTHS = b"jan feb mar apr may jun jul aug sep oct nov dec".split()
UNREADABLE = "is not a date or time; write it like 2024-01-31 13:00, or delete the row"

DATES = [
    rb"(?P<year>\d{4})[-./](?P<month>\d\d?)[-./](?P<day>\d\d?)",
    rb"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
    rb"(?P<first>\d\d?)(?P<mark>[-./])(?P<second_field>\d\d?)[-./](?P<year>\d{4}|\d\d)(?!\d)",
    rb"(?P<day>\d\d?)[- ](?P<name>[a-z]{3})[a-z]*[-, ]+(?P<year>\d{4}|\d\d)(?!\d)",
    rb"(?P<name>[a-z]{3})[a-z]*\.? (?P<day>\d\d?),? (?P<year>\d{4})",
]
CLOCK = (
    rb"(?:(?:[T_,]|\s)*(?P<hour>\d\d?)"
    rb"(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?)?"
    rb"(?:(?:\s|-)?(?P<half>[AP]M))?"
    rb"\s?(?P<zone>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?)?"
)
SPACE = rb"(?: |\xc2\xa0|\xe2\x80\xaf)"  # spreadsheets also write no-break spaces
PATTERNS = [date + CLOCK.replace(rb"\s", SPACE) for date in DATES]
ROUNDED = re.compile(rb"\d([.,]\d{1,5})?e\+?\d+", re.IGNORECASE)  # 1.70407E+12
NUMERIC_FIELDS = ("year", "month", "day", "first", "second_field", "hour", "minute", "second")


class Times(NamedTuple):
    wall: NDArray[np.datetime64]  # what the clock showed
    instant: NDArray[np.datetime64]  # the same in UTC where an offset is given, for ordering
    source: Literal["clock", "offset", "epoch"] = "clock"


def pop_times(table: Table, date_order: DateOrder | None) -> Times:
    """Take the table's date and time columns out, and read them."""
    if not len(table.rows):
        raise ValueError("there are no bars")
    names = [name for name in ("date", "time") if name in table.columns]
    cells = [table.columns.pop(name) for name in names]

    def refuse(faulty: Mask, cause: str) -> None:
        table.refuse(faulty, f"the time {' '.join(f'{{{name}}}' for name in names)} {cause}")

    return parse_times(
        _join_date_and_clock(*cells) if len(cells) == 2 else cells[0], date_order, refuse
    )


def parse_times(cells: NDArray[Any], date_order: DateOrder | None, refuse: Refuse) -> Times:
    """Times from bytes, numbers or datetime64."""
    if cells.dtype.kind == "M":
        refuse(np.isnat(cells), "is missing")
        return Times(cells, cells)
    if cells.dtype.kind == "S":
        refuse(cells == b"", "is missing; fill it in or delete the row")
        if not re.fullmatch(rb"-?\d+([.,]\d+)?(e\+?\d+)?", cells[0], re.IGNORECASE):
            return _from_text(cells, date_order, refuse)
        # 050124 is no day number.
        refuse(np.strings.startswith(cells, b"0") & (cells != b"0"), UNREADABLE)
        if all(ROUNDED.fullmatch(cell) for cell in cells[:100]):
            refuse(
                cells == cells[0],
                "was rounded to six digits, as spreadsheets do; use the original file",
            )
        cells = _as_floats(cells, refuse)
    return _from_numbers(cells.astype(np.float64, copy=False), refuse)


def _join_date_and_clock(dates: NDArray[Any], clocks: NDArray[Any]) -> NDArray[Any]:
    """One column of times from a date and a time column. Either may in fact hold the whole time."""
    dates = dates.astype("M8[D]").astype("S10") if dates.dtype.kind == "M" else dates
    if clocks.dtype.kind == "f" and (clocks % 1 == 0).all():
        clocks = clocks.astype(np.int64)
    first_date = dates[:1].astype("S")[0]
    first_clock = clocks[:1].astype("S")[0]
    if not re.fullmatch(rb"\d\d?:\d\d.*|\d{0,6}", first_clock):
        return dates if b":" in first_date else clocks
    dates = dates.astype("S", copy=False)
    clocks = clocks.astype("S", copy=False)
    if first_clock.isdigit():  # spreadsheets drop the leading zeros of 093000 and 0930
        clocks = np.strings.zfill(clocks, 6 if np.strings.str_len(clocks).max() > 4 else 4)
    if (clocks == b"").all():
        return dates
    clocks = np.where(clocks == b"", b"?", clocks)  # a lost clock time must not pass for midnight
    return np.strings.add(np.strings.add(dates, b" "), clocks)


def _as_floats(cells: NDArray[np.bytes_], refuse: Refuse) -> NDArray[np.float64]:
    cells = np.strings.replace(cells, b",", b".") if b"," in cells.tobytes() else cells
    try:
        return cells.astype(np.float64)
    except ValueError:
        refuse(
            ~np.strings.isdigit(np.strings.replace(np.strings.lstrip(cells, b"-"), b".", b"", 1)),
            UNREADABLE,
        )
        raise


def _from_numbers(values: NDArray[np.float64], refuse: Refuse) -> Times:
    """Dates such as 20240131, a spreadsheet's day numbers, or epochs from s to ns."""
    refuse(~np.isfinite(values), "is missing")
    typical = float(np.median(np.abs(values)))
    if _are_compact_dates(values, typical):
        return _from_text(values.astype(np.int64).astype("S14"), None, refuse)
    if typical < 1e8:
        # 1927 to 2119. Anything else counts rows.
        refuse((values < 10_000) | (values > 80_000), UNREADABLE)
        micros = np.rint((values - 25_569) * 86_400) * SECOND
    else:
        unit = next(scale for scale in (1e6, 1e3, 1, 1e-3) if typical * scale < 2e16 or scale < 1)
        micros = values * unit
        if unit in (1e3, 1):
            # Binance went from milliseconds to microseconds in 2025, and users join its files.
            micros = np.where((values > 1e12) & (values < 1e13), values * 1e3, micros)
            micros = np.where(values > 1e15, values, micros)
        refuse(np.abs(micros) > 9e15, UNREADABLE)
        years = 1970 + micros / (365.25 * DAY)
        if years.max() > 2000 and not ((years >= 1976) & (years <= 2000)).any():
            # Lost digits land in the early 1970s.
            refuse(
                years < 1976,
                "has fewer digits than the other rows' times; correct or delete the row",
            )
    times = np.rint(micros).astype(np.int64).view("M8[us]")
    return Times(times, times, "clock" if typical < 1e8 else "epoch")


def _are_compact_dates(values: NDArray[np.float64], typical: float) -> bool:
    if any(1800e4 * scale <= typical < 2200e4 * scale for scale in (1, 1e4, 1e6)):
        return True
    if not 1900e6 <= typical < 2200e6:
        return False
    # 2024013113 is also an epoch in seconds, but a column of those does not keep to valid months,
    # days and hours.
    month = values // 1e4 % 100
    day = values // 100 % 100
    hour = values % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (hour < 24)).all())


def _from_text(cells: NDArray[np.bytes_], date_order: DateOrder | None, refuse: Refuse) -> Times:
    fields = _read_fields(np.ascontiguousarray(cells), refuse)
    if "short_year" in fields:
        century = np.where(fields["year"] < 69, 2000, 1900).astype(np.int32)
        fields["year"] += fields["short_year"] * century
    if "first" in fields:
        _place_day_and_month(fields, date_order, refuse)
    year, month, day = fields["year"], fields["month"], fields["day"]
    refuse(
        (year < 1700) | (year > 2250) | (month < 1) | (month > 12) | (day < 1),
        "is not a valid date",
    )
    month_starts = np.arange("1700-01", "2251-02", dtype="M8[M]").astype("M8[D]").view(np.int64)
    months = (year - 1700) * 12 + month - 1
    days = month_starts[months] + (day - 1)
    refuse(days >= month_starts[months + 1], "is not a valid date")

    seconds = fields["hour"] * 3600 + fields["minute"] * 60 + fields["second"]
    refuse(
        (seconds > 86_400) | (fields["minute"] > 59) | (fields["second"] > 59),
        "is not a valid time of day",
    )
    wall = ((days * 86_400 + seconds) * SECOND + fields.get("micros", 0)).view("M8[us]")
    if "zoned" not in fields:
        return Times(wall, wall)
    refuse(fields["zoned"] == 0, "has no UTC offset, unlike other rows; give all rows one, or none")
    return Times(wall, wall - fields["offset"].astype("m8[m]"), "offset")


def _read_fields(cells: NDArray[np.bytes_], refuse: Refuse) -> Fields:
    """Each field of every cell, 0 where a cell lacks it. A field that no cell has is left out."""
    characters = cells.view(np.uint8).reshape(len(cells), -1)
    shapes = np.frombuffer(
        cells.tobytes().translate(bytes.maketrans(b"123456789", b"0" * 9)), cells.dtype
    )
    fields: Fields = defaultdict(lambda: np.zeros(len(cells), np.int32))
    unread = np.arange(len(cells))
    while len(unread):
        alike = shapes == shapes[0]
        found = next(
            filter(None, (re.fullmatch(pattern, cells[unread[0]], re.I) for pattern in PATTERNS)),
            None,
        )
        if found is None:
            refuse(np.arange(len(cells)) == unread[0], UNREADABLE)
        else:
            rows = slice(None) if len(unread) == len(cells) and alike.all() else unread[alike]
            for name, values in _fields_of_shape(found, characters[rows]).items():
                fields[name][rows] = values
        unread = unread[~alike]
        shapes = shapes[~alike]
    return fields


def _fields_of_shape(found: re.Match[bytes], characters: NDArray[np.uint8]) -> dict[str, Any]:
    text = {name: value.lower() for name, value in found.groupdict().items() if value}

    def number(name: str) -> Any:
        value: Any = 0
        for position in range(*found.span(name)):
            value = value * 10 + characters[:, position].astype(np.int32) - ord("0")
        return value

    fields = {name: number(name) for name in NUMERIC_FIELDS if name in text}
    if "name" in text:
        fields["month"] = MONTHS.index(text["name"]) + 1 if text["name"] in MONTHS else 0
    if len(text["year"]) == 2:
        fields["short_year"] = 1
    if text.get("mark") == b".":
        fields["dotted"] = 1
    if "fraction" in text:
        fields["micros"] = number("fraction") * 10 ** (6 - len(text["fraction"]))
    if "half" in text:
        fields["hour"] = fields["hour"] % 12 + (12 if text["half"] == b"pm" else 0)
    if "zone" in text or "sign" in text:
        fields["zoned"] = 1
        sign = -1 if text.get("sign") == b"-" else 1
        fields["offset"] = sign * (number("zone_hour") * 60 + number("zone_minute"))
    return fields


def _place_day_and_month(fields: Fields, date_order: DateOrder | None, refuse: Refuse) -> None:
    """Fill in the day and month of dates such as 01/02/2024."""
    first, second, year = fields["first"], fields["second_field"], fields["year"]
    undecided = (first > 0) | (second > 0)
    if "short_year" in fields and date_order is None:
        changes = [np.count_nonzero(np.diff(field)) for field in (first, second, year)]
        if changes[2] > max(changes[:2]):
            refuse(undecided, "may have its year first; write years with four digits")
    date_order = date_order or _evident_order(
        first[undecided], second[undecided], year[undecided], "dotted" in fields
    )
    if date_order is None:
        refuse(
            first != second,
            "may have the day or the month first; pass --date-order dmy or --date-order mdy",
        )
    day, month = (first, second) if date_order == "dmy" else (second, first)
    refuse(
        month > 12,
        f"is not a valid date in the order {date_order}; correct it, or set --date-order",
    )
    fields["day"] += day
    fields["month"] += month


def _evident_order(
    first: NDArray[np.int32], second: NDArray[np.int32], year: NDArray[np.int32], dotted: bool
) -> DateOrder | None:
    day_first = np.count_nonzero(first > 12)
    month_first = np.count_nonzero(second > 12)
    if day_first or month_first:
        return "dmy" if day_first >= month_first else "mdy"

    def is_monthly(day: NDArray[np.int32], month: NDArray[np.int32]) -> bool:
        """Whether the dates are the firsts of more than twelve months in a row."""
        return len(day) > 12 and bool(
            (day == 1).all() and (np.abs(np.diff(year * 12 + month)) == 1).all()
        )

    if is_monthly(second, first):
        return "mdy"
    # No country writes the month first between dots.
    return "dmy" if dotted or is_monthly(first, second) else None
