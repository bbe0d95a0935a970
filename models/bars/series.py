"""Other numbers by time, such as positions, read with the same care as bars."""

from collections.abc import Sequence

import pandas as pd

from .columns import BARS
from .numbers import Decimal
from .ordering import in_order
from .schema import Schema
from .sources import FilePath, frame_table, match_frame, opened
from .times import DateOrder, pop_times


def read_columns(
    path: FilePath,
    names: Sequence[str],
    *,
    date_order: DateOrder | None = None,
    decimal: Decimal | None = None,
) -> pd.DataFrame:
    """Those of the named columns that a file has, as float64, by its wall clock and oldest first.

    Args:
        path: A file of any kind that `read_bars` takes, with a header.
        names: The columns to look for, of which the file must have one. No cell may be empty.
        date_order: As for `read_bars`.
        decimal: As for `read_bars`.
    """
    schema = Schema(
        names={name: BARS.names[name] for name in BARS.times} | {name: name for name in names},
        required=(),
        prices=tuple(names),
        times=BARS.times,
    )
    with opened(path, schema, date_order, decimal) as table:
        if isinstance(table, pd.DataFrame):
            frame = (
                table.rename_axis("time").reset_index() if table.index.dtype.kind == "M" else table
            )
            found = match_frame(frame, schema)
            if not found.keys() & set(BARS.times):
                raise ValueError("there is no column for the time; add or rename it")
            table = frame_table(frame, found, schema, decimal)
        times = pop_times(table, date_order)
        for name in table.columns:
            table.require_numbers(name)
        return in_order(table, times, names, noun="row")
