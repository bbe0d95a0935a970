"""`rmat-cl forecast`"""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..runs.outputs import CHART, as_text, check_outputs, table_kind, write_output
from . import forecast_options as options
from .common import Device, End, Overwrite, Seed, progress
from .reading import LastBar, Reading, Timezone, reads_bars

if TYPE_CHECKING:
    import pandas as pd

    from ..forecasting import Forecast
    from ..runs.pieces import Job

QUANTILES = table_kind(
    "a forecast",
    r"symbol,time(,q\d\d)+,probability_up,bands(,model_median,model_weight,range,volatility)?"
    r"(,touch_[-+.\de]+)*",
)
CANDLES = table_kind("a table of paths", "symbol,path,time,open,high,low,close,volume,amount")
HEADINGS = {"probability_up": "higher", "model_median": "model", "model_weight": "weight"}
LEGEND = (
    "higher: the chance of a close above the last one. model: its own median. "
    "weight: how much of its move the bands take."
)


@reads_bars
def forecast(
    files: options.Files,
    horizon: options.Horizon = 24,
    paths: options.Paths = 32,
    lookback: options.Lookback = None,
    model: options.Model = None,
    tokenizer: options.Tokenizer = None,
    related: options.Related = None,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="The model's record, from evaluate --save-record."),
    ] = None,
    windows: Annotated[
        int | None,
        typer.Option(
            help="Without --record, earlier forecasts to make for one. "
            "[default: up to 128 if the model is cheap, else none]"
        ),
    ] = None,
    touch: Annotated[
        list[float] | None,
        typer.Option(metavar="PRICE", help="Add the chance of reaching it. Repeat it for more."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the table of the forecast.")
    ] = None,
    paths_out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write every sampled candle.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw recent candles and the bands.")
    ] = None,
    overwrite: Overwrite = False,
    calibrate: Annotated[
        bool, typer.Option(help="Trust the model only as far as its record supports.")
    ] = True,
    end: End = None,
    timezone: Timezone = None,
    last_bar: LastBar = None,
    temperature: options.Temperature = 1.0,
    top_k: options.TopK = 0,
    top_p: options.TopP = 0.9,
    seed: Seed = 0,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Forecast the bars that follow each file, with Kronos or Chronos-2."""
    from ..forecasting.forecast import NO_PATHS
    from ..runs.ranks import on_first_rank

    related = related or []
    touch = touch or []
    outputs = [(out, QUANTILES), (paths_out, CANDLES), (plot, CHART)]
    check_outputs(outputs, inputs=[*files, *related, record], overwrite=overwrite)
    options.check_charts(plot, files)
    if touch and len(files) > 1:
        raise ValueError("a price to touch belongs to one series; name one file with --touch")

    portfolio = options.read_closed(files, reading, end, timezone, last_bar)
    others = [reading.bars(file) for file in related]
    (predictor,) = options.load_forecasters([model], tokenizer, device).values()
    if paths_out and not predictor.has_paths:
        raise ValueError(f"{NO_PATHS}; leave out --paths-out, or use a Kronos model")

    sampling = {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    evidence = {"calibrate": calibrate, "record": record, "windows": windows}
    settings = ("forecast", horizon, paths, lookback, seed, sampling, evidence, len(others))
    job = options.job_of([predictor], [*portfolio.values(), *others], *settings)
    with progress("Forecasting") as report, options.naming_files(files, related):
        results = predictor.forecast(
            list(portfolio.values()),
            horizon,
            paths,
            lookback,
            seed,
            related=others,
            timezone=timezone,
            last_bar=last_bar,
            progress=report if sys.stderr.isatty() else None,
            job=job,
            **sampling,
            **evidence,
        )
    if record is None:
        _replay_together(job, results)
    forecasts = dict(zip(portfolio, results, strict=True))
    on_first_rank(lambda: _publish(forecasts, touch, out, paths_out, plot))
    job.finish()


def _replay_together(job: "Job", forecasts: "list[Forecast]") -> None:
    """Share among ranks the earlier forecasts that each one's bands need."""
    from ..forecasting.track_record import TrackRecord

    wanted = [forecast for forecast in forecasts if forecast.calibrated]
    with progress("Checking the model on earlier bars") as report:
        pieces = job.spread(lambda forecast: forecast.track_record.arrays(), wanted, report)
    for forecast, piece in zip(wanted, pieces, strict=True):
        forecast.track_record = TrackRecord.joined([piece])


def _publish(
    forecasts: "dict[str, Forecast]",
    touch: list[float],
    out: Path | None,
    paths_out: Path | None,
    plot: Path | None,
) -> None:
    tables = {symbol: result.summary() for symbol, result in forecasts.items()}
    for symbol, table in tables.items():
        for price in touch:
            table[f"touch_{price:.10g}"] = forecasts[symbol].probability_touch(price).to_numpy()
    if out:
        _write_csv(tables, out)
    if paths_out:
        _write_csv({symbol: result.to_frame() for symbol, result in forecasts.items()}, paths_out)
    if plot:
        from ..forecasting.chart import draw_fans

        draw_fans({symbol: result.fan() for symbol, result in forecasts.items()}, plot)
    texts = [_describe(symbol, forecasts[symbol], table) for symbol, table in tables.items()]
    print("\n\n".join([*texts, LEGEND]))


def _write_csv(tables: "dict[str, pd.DataFrame]", path: Path) -> None:
    import pandas as pd

    rows = [
        table.reset_index().assign(symbol=as_text(symbol)).set_index("symbol")
        for symbol, table in tables.items()
    ]
    write_output(path, pd.concat(rows).to_csv(float_format="%.10g").encode())


def _describe(symbol: str, result: "Forecast", table: "pd.DataFrame") -> str:
    """A heading, and the first, the last and some other rows of the table."""
    rows = [step - 1 for step in options.shown_horizons(len(table), most=24)]
    shown = table.iloc[rows].drop(columns=["bands", "q25", "q75"]).rename_axis(None)
    shown = shown.rename(columns=_heading)
    shares = [name for name in shown.columns if name.startswith(("higher", "weight", "touch"))]
    decimals = max(0, 5 - math.floor(math.log10(abs(result.last_close) or 1)))
    text = shown.to_string(
        float_format=f"{{:.{decimals}f}}".format,
        formatters=dict.fromkeys(shares, "{:.0%}".format),
        na_rep="-",
    )
    return (
        f"{symbol}: closed at {result.last_close:.{decimals}f} on {result.recent(1).index[0]}; "
        f"the model gave {result.source}\nBands: {result.bands}.\n{text}"
    )


def _heading(column: str) -> str:
    if column.startswith("q"):
        return f"{int(column[1:])}%"
    return HEADINGS.get(column, column.replace("_", " "))
