from pathlib import Path
from typing import Annotated

import typer

from ..runs.outputs import check_outputs, table_kind, write_output
from . import trader_options as options
from .common import Device, End, Json, Overwrite, Seed, Start, progress, use_device
from .reading import Reading, reads_bars

TRADE_LIST = table_kind("a trade list", "open_time", "costs", "closed_by")
FILL_LIST = table_kind("a list of fills", "reason", "position", "slippage")


@reads_bars
def backtest(
    run: Annotated[
        Path,
        typer.Argument(
            metavar="RUN",
            help="A folder that `rmat-cl train` wrote, or a CSV file of your own positions: "
            "the deciding bar's time, and a column named lots or position (from -1 to 1).",
        ),
    ],
    bars: options.Bars,
    start: Start = None,
    end: End = None,
    as_json: Json = False,
    report: options.ReportFile = None,
    trade_list: Annotated[
        Path | None,
        typer.Option("--trade-list", metavar="FILE.csv", help="Also write every trade."),
    ] = None,
    fills: Annotated[
        Path | None, typer.Option("--fills", metavar="FILE.csv", help="Also write every fill.")
    ] = None,
    overwrite: Overwrite = False,
    balance: options.Balance = None,
    symbol: options.Symbol = None,
    spread: options.Spread = None,
    slippage: options.Slippage = None,
    commission_percent: options.Commission = None,
    commission_per_lot: options.CommissionPerLot = None,
    swap_long_percent: options.SwapLong = None,
    swap_short_percent: options.SwapShort = None,
    terms: options.TermsFile = None,
    currency: options.Currency = None,
    exchange_rate: options.ExchangeRate = None,
    assignments: options.Assignments = None,
    seed: Seed = 0,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Trade the bars after training, or your own positions, with costs, beside baselines."""
    from .. import trader
    from ..bars import read_columns
    from ..trader.evaluation.positions import POSITION_COLUMNS
    from ..trader.market.instrument import TERMS, check_changeable

    flags = {name: value for name, value in locals().items() if name in TERMS}
    outputs = [(report, options.REPORT), (trade_list, TRADE_LIST), (fills, FILL_LIST)]
    check_outputs(outputs, inputs=[run, bars, terms], overwrite=overwrite)
    use_device(device)
    trained = None if run.is_file() else trader.Trader.load(run)
    base = {"symbol": options.name_of(bars), "currency": trained and trained.instrument.currency}
    values = options.gather(base, bars, terms, assignments=assignments, **flags)
    if trained is None:
        check_changeable(values, TERMS)
        settings = trader.Settings(**values)
        positions = read_columns(
            run, POSITION_COLUMNS, date_order=reading.date_order, decimal=reading.decimal
        )
        table = reading.bars(bars)
        result = trader.backtest_positions(positions, table, settings, start, end, seed=seed)
    else:
        check_changeable(values)
        table = reading.bars(bars)
        with progress("Testing") as report_progress:
            result = trader.backtest(
                trained, table, start, end, seed=seed, progress=report_progress, **values
            )
    options.show(result, as_json, report)
    for path, rows in ((trade_list, result.trades), (fills, result.fills)):
        if path:
            write_output(path, rows.to_csv(index=False, float_format="%.12g").encode())
