"""Refuses features that know the future.

Taking later bars away exposes a function that reads them, from its argument or from a frame that it
captured. It cannot expose values that were shifted beforehand, or that come from a file. Those give
themselves away by an empty end, or by foretelling the prices better than any market does.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...bars import bar_length
from ...bars.columns import COLUMNS
from ..market.pauses import wall_clock
from ..settings import Settings
from .captured import with_changed_tables
from .features import Features
from .inputs import TRUST, all_features

Floats = NDArray[np.float64]

MAX_CORRELATION = 0.6  # for anything: knowing the next bar's direction gives 0.8
MAX_OUTSIDE_CORRELATION = 0.15  # for data from outside the prices
CHECKED_BARS = 20_000
MAX_LEAD = 256  # bars
OWN_LAGS = 32  # what this many earlier moves foretell of a move is no surprise
MIN_SEASON_BARS = 8  # and so is the mean move at a time of the day or week that has so many


def check_no_look_ahead(
    bars: pd.DataFrame, settings: Settings, own: Features | None, related: list[str]
) -> None:
    """Refuse `own` features, and extra columns, that look ahead in `bars`.

    Args:
        bars: With their extra columns and the closes of the related series.
        settings: With `trust_inputs`, only the function's argument is checked.
        own: The user's features, if any.
        related: The names of the related series.
    """
    if own:
        _check_without_later_rows(own, bars, settings.trust_inputs)
    if (own or settings.extra_columns) and not settings.trust_inputs:
        _check_foresight(all_features(settings, own, []), bars, related)


def _table(features: Features, bars: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(features(bars.copy())).astype(np.float64).rename(columns=str)


def _check_without_later_rows(features: Features, bars: pd.DataFrame, trusted: bool) -> None:
    table = _table(features, bars)

    def check_captured(rows: pd.DataFrame, change: Callable[[Any], Any], when: str) -> None:
        if trusted or (other := with_changed_tables(features, change)) is features:
            return
        try:
            name = _changed(_table(other, rows), table)
            cause = name and f"feature {name!r} looks ahead: it changes"
        except (LookupError, ValueError):
            cause = "the features look ahead: they fail"
        if cause:
            raise ValueError(
                f"{cause} {when}. Give other series with --with, or related= in Python; "
                f"if all was known in advance, {TRUST}"
            )

    for count in (len(bars) // 2, len(bars) * 3 // 4, len(bars) - 1):
        earlier = bars.iloc[:count]
        if name := _changed(_table(features, earlier), table):
            raise ValueError(
                f"feature {name!r} looks ahead: it changes when later bars are removed"
            )
        when = "when later rows are removed from data that the function captured"
        check_captured(earlier, partial(_until, earlier), when)
    when = "with a captured column that ends in empty rows, as one that was shifted back does"
    check_captured(bars, _without_shifted_columns, when)


def _changed(earlier: pd.DataFrame, table: pd.DataFrame) -> str:
    """The name of a feature whose `earlier` rows are not those of `table`, or nothing."""
    deviations = np.nan_to_num(table.where(np.isfinite(table)).std().to_numpy())
    same = np.isclose(
        earlier, table.iloc[: len(earlier)], rtol=1e-6, atol=1e-9 * deviations, equal_nan=True
    ).all(axis=0)
    return "" if same.all() else table.columns[int(same.argmin())] or "without a name"


def _until(bars: pd.DataFrame, table: Any) -> Any:
    """A captured frame or series without the rows that came after `bars`."""
    frame = pd.DataFrame(table)
    columns: list[Any] = [frame.index, *(column for _, column in frame.items())]
    times = next((pd.DatetimeIndex(each) for each in columns if each.dtype.kind == "M"), None)
    if times is None:
        return table
    last = bars.index[-1]
    if times.tz is None or last.tz is None:
        times = times.tz_localize(None)
        last = last.tz_localize(None)
    is_bars = "close" in (str(name).lower() for name in frame.columns)
    if is_bars and len(times) > 1 and times.is_monotonic_increasing and times.is_unique:
        last += bar_length(bars.index) - bar_length(times)  # a bar is known at its end
    return table[~(times > last)] if (times > last).any() else table


def _without_shifted_columns(table: Any) -> Any:
    """With zeros in each column that is whole but for an empty end, as `shift(-1)` leaves it."""
    if isinstance(table, pd.Series):
        return table * 0 if _has_empty_end(table) else table
    shifted = [at for at in range(table.shape[1]) if _has_empty_end(table.iloc[:, at])]
    if shifted:
        table = table.copy()
        table.iloc[:, shifted] *= 0
    return table


def _has_empty_end(column: pd.Series) -> bool:
    filled = np.flatnonzero(column.notna())
    is_whole = len(filled) > MAX_LEAD and filled[-1] - filled[0] + 1 == len(filled)
    return bool(column.dtype.kind == "f" and is_whole and 1 < len(column) - filled[-1] <= MAX_LEAD)


def _check_foresight(features: Features, bars: pd.DataFrame, related: list[str]) -> None:
    """Refuse a feature that foretells the bars' moves too well.

    What is made of the bars alone may find a planted pattern, so the strict limit applies with the
    prices reversed in time. Whatever still foretells the true ones has them from elsewhere.
    Real news acts on the next bar first. So even a weak fit is refused if it is clearly closer
    with a later bar, as that of another market's prices on a clock that is behind.
    """
    rows = slice(-min(len(bars) - OWN_LAGS - 1, CHECKED_BARS), None)
    if len(bars) < 4 * OWN_LAGS:
        return
    surprises = _surprises(bars)[rows]
    closes = bars["close"].to_numpy()
    prices = [name for name in (*COLUMNS, *related) if name in bars]
    backwards = bars.assign(**{name: bars[name].bfill().to_numpy()[::-1] for name in prices})
    noise = 6 / math.sqrt(len(surprises))
    for given, limit in ((bars, MAX_CORRELATION), (backwards, MAX_OUTSIDE_CORRELATION)):
        for name, column in _table(features, given).items():
            # A later price shows as its change, or as its distance from the close.
            forms = (column, column.diff(), column.diff().diff(), column - closes)
            by_lead = np.array([_by_lead(form.iloc[rows], surprises) for form in forms])
            is_refused = by_lead > max(limit, noise)
            if given is backwards:
                is_refused |= by_lead > by_lead[:, :1] + noise
            if is_refused.any():
                found = (by_lead * is_refused).max(axis=0)
                lead = int(found.argmax()) + 1
                raise ValueError(
                    f"feature {name!r} looks ahead: it has a rank correlation of "
                    f"{found.max():.2f} with the move {lead} bar{'s' * (lead > 1)} later, which "
                    "no market allows. Give each row only what was known at that bar's close; "
                    f"if the pattern was planted, {TRUST}"
                )


def _surprises(bars: pd.DataFrame) -> Floats:
    """The rank of each move after the first few, less what its time and earlier moves foretell."""
    moves = bars["close"].iloc[-CHECKED_BARS - OWN_LAGS - 1 :].diff().iloc[1:].rank()
    times = wall_clock(bars)[-len(moves) :]
    moves -= moves.groupby(times.hour.to_numpy()).transform("mean")
    minute = (60 * times.hour + times.minute).to_numpy()
    for season in (minute, 7 * minute + times.day_of_week.to_numpy()):
        alike = moves.groupby(season)
        moves -= alike.transform("mean") * (alike.transform("size") >= MIN_SEASON_BARS)
    windows = sliding_window_view(moves.to_numpy(), OWN_LAGS + 1)
    weights = np.linalg.lstsq(windows[:, :-1], windows[:, -1])[0]
    return _standardised(windows[:, -1] - windows[:, :-1] @ weights)


def _by_lead(values: pd.Series, surprises: Floats) -> Floats:
    """The size of the rank correlation of `values` with the `surprises` 1 to MAX_LEAD later."""
    ranks = values.rank()
    centred = _standardised((ranks - ranks.mean()).fillna(0).to_numpy())
    later = np.pad(surprises[1:], (0, MAX_LEAD))
    return np.abs(np.correlate(later, centred, "valid")) / len(surprises)


def _standardised(values: NDArray[Any]) -> Floats:
    return np.asarray(values / (values.std() or 1))
