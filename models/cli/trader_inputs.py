"""The trader's inputs on the command line: bar files, related series and own features."""

import runpy
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .reading import Reading
from .trader_options import name_of

if TYPE_CHECKING:
    import pandas as pd

    from ..trader import Trader
    from ..trader.learning.features import Features

BarFiles = Annotated[
    list[Path], typer.Argument(metavar="BARS...", help="A file of bars for each symbol.")
]
Related = Annotated[
    list[Path] | None,
    typer.Option(
        "--with",
        metavar="OTHER.csv",
        help="Another series' bars, read as they were known at each close. Repeatable.",
    ),
]
OwnFeatures = Annotated[
    str | None,
    typer.Option(
        "--features",
        metavar="FILE.py:FUNCTION",
        help="Run your own function, which is given bars and returns a row of features for each.",
    ),
]
ExtraColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--extra-column",
        metavar="NAME",
        help="A column of the bars to add as a feature. Repeatable.",
    ),
]


def by_name(files: Sequence[Path] | None) -> dict[str, Path]:
    """Each file by the symbol that its name stands for."""
    named: dict[str, Path] = {}
    for file in files or ():
        if (name := name_of(file)) in named:
            raise ValueError(f"{named[name]} and {file} have one name; name each after its symbol")
        named[name] = file
    return named


def read_each(
    files: Sequence[Path] | None, reading: Reading, extra: bool = False
) -> dict[str, "pd.DataFrame"]:
    """Each file's usable bars, by its name."""
    return {name: reading.bars(file, extra) for name, file in by_name(files).items()}


def one_or_several(tables: dict[str, "pd.DataFrame"]) -> "pd.DataFrame | dict[str, pd.DataFrame]":
    """As `train` takes them: a single file's symbol is a setting."""
    return tables if len(tables) > 1 else next(iter(tables.values()))


def read_for(
    trader: "Trader", files: Sequence[Path], reading: Reading
) -> dict[str, "pd.DataFrame"]:
    """As `read_each`, with the extra columns that a run's features may read."""
    description = trader.description
    extra = description.own_features or bool(description.settings.extra_columns)
    return read_each(files, reading, extra)


def source_of(features: str | None) -> Path | None:
    """The file that --features names."""
    if features is None:
        return None
    file, _, function = features.rpartition(":")
    if not (file and function.isidentifier()):
        raise ValueError(
            f"--features takes FILE.py:FUNCTION, as mine.py:features, not {features!r}"
        )
    return Path(file).expanduser()


@contextmanager
def own_features(features: str | None) -> Iterator["Features | None"]:
    """Run the file that --features names, and give its function.

    An error that the file raises, then or in the block, is told in one line with its place.
    """
    if features is None or (file := source_of(features)) is None:
        yield None
        return
    name = features.rpartition(":")[2]
    if not file.is_file():
        raise FileNotFoundError(f"{file} is not a file; --features takes FILE.py:FUNCTION")
    try:
        function = runpy.run_path(str(file)).get(name)
        if not callable(function):
            raise ValueError(f"{file} defines no function called {name}")
        yield function
    except SyntaxError as error:
        raise ValueError(f"{file} is not Python: {error}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        if not lines:
            raise
        raise ValueError(f"{file}, line {lines[-1]}: {type(error).__name__}: {error}") from None
