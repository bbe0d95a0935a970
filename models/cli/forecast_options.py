"""What `forecast`, `evaluate` and `finetune` share."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .common import use_device

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from ..forecasting import Forecaster
    from ..kronos import KronosPredictor
    from ..runs.pieces import Job

Files = Annotated[
    list[Path], typer.Argument(metavar="BARS...", help="Bar files, one for each series.")
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="ID|DIR",
        help="A hub name or a checkpoint folder. [default: NeoQuasar/Kronos-small]",
    ),
]
Tokenizer = Annotated[
    str | None, typer.Option(metavar="ID|DIR", help="Likewise. [default: the model's own]")
]
Horizon = Annotated[int, typer.Option(help="Bars to forecast.")]
Paths = Annotated[int, typer.Option(help="Futures to sample.")]
Lookback = Annotated[
    int | None,
    typer.Option(help="Past bars that the model reads. [default: what fits the context]"),
]
Temperature = Annotated[float, typer.Option(help="Above 1, paths vary more.")]
TopK = Annotated[int, typer.Option(help="Sample among this many likeliest tokens; 0 for all.")]
TopP = Annotated[
    float, typer.Option(help="Sample among the likeliest tokens that make up this probability.")
]


def load_predictor(
    model: str | None, tokenizer: str | None, device: str | None
) -> "KronosPredictor":
    from ..kronos import KronosPredictor
    from ..kronos.hub import DEFAULT_MODEL

    use_device(device)
    return KronosPredictor.from_pretrained(model or DEFAULT_MODEL, tokenizer)


def read_portfolio(
    files: list[Path],
    date_order: Literal["dmy", "mdy"] | None,
    decimal: Literal["point", "comma"] | None,
    start: str | None = None,
    end: str | None = None,
) -> "dict[str, pd.DataFrame]":
    """Each file's bars, under its name without the ending, or its path where names clash."""
    from ..bars import period, read_bars

    stems = Counter(file.stem for file in files)
    portfolio = {}
    for file in files:
        symbol = file.stem if stems[file.stem] == 1 else str(file)
        if symbol in portfolio:
            raise ValueError(f"{file} is listed twice")
        bars = read_bars(file, date_order=date_order, decimal=decimal)
        portfolio[symbol] = period(bars, start, end)
        if portfolio[symbol].empty:
            raise ValueError(
                f"{file} has no bars in that period: "
                f"it runs from {bars.index[0]} to {bars.index[-1]}"
            )
    return portfolio


def job_of(
    predictor: "Forecaster", portfolio: "Iterable[pd.DataFrame]", *settings: object
) -> "Job":
    """The job that ranks share, known by its model, bars and settings."""
    from ..runs.pieces import Job

    def inputs() -> "Iterator[ArrayLike]":
        yield from predictor.identity()
        for bars in portfolio:
            yield bars.to_numpy()
            yield [str(bars.index.dtype), *bars.columns]
            yield bars.index.to_numpy("M8[us]")

    return Job(settings, inputs())


@contextmanager
def naming_files(files: list[Path]) -> Iterator[None]:
    """Name the file, where the library names a series by its number."""
    from ..forecasting.inputs import SeriesError

    try:
        yield
    except SeriesError as error:
        raise ValueError(f"{files[error.number]}: {error.cause}") from error


def shown_horizons(horizon: int, most: int) -> list[int]:
    """Every step if there are at most `most`, else the first and evenly spaced ones to the last."""
    every = math.ceil(horizon / most)
    return sorted({1, *range(every, horizon, every), horizon})
