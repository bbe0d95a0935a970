from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from ..runs.outputs import check_outputs
from . import trader_inputs as inputs
from . import trader_options as options
from .common import (
    Device,
    End,
    Json,
    Overwrite,
    Start,
    note,
    progress,
    use_device,
)
from .reading import Reading, reads_bars


@reads_bars
def walk_forward(
    bars: inputs.BarFiles,
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="Keeps each finished piece. The same command goes on, also on a longer file.",
        ),
    ],
    start: Start = None,
    end: End = None,
    train_months: Annotated[int, Option(help="The length of each training period.")] = 12,
    test_months: Annotated[
        int, Option(help="The length of each test, and so how often to retrain.")
    ] = 12,
    seeds: Annotated[
        int, Option(help="Runs for each period, with seeds counting up from --seed.")
    ] = 3,
    related: inputs.Related = None,
    features: inputs.OwnFeatures = None,
    extra_columns: inputs.ExtraColumns = None,
    as_json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="[default: report.html in --out]")
    ] = None,
    seed: options.FirstSeed = None,
    steps: options.Steps = None,
    encoder: options.Encoder = None,
    symbol: options.Symbol = None,
    kind: options.Kind = None,
    spread: options.Spread = None,
    slippage: options.Slippage = None,
    commission_percent: options.Commission = None,
    commission_per_lot: options.CommissionPerLot = None,
    swap_long_percent: options.SwapLong = None,
    swap_short_percent: options.SwapShort = None,
    long_only: options.LongOnly = None,
    trading_hours: options.TradingHours = None,
    flat_before_weekend: options.FlatBeforeWeekend = None,
    terms: options.TermsFiles = None,
    currency: options.Currency = None,
    exchange_rate: options.ExchangeRate = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    overwrite: Overwrite = False,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Retrain and test over rolling periods and seeds. --start and --end bound the tests."""
    from ..runs.ranks import on_first_rank
    from ..trader import Settings, WalkForward
    from ..trader.evaluation.walk_records import takes_rows_as_written

    flags = {
        name: value for name, value in locals().items() if name in Settings.__dataclass_fields__
    }
    flags |= {"start": None, "end": None}  # these bound the tests
    settings = options.settings_for(None, bars, terms, config, assignments, **flags)
    use_device(device)
    if takes_rows_as_written(out):
        reading = replace(reading, no_adjust=True)
    tables = inputs.read_each(bars, reading, bool(features or settings.extra_columns))
    report = report or out / "report.html"
    files = [*bars, *(related or ()), *(terms or ()), config, inputs.source_of(features)]
    with inputs.own_features(features) as function:
        study = WalkForward(
            inputs.one_or_several(tables),
            out,
            settings,
            start=start,
            end=end,
            train_months=train_months,
            test_months=test_months,
            seeds=seeds,
            features=function,
            related=inputs.read_each(related, reading),
        )
        on_first_rank(study.open)
        check_outputs([(report, options.REPORT)], inputs=files, overwrite=overwrite)
        options.note_guessed_kinds(settings, bars)
        done = sum(map(study.is_done, study.pieces))
        note(f"Trainings done already: {done} of {len(study.pieces)}.")
        with progress("Walking forward") as report_progress:
            result = study.run(report_progress)
    note(f"The report goes to {report}.")
    on_first_rank(lambda: options.show(result, as_json, report))
