from pathlib import Path
from typing import Annotated, Any

import typer

from ..runs.outputs import as_text, check_outputs, table_kind, write_output
from . import trader_inputs as inputs
from . import trader_options as options
from .common import Device, End, Json, Overwrite, Seed, Start, progress, use_device
from .reading import Reading, reads_bars

TRADE_LIST = table_kind(
    "a trade list",
    "(symbol,)?open_time,close_time,side,lots,open_price,close_price,costs,profit,closed_by",
)
FILL_LIST = table_kind(
    "a list of fills",
    "(symbol,)?time,side,lots,price,reason,position,spread,slippage,commission,profit",
)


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
    bars: inputs.BarFiles,
    start: Start = None,
    end: End = None,
    related: inputs.Related = None,
    features: inputs.OwnFeatures = None,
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
    long_only: options.LongOnly = None,
    trading_hours: options.TradingHours = None,
    flat_before_weekend: options.FlatBeforeWeekend = None,
    terms: options.TermsFiles = None,
    currency: options.Currency = None,
    exchange_rate: options.ExchangeRate = None,
    timezone: options.Clock = None,
    assignments: options.Assignments = None,
    seed: Seed = 0,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Trade the bars after training, or your own positions, with costs, beside baselines."""
    from .. import trader
    from ..trader.evaluation.position_tables import read_positions
    from ..trader.market.instrument import TERMS, check_changeable

    flags = {name: value for name, value in locals().items() if name in TERMS}
    outputs = [(report, options.REPORT), (trade_list, TRADE_LIST), (fills, FILL_LIST)]
    files = [run, *bars, *(related or ()), *(terms or ()), inputs.source_of(features)]
    check_outputs(outputs, inputs=files, overwrite=overwrite)
    use_device(device)
    result: trader.Backtest | trader.Portfolio
    if run.is_file():
        if len(bars) > 1 or related or features or timezone:
            raise ValueError(
                "your own positions take one bar file, and no --with, --features or --timezone"
            )
        bases: dict[Path, dict[str, Any]] = {bars[0]: {"symbol": options.name_of(bars[0])}}
        (values,) = options.gather_each(bases, terms, None, assignments, **flags).values()
        check_changeable(values, TERMS)
        settings = trader.Settings(**values)
        positions = read_positions(run, reading.date_order, reading.decimal)
        table = reading.bars(bars[0])
        result = trader.backtest_positions(positions, table, settings, start, end, seed=seed)
        options.note_guessed_kinds(settings, bars)
    else:
        with inputs.own_features(features) as function, progress("Testing") as report_progress:
            trained = trader.Trader.load(run, features=function)
            currency = trained.description.settings.currency
            bases = {
                file: {"symbol": name, "currency": currency}
                for name, file in inputs.by_name(bars).items()
            }
            each = options.gather_each(bases, terms, None, assignments, **flags)
            for own in each.values():
                check_changeable(own)
            values = next(iter(each.values()))
            tables = inputs.read_for(trained, bars, reading)
            common: dict[str, Any] = {
                "start": start,
                "end": end,
                "related": inputs.read_each(related, reading),
                "timezone": timezone,
                "seed": seed,
                "progress": report_progress,
            }
            if len(bars) == 1:
                (table,) = tables.values()
                result = trader.backtest(trained, table, **common, **values)
            else:
                result = trader.backtest_portfolio(
                    trained, tables, balance=values.get("balance"), terms_by_symbol=each, **common
                )
    options.show(result, as_json, report)
    for path, rows in ((trade_list, result.trades), (fills, result.fills)):
        if path:
            if "symbol" in rows:
                rows = rows.assign(symbol=rows["symbol"].map(as_text))
            write_output(path, rows.to_csv(index=False, float_format="%.12g").encode())
