"""Other numbers by time, such as positions, read with the same care as bars."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .columns import BARS
from .metadata import counted, last_time, with_metadata, with_note
from .numbers import Decimal
from .ordering import in_order
from .reader import stated_timezone
from .schema import Schema
from .sources import FilePath, frame_table, match_frame, opened
from .times import DateOrder, pop_times


def read_columns(
    path: FilePath,
    names: Sequence[str],
    *,
    date_order: DateOrder | None = None,
    decimal: Decimal | None = None,
    words: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Those of the named columns that a file has, as float64, by its wall clock and oldest first.

    Args:
        path: A file of any kind that `read_bars` takes, with a header.
        names: The columns to look for, of which the file must have one. Rows before the first
            number are left out, and no later cell may be empty.
        date_order: As for `read_bars`.
        decimal: As for `read_bars`.
        words: Columns to keep as text if the file has them, each with the titles that it may
            have, as `{"side": "side direction"}`.
    """
    words = words or {}
    schema = Schema(
        names={name: BARS.names[name] for name in BARS.times}
        | {name: name for name in names}
        | dict(words),
        required=(),
        prices=tuple(names),
        times=BARS.times,
        words=tuple(words),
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
        values = [table.columns[name] for name in names if name in table.columns]
        warm_up = int(np.isnan(values).all(axis=0).argmin())
        table = table.take(np.arange(warm_up, len(table.rows)))
        times = pop_times(table, date_order)
        texts = {}
        for name in table.columns:
            if name in words:  # numbered while the rows are put in order
                texts[name], table.columns[name] = np.unique(
                    table.columns[name], return_inverse=True
                )
            else:
                table.require_numbers(name)
        rows = in_order(table, times, [*names, *words], noun="row")
        for name, distinct in texts.items():
            rows[name] = np.strings.decode(distinct, errors="replace")[rows[name].to_numpy(int)]
        if warm_up:
            rows = with_note(rows, f"Left out {counted(warm_up, 'row')} before the first number.")
        if timezone := stated_timezone(table, times):
            return with_metadata(rows, last_time=last_time(rows), timezone=timezone)
        return rows
