from pathlib import Path
from typing import Annotated

from typer import Option

from ..runs.outputs import check_outputs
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
    bars: options.Bars,
    out: Annotated[
        Path,
        Option(
            metavar="DIR", help="Keeps each finished piece; the same command goes on from there."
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
    as_json: Json = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="[default: report.html in --out]")
    ] = None,
    seed: options.FirstSeed = None,
    steps: options.Steps = None,
    encoder: options.Encoder = None,
    symbol: options.Symbol = None,
    kind: options.Kind = None,
    terms: options.TermsFile = None,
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
    from ..trader.evaluation.walk_forward import takes_rows_as_written

    flags = {"seed": seed, "steps": steps, "encoder": encoder, "symbol": symbol, "kind": kind}
    base = {"symbol": options.name_of(bars)}
    values = options.gather(base, bars, terms, config, assignments, **flags)
    settings = Settings.from_mapping(values)
    use_device(device)
    table = reading.as_written(bars) if takes_rows_as_written(out) else reading.bars(bars)
    study = WalkForward(
        table,
        out,
        settings,
        start=start,
        end=end,
        train_months=train_months,
        test_months=test_months,
        seeds=seeds,
    )
    on_first_rank(study.open)
    report = report or out / "report.html"
    check_outputs([(report, options.REPORT)], inputs=[bars, config, terms], overwrite=overwrite)
    done = sum(map(study.is_done, study.pieces))
    note(f"{len(study.pieces)} trainings, {done} of them done already.")
    with progress("Walking forward") as report_progress:
        result = study.run(report_progress)
    note(f"The report goes to {report}.")
    on_first_rank(lambda: options.show(result, as_json, report))
