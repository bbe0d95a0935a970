"""What `forecast`, `evaluate` and `finetune` share."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..runs.terminal import printable
from .common import use_device
from .reading import Reading, in_period, naming

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from ..bars import LastBar
    from ..forecasting import Forecaster
    from ..kronos import KronosPredictor
    from ..runs.pieces import Job

MAX_CHARTS = 12
MODEL = "A hub name, as amazon/chronos-2, or a checkpoint folder. [default: NeoQuasar/Kronos-small]"

Files = Annotated[
    list[Path], typer.Argument(metavar="BARS...", help="Bar files, one for each series.")
]
Model = Annotated[str | None, typer.Option(metavar="ID|DIR", help=MODEL)]
Tokenizer = Annotated[
    str | None,
    typer.Option(metavar="ID|DIR", help="Likewise, for Kronos. [default: the model's own]"),
]
Related = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="BARS", help="Another symbol whose closes Chronos-2 reads too. Repeat it for more."
    ),
]
Horizon = Annotated[int, typer.Option(help="Bars to forecast.")]
Paths = Annotated[int, typer.Option(help="Futures to sample.")]
Lookback = Annotated[
    int | None,
    typer.Option(help="Past bars that the model reads. [default: about 500]"),
]
Temperature = Annotated[float, typer.Option(help="Above 1, paths vary more.")]
TopK = Annotated[int, typer.Option(help="Sample among this many likeliest tokens; 0 for all.")]
TopP = Annotated[
    float, typer.Option(help="Sample among the likeliest tokens that make up this probability.")
]


def load_forecasters(
    models: Sequence[str | None], tokenizer: str | None, device: str | None
) -> "dict[str, Forecaster]":
    """Each model under its name as typed. None is the default model."""
    from ..forecasters import load_forecaster
    from ..kronos import KronosPredictor
    from ..kronos.hub import DEFAULT_MODEL

    use_device(device)
    forecasters: dict[str, Forecaster] = {}
    for model in (name or DEFAULT_MODEL for name in models):
        if printable(model) in forecasters:
            raise ValueError(f"--model {model} is listed twice")
        forecasters[printable(model)] = load_forecaster(model, tokenizer)
    if tokenizer and not any(isinstance(one, KronosPredictor) for one in forecasters.values()):
        raise ValueError("only Kronos has a tokenizer; leave out --tokenizer")
    return forecasters


def load_predictor(
    model: str | None, tokenizer: str | None, device: str | None
) -> "KronosPredictor":
    """The model to fine-tune."""
    from ..kronos import KronosPredictor

    (predictor,) = load_forecasters([model], tokenizer, device).values()
    if not isinstance(predictor, KronosPredictor):
        raise ValueError(f"only Kronos can be fine-tuned, and {model} is another model")
    return predictor


def read_portfolio(
    files: list[Path], reading: Reading, start: str | None = None, end: str | None = None
) -> "dict[str, pd.DataFrame]":
    """Each file's bars, under its name without the ending, or its path where names clash."""
    stems = Counter(file.stem for file in files)
    portfolio = {}
    for file in files:
        symbol = printable(file.stem if stems[file.stem] == 1 else str(file))
        if symbol in portfolio:
            raise ValueError(f"{file} is listed twice")
        portfolio[symbol] = in_period(file, reading.bars(file, end=end), start, end)
    return portfolio


def read_closed(
    files: list[Path],
    reading: Reading,
    end: str | None,
    timezone: str | None,
    last_bar: "LastBar | None",
) -> "dict[str, pd.DataFrame]":
    """As `read_portfolio`, up to `end`, and without a last bar that is still forming."""
    from ..bars import closed_bars

    portfolio = read_portfolio(files, reading, end=end)
    for file, (symbol, bars) in zip(files, portfolio.items(), strict=True):
        with naming(file):
            portfolio[symbol] = closed_bars(bars, timezone, last_bar)
    return portfolio


def checkpoint_files(*sources: str | None) -> list[Path]:
    """The descriptions in those of these checkpoints that are folders, a tokenizer's included."""
    from ..forecasting.checkpoints import CONFIG
    from ..kronos.files import MANIFEST

    folders = "", "*/", "../tokenizer/"
    patterns = [f"{folder}{name}" for folder in folders for name in (CONFIG, MANIFEST)]
    return [file for x in sources if x for pattern in patterns for file in Path(x).glob(pattern)]


def check_charts(plot: Path | None, files: list[Path]) -> None:
    if plot and len(files) > MAX_CHARTS:
        raise ValueError(f"--plot draws at most {MAX_CHARTS} series, not {len(files)}")


def job_of(
    predictors: "Iterable[Forecaster]", portfolio: "Iterable[pd.DataFrame]", *settings: object
) -> "Job":
    """The job that ranks share, known by its models, bars and settings."""
    from ..runs.pieces import Job

    def inputs() -> "Iterator[ArrayLike]":
        for predictor in predictors:
            yield from predictor.identity()
        for bars in portfolio:
            yield bars.to_numpy()
            yield [str(bars.index.dtype), *bars.columns]
            yield bars.index.to_numpy("M8[us]")

    return Job(settings, inputs())


@contextmanager
def naming_files(files: list[Path], related: Sequence[Path] = ()) -> Iterator[None]:
    """Name the file, where the library names a series by its number."""
    from ..forecasting.inputs import RelatedError, SeriesError

    try:
        yield
    except SeriesError as error:
        cause = error.__cause__ if isinstance(error.__cause__, RelatedError) else error
        names = [] if isinstance(error, RelatedError) else [str(files[error.number])]
        if isinstance(cause, RelatedError):
            names.append(f"--related {related[cause.number]}")
        raise ValueError(": ".join([*names, cause.cause])) from error


def shown_horizons(horizon: int, most: int) -> list[int]:
    """Every step if there are at most `most`, else the first and evenly spaced ones to the last."""
    every = math.ceil(horizon / most)
    return sorted({1, *range(every, horizon, every), horizon})
