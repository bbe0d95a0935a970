"""`rmat-cl evaluate`"""

import json
import math
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ..runs.outputs import CHART, check_outputs, marked_kind
from . import forecast_options as options
from .common import Device, End, Json, Overwrite, Seed, Start, progress
from .reading import Reading, reads_bars

if TYPE_CHECKING:
    import pandas as pd

    from ..forecasting import Evaluation

    BySymbol = dict[str, dict[str, Evaluation]]  # and then by model

RECORD = marked_kind("a record of evaluate", (".json",), r'"track_records": \[')


class Metric(NamedTuple):
    heading: str
    baseline: str
    style: str  # of its numbers
    better: int  # the sign of a better score, or 0 if neither is


WALK = "seasonal walk"
METRICS = {
    "pinball": Metric("Pinball loss of the default bands ({unit})", WALK, ".4g", -1),
    "coverage": Metric("Coverage of the default 80% band", WALK, ".1%", 0),
    "range": Metric("Mean absolute error of the default log range", WALK, ".3f", -1),
    "volatility": Metric("QLIKE loss of the default volatility", WALK, ".3f", -1),
    "error": Metric("Mean absolute error of the model's median ({unit})", "no change", ".4g", -1),
    "direction": Metric("Direction accuracy of that median", "coin", ".1%", 1),
    "rank_correlation": Metric("Its rank correlation with the move", "no change", ".3f", 1),
    "crps": Metric("CRPS of the raw forecast ({unit})", WALK, ".4g", -1),
    "raw_pinball": Metric("Pinball loss of the raw bands ({unit})", WALK, ".4g", -1),
    "raw_coverage": Metric("Coverage of the raw 80% band", WALK, ".1%", 0),
    "raw_range": Metric("Mean absolute error of the raw log range", WALK, ".3f", -1),
}


@reads_bars
def evaluate(
    files: options.Files,
    horizon: options.Horizon = 24,
    paths: options.Paths = 32,
    lookback: options.Lookback = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="ID|DIR", help=f"Repeat it to compare. {options.MODEL}"),
    ] = None,
    tokenizer: options.Tokenizer = None,
    related: options.Related = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Say that the --related files are on the bars' clock."),
    ] = None,
    start: Start = None,
    end: End = None,
    stride: Annotated[
        int | None,
        typer.Option(help="Bars between forecasts. [default: a little over the horizon]"),
    ] = None,
    save_record: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Save each model's record, for forecast --record."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the scores by horizon.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    temperature: options.Temperature = 1.0,
    top_k: options.TopK = 0,
    top_p: options.TopP = 0.9,
    seed: Seed = 0,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Score models' forecasts over past bars, beside a seasonal random walk's."""
    from ..forecasting.evaluation import on_same_windows
    from ..forecasting.inputs import naming_series
    from ..runs.ranks import on_first_rank

    related = related or []
    outputs = [(save_record, RECORD), (plot, CHART)]
    checkpoints = options.checkpoint_files(*models or (), tokenizer)
    check_outputs(outputs, inputs=[*files, *related, *checkpoints], overwrite=overwrite)
    options.check_charts(plot, files)
    portfolio = options.read_portfolio(files, reading)
    others = [reading.bars(file) for file in related]
    predictors = options.load_forecasters(models or [None], tokenizer, device)

    settings = (horizon, paths, lookback, seed)
    sampling: dict[str, Any] = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    walks = {}
    for number, (symbol, bars) in enumerate(portfolio.items()):
        with options.naming_files(files, related), naming_series(number, len(files)):
            walks[symbol] = on_same_windows(
                predictors,
                bars,
                *settings,
                start=start,
                end=end,
                stride=stride,
                related=others,
                timezone=timezone,
                **sampling,
            )

    every_walk = [walk for by_model in walks.values() for walk in by_model.values()]
    work = [(walk, piece) for walk in every_walk for piece in walk.pieces]
    origins = [walk.all_origins for walk in every_walk]
    plan = ("evaluate", origins, settings, sampling, len(others))
    job = options.job_of(predictors.values(), [*portfolio.values(), *others], *plan)
    with progress("Evaluating", len(work)) as report:
        results = iter(job.spread(lambda piece: piece[0].run(piece[1]), work, report))
    evaluations = {
        symbol: {
            name: walk.combine(islice(results, len(walk.pieces))) for name, walk in own.items()
        }
        for symbol, own in walks.items()
    }
    on_first_rank(lambda: _publish(evaluations, save_record, plot, as_json))
    job.finish()


def _publish(
    evaluations: "BySymbol", save_record: Path | None, plot: Path | None, as_json: bool
) -> None:
    if as_json:
        text = json.dumps({symbol: _plain(own) for symbol, own in evaluations.items()}, indent=2)
    else:
        text = "\n\n".join(_describe(symbol, own) for symbol, own in evaluations.items())
    try:
        print(text)
    finally:  # a closed pipe, as after `| head`, must not cost the files
        _save(evaluations, save_record, plot)


def _save(evaluations: "BySymbol", save_record: Path | None, plot: Path | None) -> None:
    from ..forecasting.saved_records import save_records

    if save_record:
        records = [result.record for own in evaluations.values() for result in own.values()]
        save_records(records, save_record)
    if plot:
        from ..forecasting.chart import draw_scores

        tables = {
            symbol: {name: result.table for name, result in own.items()}
            for symbol, own in evaluations.items()
        }
        draw_scores(tables, plot)


def _plain(by_model: "dict[str, Evaluation]") -> object:
    """One model's result, or several under "models"."""
    results = {name: result.to_dict() for name, result in by_model.items()}
    return {"models": results} if len(results) > 1 else next(iter(results.values()))


def _describe(symbol: str, by_model: "dict[str, Evaluation]") -> str:
    first = next(iter(by_model.values()))
    lines = [
        f"{symbol}: {first.windows:,} forecasts from {first.first} to {first.last}, "
        f"{first.stride} bars apart"
    ]
    for name, result in by_model.items():
        lines += [f"{name}: {result.weights}.", f"  {result.caveat}"]

    names = list(by_model) if len(by_model) > 1 else [""]
    width = max(map(len, names))
    steps = options.shown_horizons(first.record.settings.horizon, most=4)
    for key, metric in METRICS.items():
        lines += [
            "",
            metric.heading.format(unit=first.unit),
            f"{'horizon':>9}  {'':{width}}{'model':>9}{'95% interval':>24}{metric.baseline:>16}",
        ]
        for step in steps:
            for name, result in zip(names, by_model.values(), strict=True):
                row = result.table.xs(key, level="metric").iloc[step - 1]
                lines.append(f"{step:>9}  {name:{width}}{_scores(row, metric)}".rstrip())
    return "\n".join(lines)


def _scores(row: "pd.Series[float]", metric: Metric) -> str:
    def number(name: str) -> str:
        return "-" if math.isnan(row[name]) else format(row[name], metric.style)

    interval = f"{number('low')} to {number('high')}"
    if math.isnan(row["low"]):
        interval = "too few windows"
    gains = (metric.better * row["difference_low"], metric.better * row["difference_high"])
    verdict = _verdict(*gains) if metric.better else ""
    return f"{number('model'):>9}{interval:>24}{number('baseline'):>16}   {verdict}"


def _verdict(*gains: float) -> str:
    """From the two ends of the interval of the model's gain over the baseline."""
    if not any(gains):
        return "the same"
    if all(gain > 0 for gain in gains):
        return "better"
    return "worse" if all(gain < 0 for gain in gains) else "no clear difference"
