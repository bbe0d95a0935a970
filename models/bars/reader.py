"""Bar files."""

from os import PathLike

import pandas as pd

from .frames import as_bars


def read_bars(path: str | PathLike[str], *, date_order: str | None = None, decimal: str | None = None) -> pd.DataFrame:
    """Bars, oldest first: a DatetimeIndex and float64 `open high low close volume`, plus `amount` and `spread`."""
    return as_bars(pd.read_csv(path))
