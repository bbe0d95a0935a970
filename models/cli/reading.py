"""The options for reading bars, which every command that reads them takes."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from .common import note

if TYPE_CHECKING:
    import pandas as pd

Timezone = Annotated[
    str | None,
    Option(
        "--timezone",
        metavar="ZONE",
        help="The bars' clock, to tell whether the last one has closed: UTC, UTC+2, "
        "Europe/London, or broker for New York + 7 hours.",
    ),
]
LastBar = Annotated[
    Literal["closed", "forming"] | None,
    Option("--last-bar", help="Say so yourself instead. A forming bar is left out."),
]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a command's files. Each field is an option; see `reads_bars`."""

    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        Option(
            "--date-order",
            help="Whether 01/02/2024 has the day or the month first, if the file cannot tell.",
        ),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(
            "--decimal",
            help="The decimal mark, if the file cannot tell whether 1,234 is about one or a "
            "thousand.",
        ),
    ] = None
    columns: Annotated[
        str | None,
        Option(
            "--columns",
            metavar="NAMES",
            help="Columns that are not recognised, as time=Dag,close=Slut; or all in order, as "
            "time,open,high,low,close,-,volume.",
        ),
    ] = None
    splits: Annotated[
        list[str] | None,
        Option(
            "--split",
            metavar="DATE=RATIO",
            help="Adjust for a split, as 2020-08-31=4:1. A ratio of 1 says that the day's jump "
            "was real. Repeat it for more.",
        ),
    ] = None
    real_jumps: Annotated[
        bool, Option("--real-jumps", help="Take every unexplained jump for a real move.")
    ] = False
    no_adjust: Annotated[
        bool,
        Option(
            "--no-adjust",
            help="Use the rows as written, with splits, mixed bar lengths and closed markets.",
        ),
    ] = False

    def bars(self, path: Path, extra: bool = False, end: str | None = None) -> "pd.DataFrame":
        """The file's usable bars. What was adjusted or left out goes to standard error.

        Bars after `end` are dropped first, so that no later split changes the prices.
        """
        from ..bars import BarsWarning, closed_bars, notes, read_bars, usable_bars
        from ..bars.zones import stated_clock

        bars = read_bars(
            path,
            date_order=self.date_order,
            decimal=self.decimal,
            columns=self.columns,
            splits=self._splits(),
            real_jumps=self.real_jumps,
            adjust=not self.no_adjust,
            extra=extra,
        )
        if end is not None and len(known := in_period(path, bars, None, end)) < len(bars):
            bars = closed_bars(known, stated_clock(bars), "closed")
        with naming(path), warnings.catch_warnings(action="ignore", category=BarsWarning):
            bars = usable_bars(bars, extra=extra)
        for sentence in notes(bars):
            note(f"{path}: {sentence}")
        return bars

    def trades(self, path: Path) -> "pd.DataFrame":
        from ..bars import read_trades

        with _notes_shown(f"{path}: "):
            return read_trades(path, date_order=self.date_order, decimal=self.decimal)

    def _splits(self) -> dict[Any, str]:
        splits = {}
        for text in self.splits or ():
            date, equals, ratio = text.partition("=")
            if not equals:
                raise ValueError(f"--split takes DATE=RATIO, as 2020-08-31=4:1, not {text!r}")
            splits[date] = ratio
        return splits


def in_period(
    file: Path, bars: "pd.DataFrame", start: str | None, end: str | None
) -> "pd.DataFrame":
    from ..bars import period

    chosen = period(bars, start, end)
    if chosen.empty:
        raise ValueError(
            f"{file} has no bars in that period: it runs from {bars.index[0]} to {bars.index[-1]}"
        )
    return chosen


def reads_bars(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of `Reading` as options, in place of its parameter `reading`."""
    shared = inspect.signature(Reading).parameters
    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "reading"]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        reading = Reading(**{name: options.pop(name) for name in shared})
        with _notes_shown():
            command(**options, reading=reading)

    # Typer reads both.
    parameters = [*own, *shared.values()]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the notes and errors of the block."""
    try:
        with _notes_shown(f"{path}: "):
            yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@contextmanager
def _notes_shown(prefix: str = "") -> Iterator[None]:
    """Show each `BarsWarning` as a plain line."""
    from ..bars import BarsWarning

    show_others = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **named: Any) -> None:
        if issubclass(category, BarsWarning):
            note(f"{prefix}{message}")
        else:
            show_others(message, category, *where, **named)

    with warnings.catch_warnings(action="always", category=BarsWarning):
        warnings.showwarning = show
        yield
