"""Refuses features that know the future.

Taking later bars away exposes a function that reads them, from its argument or from a frame that it
captured. It cannot expose values that were shifted beforehand, or that come from a file. Those give
themselves away by foretelling the prices better than any market does.
"""

import copy
import functools
import math
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...bars import bar_length
from ...bars.columns import COLUMNS
from ...bars.related import MAX_LEAD_CORRELATION
from ..market.pauses import wall_clock
from ..settings import Settings
from .features import Features
from .inputs import TRUST, all_features

Floats = NDArray[np.float64]

MAX_CORRELATION = 0.6  # for anything: knowing the next bar's direction gives 0.8
CHECKED_BARS = 20_000
MAX_LEAD = 256  # bars
OWN_LAGS = 32  # what this many earlier moves foretell of a move is no surprise
MAX_DEPTH = 6  # of objects within captured objects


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
    for count in (len(bars) // 2, len(bars) * 3 // 4, len(bars) - 1):
        earlier = bars.iloc[:count]
        if name := _changed(_table(features, earlier), table):
            raise ValueError(
                f"feature {name!r} looks ahead: it changes when later bars are removed"
            )
        blinded = _Blindfold(features, earlier).cut(features)
        if trusted or blinded is features:
            continue
        try:
            name = _changed(_table(blinded, earlier), table)
            cause = name and f"feature {name!r} looks ahead: it changes"
        except (LookupError, ValueError):
            cause = "the features look ahead: they fail"
        if cause:
            raise ValueError(
                f"{cause} when later rows are removed from data that the function captured. "
                "Give other series with --with, or related= in Python; "
                f"if those rows were known in advance, {TRUST}"
            )


def _changed(earlier: pd.DataFrame, table: pd.DataFrame) -> str:
    """The name of a feature whose `earlier` rows are not those of `table`, or nothing."""
    deviations = np.nan_to_num(table.where(np.isfinite(table)).std().to_numpy())
    same = np.isclose(
        earlier, table.iloc[: len(earlier)], rtol=1e-6, atol=1e-9 * deviations, equal_nan=True
    ).all(axis=0)
    return "" if same.all() else table.columns[int(same.argmin())] or "without a name"


class _Blindfold:
    """Copies a function, with every table that it can reach cut off where `bars` end.

    Nothing is changed in place, and what holds no later row is returned as it is.
    """

    def __init__(self, features: Features, bars: pd.DataFrame) -> None:
        self._last = bars.index[-1]
        self._length = bar_length(bars.index)
        # Libraries are not searched.
        self._module = getattr(getattr(features, "func", features), "__module__", None)

    def cut(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, pd.DataFrame | pd.Series):
            return self._table(value)
        if depth == MAX_DEPTH:
            return value
        parts = self._parts(value)
        cut = {key: self.cut(part, depth + 1) for key, part in parts.items()}
        if all(cut[key] is part for key, part in parts.items()):
            return value
        return _rebuilt(value, cut)

    def _table(self, table: Any) -> Any:
        frame = pd.DataFrame(table)
        columns: list[Any] = [frame.index, *(column for _, column in frame.items())]
        times = next((pd.DatetimeIndex(each) for each in columns if each.dtype.kind == "M"), None)
        if times is None:
            return table
        last = self._last
        if times.tz is None or last.tz is None:
            times = times.tz_localize(None)
            last = last.tz_localize(None)
        is_bars = "close" in frame.columns.astype(str).str.lower()
        if is_bars and len(times) > 1 and times.is_monotonic_increasing and times.is_unique:
            last += self._length - bar_length(times)  # a bar is known at its end
        return table[~(times > last)] if (times > last).any() else table

    def _parts(self, value: Any) -> dict[Any, Any]:
        """What `value` holds, by keys that `_rebuilt` understands."""
        if isinstance(value, functools.partial):
            return {"func": value.func, "args": value.args, "keywords": value.keywords}
        if isinstance(value, MethodType):
            return {"func": value.__func__, "self": value.__self__}
        if type(value) in (dict, list, tuple) and len(value) <= 1000:
            return dict(value) if isinstance(value, dict) else dict(enumerate(value))
        if getattr(value, "__module__", None) != self._module or isinstance(value, type):
            return {}
        if isinstance(value, FunctionType):
            used = _names(value.__code__) & value.__globals__.keys()
            return {
                "globals": {name: value.__globals__[name] for name in used},
                "closure": [cell.cell_contents for cell in value.__closure__ or ()],
                "defaults": value.__defaults__,
                "named defaults": value.__kwdefaults__,
            }
        return dict(getattr(value, "__dict__", {}))


def _names(code: Any) -> set[str]:
    """The global names that `code` and the functions within it may use."""
    inner = [_names(constant) for constant in code.co_consts if hasattr(constant, "co_names")]
    return set(code.co_names).union(*inner)


def _rebuilt(value: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(value, functools.partial):
        return functools.partial(parts["func"], *parts["args"], **parts["keywords"])
    if isinstance(value, MethodType):
        return MethodType(parts["func"], parts["self"])
    if type(value) in (dict, list, tuple):
        return parts if isinstance(value, dict) else type(value)(parts.values())
    if isinstance(value, FunctionType):
        function = FunctionType(
            value.__code__,
            value.__globals__ | parts["globals"],
            argdefs=parts["defaults"],
            closure=tuple(map(CellType, parts["closure"])),
        )
        function.__kwdefaults__ = parts["named defaults"]
        return function
    rebuilt = copy.copy(value)
    vars(rebuilt).update(parts)
    return rebuilt


def _check_foresight(features: Features, bars: pd.DataFrame, related: list[str]) -> None:
    """Refuse a feature that foretells the bars' moves too well.

    What is made of the bars alone may find a planted pattern, so the strict limit applies with the
    prices reversed in time. Whatever still foretells the true ones has them from elsewhere.
    """
    rows = slice(-min(len(bars) - OWN_LAGS - 1, CHECKED_BARS), None)
    if len(bars) < 4 * OWN_LAGS:
        return
    surprises = _surprises(bars)[rows]
    closes = bars["close"].to_numpy()
    prices = [name for name in (*COLUMNS, *related) if name in bars]
    backwards = bars.assign(**{name: bars[name].bfill().to_numpy()[::-1] for name in prices})
    noise = 6 / math.sqrt(len(surprises))
    for given, limit in ((bars, MAX_CORRELATION), (backwards, MAX_LEAD_CORRELATION)):
        for name, column in _table(features, given).items():
            # A later price shows as its change, or as its distance from the close.
            forms = (column, column.diff(), column.diff().diff(), column - closes)
            by_lead = np.max([_by_lead(form.iloc[rows], surprises) for form in forms], axis=0)
            if by_lead.max() > max(limit, noise):
                lead = int(by_lead.argmax()) + 1
                raise ValueError(
                    f"feature {name!r} looks ahead: it has a rank correlation of "
                    f"{by_lead.max():.2f} with the move {lead} bar{'s' * (lead > 1)} later, which "
                    "no market allows. Give each row only what was known at that bar's close; "
                    f"if the pattern was planted, {TRUST}"
                )


def _surprises(bars: pd.DataFrame) -> Floats:
    """The rank of each move after the first few, less what its hour and earlier moves foretell."""
    moves = bars["close"].iloc[-CHECKED_BARS - OWN_LAGS - 1 :].diff().iloc[1:].rank()
    times = wall_clock(bars)[-len(moves) :]
    moves -= moves.groupby(times.hour.to_numpy()).transform("mean")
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
