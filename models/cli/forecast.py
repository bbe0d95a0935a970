"""`rmat-cl forecast`"""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import forecast_options as options
from .common import DateOrder, Decimal, Device, End, Seed, check_output, progress

if TYPE_CHECKING:
    import pandas as pd

    from ..forecasting import Forecast
    from ..runs.pieces import Job

MAX_CHARTS = 12


def forecast(
    files: options.Files,
    horizon: options.Horizon = 24,
    paths: options.Paths = 32,
    lookback: options.Lookback = None,
    model: options.Model = None,
    tokenizer: options.Tokenizer = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the quantiles of the close.")
    ] = None,
    paths_out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write every sampled candle.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw recent candles and the bands.")
    ] = None,
    calibrate: Annotated[
        bool, typer.Option(help="Fit the bands to the errors of ten earlier forecasts.")
    ] = True,
    end: End = None,
    temperature: options.Temperature = 1.0,
    top_k: options.TopK = 0,
    top_p: options.TopP = 0.9,
    seed: Seed = 0,
    device: Device = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
) -> None:
    """Forecast the bars that follow each file, with Kronos."""
    from ..runs.ranks import on_first_rank

    _check_outputs(files, out, paths_out, plot)
    portfolio = options.read_portfolio(files, date_order, decimal, end=end)
    predictor = options.load_predictor(model, tokenizer, device)
    settings = horizon, paths, lookback, seed, temperature, top_k, top_p, calibrate
    job = options.job_of(predictor, portfolio.values(), "forecast", *settings)
    with progress("Forecasting") as report, options.naming_files(files):
        results = predictor.forecast(
            list(portfolio.values()),
            horizon,
            paths,
            lookback,
            seed,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            calibrate=calibrate,
            progress=report if sys.stderr.isatty() else None,
            job=job,
        )
    _calibrate_together(job, results)
    forecasts = dict(zip(portfolio, results, strict=True))
    on_first_rank(lambda: _publish(forecasts, out, paths_out, plot))
    job.finish()


def _calibrate_together(job: "Job", forecasts: "list[Forecast]") -> None:
    """Share among ranks the earlier forecasts that each one's bands need."""
    wanted = [forecast for forecast in forecasts if forecast.calibrated]
    with progress("Calibrating") as report:
        pieces = job.spread(lambda forecast: {"paths": forecast.earlier_paths}, wanted, report)
    for forecast, piece in zip(wanted, pieces, strict=True):
        forecast.earlier_paths = piece["paths"]


def _publish(
    forecasts: "dict[str, Forecast]", out: Path | None, paths_out: Path | None, plot: Path | None
) -> None:
    summaries = {symbol: result.summary() for symbol, result in forecasts.items()}
    if out:
        _write_csv(summaries, out)
    if paths_out:
        _write_csv({symbol: result.to_frame() for symbol, result in forecasts.items()}, paths_out)
    if plot:
        from ..forecasting.chart import draw

        draw({symbol: result.fan() for symbol, result in forecasts.items()}, plot)
    texts = [_describe(symbol, forecasts[symbol], table) for symbol, table in summaries.items()]
    print("\n\n".join(texts))


def _check_outputs(
    files: list[Path], out: Path | None, paths_out: Path | None, plot: Path | None
) -> None:
    check_output(out, (".csv",), *files)
    check_output(paths_out, (".csv",), *files, out)
    check_output(plot, (".png", ".svg", ".pdf", ".jpg"), *files)
    if plot and len(files) > MAX_CHARTS:
        raise ValueError(f"--plot draws at most {MAX_CHARTS} series, not {len(files)}")


def _write_csv(tables: "dict[str, pd.DataFrame]", path: Path) -> None:
    import pandas as pd

    from rmat_cl import write_atomically

    rows = [
        table.reset_index().assign(symbol=as_text(symbol)).set_index("symbol")
        for symbol, table in tables.items()
    ]
    write_atomically(path, pd.concat(rows).to_csv(float_format="%.10g").encode())


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _describe(symbol: str, result: "Forecast", summary: "pd.DataFrame") -> str:
    """A heading, and the first, the last and some other rows of the summary."""
    rows = [step - 1 for step in options.shown_horizons(len(summary), most=24)]
    shown = summary.iloc[rows].drop(columns="bands")
    headings = [f"{int(name[1:])}%" for name in shown.columns[:-1]]
    shown = shown.set_axis([*headings, "higher"], axis=1).rename_axis(None)
    decimals = max(0, 5 - math.floor(math.log10(abs(result.last_close) or 1)))
    table = shown.to_string(
        float_format=f"{{:.{decimals}f}}".format, formatters={"higher": "{:.0%}".format}
    )
    return (
        f"{symbol}: closed at {result.last_close:.{decimals}f} on {result.recent(1).index[0]}\n"
        f"Quantiles of the close from {len(result.paths)} paths; {result.bands}.\n{table}"
    )
