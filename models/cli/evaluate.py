"""`rmat-cl evaluate`"""

import json
import math
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from . import forecast_options as options
from .common import DateOrder, Decimal, Device, End, Json, Seed, Start, progress

if TYPE_CHECKING:
    from ..forecasting import Evaluation

# Metric: its heading, its baseline's, its number format, and the sign of a better score, if any.
METRICS = {
    "error": ("Mean absolute error of the median ({unit})", "no change", ".4g", -1),
    "direction": ("Direction accuracy", "coin", ".1%", 1),
    "rank_correlation": ("Rank correlation with the move", "no change", ".3f", 1),
    "crps": ("CRPS of the paths ({unit})", "random walk", ".4g", -1),
    "coverage": ("Coverage of the calibrated 80% band", "random walk", ".1%", 0),
    "raw_coverage": ("Coverage of the raw 80% band", "random walk", ".1%", 0),
}


def evaluate(
    files: options.Files,
    horizon: options.Horizon = 24,
    paths: options.Paths = 32,
    lookback: options.Lookback = None,
    model: options.Model = None,
    tokenizer: options.Tokenizer = None,
    start: Start = None,
    end: End = None,
    stride: Annotated[
        int | None,
        typer.Option(help="Bars between forecasts. [default: a little over the horizon]"),
    ] = None,
    as_json: Json = False,
    temperature: options.Temperature = 1.0,
    top_k: options.TopK = 0,
    top_p: options.TopP = 0.9,
    seed: Seed = 0,
    device: Device = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
) -> None:
    """Score Kronos's forecasts of the close over past bars, beside a random walk's."""
    from ..forecasting import WalkForward
    from ..forecasting.inputs import naming_series

    portfolio = options.read_portfolio(files, date_order, decimal)
    predictor = options.load_predictor(model, tokenizer, device)
    walks = {}
    for number, (symbol, bars) in enumerate(portfolio.items()):
        with options.naming_files(files), naming_series(number, len(files)):
            walks[symbol] = WalkForward(
                predictor,
                bars,
                horizon,
                paths,
                lookback,
                seed,
                start=start,
                end=end,
                stride=stride,
                temperature=temperature,
                top_k=top_k,
                top_p=top_p,
            )

    work = [(symbol, piece) for symbol, walk in walks.items() for piece in walk.pieces]
    settings = horizon, paths, lookback, seed, temperature, top_k, top_p
    job = options.job_of(predictor, portfolio.values(), "evaluate", work, *settings)
    with progress("Evaluating", len(work)) as report:
        results = iter(job.spread(lambda piece: walks[piece[0]].run(piece[1]), work, report))
    evaluations = {
        symbol: walk.combine(islice(results, len(walk.pieces))) for symbol, walk in walks.items()
    }

    if as_json:
        values = {symbol: result.to_dict() for symbol, result in evaluations.items()}
        print(json.dumps(values, indent=2))
    else:
        texts = [_describe(symbol, result, horizon) for symbol, result in evaluations.items()]
        print("\n\n".join(texts))
    job.finish()


def _describe(symbol: str, result: "Evaluation", horizon: int) -> str:
    lines = [
        f"{symbol}: {result.windows:,} forecasts from {result.first} to {result.last}, "
        f"{result.stride} bars apart",
        result.caveat,
    ]
    for metric, (heading, baseline, style, better) in METRICS.items():
        lines += [
            "",
            heading.format(unit=result.unit),
            f"{'horizon':>9}{'model':>11}{'95% interval':>24}{baseline:>14}",
        ]
        table = result.table.xs(metric, level="metric")
        for step in options.shown_horizons(horizon, most=4):
            row = table.iloc[step - 1]
            own, low, high, other = (
                _number(row[name], style) for name in ("model", "low", "high", "baseline")
            )
            interval = "too few windows" if math.isnan(row["low"]) else f"{low} to {high}"
            gains = (better * row["difference_low"], better * row["difference_high"])
            verdict = _verdict(*gains) if better else ""
            lines.append(f"{step:>9}{own:>11}{interval:>24}{other:>14}   {verdict}".rstrip())
    return "\n".join(lines)


def _number(value: float, style: str) -> str:
    return "-" if math.isnan(value) else format(value, style)


def _verdict(*gains: float) -> str:
    """From the two ends of the interval of the model's gain over the baseline."""
    if all(gain > 0 for gain in gains):
        return "better"
    return "worse" if all(gain < 0 for gain in gains) else "no clear difference"
