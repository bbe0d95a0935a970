"""From rows as they were written to bars that a model or a simulator can be trusted with."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .dates import describe_time, wall_micros
from .lengths import bar_length, describe_length, last_stretch, micros_of
from .metadata import about_last_bar, counted, last_time, metadata, with_metadata, with_note
from .reader import as_bars
from .splits import adjust_for_splits


def usable_bars(data: pd.DataFrame | NDArray[Any], *, extra: bool = False) -> pd.DataFrame:
    """Bars of one length, from an open market, adjusted for splits.

    Each change raises a `BarsWarning` and is kept for `notes`. Bars that need none are returned as
    they are, and so are bars that were read with `adjust=False`.

    Args:
        data: Whatever `as_bars` takes. It is never changed.
        extra: Keep its other columns of numbers too. No split changes them.

    Raises:
        ValueError: A jump looks like a split, and neither the file nor `splits` explains it.
    """
    bars = as_bars(data, extra=extra)
    if not metadata(bars).get("adjust", True):
        return bars
    return adjust_for_splits(_without_filler(_of_one_length(bars)))


def _of_one_length(bars: pd.DataFrame) -> pd.DataFrame:
    index = pd.DatetimeIndex(bars.index)
    first, earlier_length = last_stretch(index)
    if not first:
        return bars
    length = micros_of(bar_length(index[first:]))
    return with_note(
        bars.iloc[first:],
        f"Only the {describe_length(length)} bars from {describe_time(wall_micros(index)[first])} "
        f"are used. Left out {counted(first, 'earlier bar')}, "
        f"where the bars are {describe_length(earlier_length)}.",
    )


def _without_filler(bars: pd.DataFrame) -> pd.DataFrame:
    """Some vendors fill a closed market's hours with the last price and no volume."""
    untraded = bars["volume"].to_numpy() == 0
    if untraded.all() or not untraded.any():
        return bars
    close = bars["close"].to_numpy()
    flat = bars["high"].to_numpy() == bars["low"].to_numpy()
    # A flat bar at a price of its own is real: old index data has closes alone.
    filler = untraded & flat & np.append(False, close[1:] == close[:-1])
    if not filler.any():
        return bars
    # The price may be put right once during the closure, in a bar that is no more real.
    run = np.cumsum(~untraded)
    filler |= untraded & (2 * np.bincount(run, filler) >= np.bincount(run, untraded))[run]
    kept = bars[~filler]
    if filler[-1] and about_last_bar(bars):
        kept = with_metadata(kept, last_time=last_time(kept))
    return with_note(
        kept,
        f"Left out {counted(int(filler.sum()), 'bar')} without volume, "
        "in which the market was closed or nothing was traded.",
    )
