"""What the features are made from besides the prices: extra columns, and related series."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import as_bars, known_closes, usable_bars
from ...bars.columns import COLUMNS
from ..market.portfolio import naming_symbol
from ..market.quotes import MOVE_BARS
from ..market.symbols import are_different, find_symbol
from ..settings import Settings
from .features import Features
from .relative_features import built_in_features

BarData = pd.DataFrame | NDArray[Any]
NamedBars = Mapping[str, BarData]

TRUST = "train with --set trust_inputs=true"
SLOW_CHANGE_BARS = 24


def usable_inputs(data: BarData, settings: Settings, has_own_features: bool) -> pd.DataFrame:
    """Usable bars, with their extra columns if any feature can read them."""
    return usable_bars(data, extra=has_own_features or bool(settings.extra_columns))


def usable_symbols(
    bars: BarData | NamedBars, settings: Settings, has_own_features: bool, as_written: bool
) -> dict[str, pd.DataFrame]:
    """One symbol's bars or several, by name. `as_written` is for runs of release 0.1.0."""
    if isinstance(bars, list | tuple):
        raise ValueError('give several symbols by name, as in {"EURUSD": bars, "GBPUSD": others}')
    named = bars if isinstance(bars, Mapping) else {settings.symbol or "": bars}
    usable = {}
    for name, data in named.items():
        with naming_symbol(name, len(named)):
            data = as_bars(data, adjust=False) if as_written else data
            usable[name] = usable_inputs(data, settings, has_own_features)
    return usable


@contextmanager
def naming_related(name: str) -> Iterator[None]:
    """Say which related series an error of the block is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"the related series {name}: {error}") from None


def with_related(bars: pd.DataFrame, related: NamedBars, settings: Settings) -> pd.DataFrame:
    """`bars` with a column for each related series: its latest close, as known at their own."""
    columns = {}
    for name, other in related.items():
        with naming_related(name):
            if name in bars:
                raise ValueError("the bars have a column of that name; rename one")
            closes = known_closes(bars, usable_bars(other), settings.trust_inputs, TRUST)
            is_missing = np.isnan(closes) & np.maximum.accumulate(~np.isnan(closes))
            if is_missing.any():
                time = bars.index[int(is_missing.argmax())]
                raise ValueError(f"it has no close near {time}; export it for the bars' period")
        columns[name] = closes
    return bars.assign(**columns)


def match_related(names: Sequence[str], given: NamedBars | None) -> NamedBars:
    """The `given` series under the `names` that a run knows them by."""
    given = given or {}
    if len(names) == len(given) == 1 and not are_different(*names, *given):
        return dict(zip(names, given.values(), strict=True))
    matched = {find_symbol(name, names) or "": other for name, other in given.items()}
    if len(given) != len(names) or matched.keys() != set(names):
        wanted = f"the related series {', '.join(names)}" if names else "no related series"
        found = f", not {', '.join(given)}" if given else "; add --with FILE for each"
        raise ValueError(f"the run was trained with {wanted}{found}")
    return {name: matched[name] for name in names}


def all_features(settings: Settings, own: Features | None, related: Sequence[str]) -> Features:
    """The built-in or `own` features, then the extra columns, then those of `related` series."""
    first = own or built_in_features(settings)
    if not (settings.extra_columns or related):
        return first

    def features(bars: pd.DataFrame) -> pd.DataFrame:
        added = {f"column {name}": _column(bars, name) for name in settings.extra_columns}
        for name in related:
            added |= _changes(bars[name], name)
        table = pd.DataFrame(first(bars.copy()))
        if len(table) != len(bars):
            return table  # `compute` says what is wrong with it
        return pd.concat([table.set_axis(bars.index), pd.DataFrame(added)], axis=1)

    return features


def _column(bars: pd.DataFrame, name: str) -> pd.Series:
    """An empty cell has the value before it, as a report holds until the next."""
    alike = [title for title in bars.columns if str(title).casefold() == name.casefold()]
    if name not in bars and len(alike) != 1:
        others = ", ".join(str(title) for title in bars.columns if title not in COLUMNS)
        raise ValueError(
            f"the bars have no column of numbers called {name!r}; "
            f"their extra ones are: {others or 'none'}"
        )
    column = bars[name if name in bars else alike[0]]
    if (is_unreadable := np.isinf(column.to_numpy())).any():
        time = bars.index[int(is_unreadable.argmax())]
        raise ValueError(f"the column {name!r} is not a number at {time}; correct or empty it")
    return column.ffill()


def _changes(closes: pd.Series, name: str) -> dict[str, pd.Series]:
    """The latest change and a slower one, in units of the series' own recent changes."""
    scale = closes.diff().abs().rolling(MOVE_BARS, min_periods=SLOW_CHANGE_BARS).mean()
    scale = scale.replace(0, np.inf)
    return {
        f"{name} change": closes.diff() / scale,
        f"{name} change over {SLOW_CHANGE_BARS}": closes.diff(SLOW_CHANGE_BARS) / scale,
    }
