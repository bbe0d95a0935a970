"""Columns on their way to a checked result, with the means to say where a fault is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Table:
    # Numbers are float64: NaN where a cell is empty, infinite where it is unreadable. Words and
    # times are UTF-8 bytes, except that a DataFrame's times may be numbers or datetime64 already.
    columns: dict[str, NDArray[Any]]
    # Each row's position in the source.
    rows: NDArray[np.intp]
    # From such a position to its name, as "line 7", and its cells as written. Only errors call
    # this, so it may be slow.
    look_up: Callable[[int], tuple[str, Mapping[str, str]]]
    # What the source calls the columns, if it has a header.
    titles: Mapping[str, str] = field(default_factory=dict)
    digits: int | None = None  # the decimals with which a text writes its prices, if they agree

    def take(self, selection: Mask | NDArray[np.intp]) -> "Table":
        columns = {name: values[selection] for name, values in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[selection])

    def place(self, row: int) -> str:
        return self.look_up(int(self.rows[row]))[0]

    def refuse(self, faulty: Mask, cause: str) -> None:
        """Raise for the first faulty row, if any. `cause` may quote its cells, as `{high}`."""
        if faulty.any():
            place, cells = self.look_up(int(self.rows[faulty.argmax()]))
            quoted = {name: repr(cell.strip()[:50]) for name, cell in cells.items()}
            raise ValueError(f"{place}: {cause.format_map(quoted)}")

    def require_numbers(self, name: str) -> None:
        values = self.columns[name]
        if not np.isfinite(values).all():
            self.refuse(
                np.isinf(values),
                f"{name} is {{{name}}}, not a finite number; correct or delete the row",
            )
            self.refuse(
                np.isnan(values), f"{name} is missing (empty or NaN); fill it in or delete the row"
            )
