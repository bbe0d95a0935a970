from pathlib import Path
from typing import Annotated

import typer

from . import trader_options as options
from .common import (
    DateOrder,
    Decimal,
    Device,
    End,
    Json,
    Seed,
    Start,
    check_output,
    progress,
    use_device,
)


def backtest(
    run: options.Run,
    bars: options.Bars,
    start: Start = None,
    end: End = None,
    as_json: Json = False,
    report: options.ReportFile = None,
    trade_list: Annotated[
        Path | None,
        typer.Option("--trade-list", metavar="FILE.csv", help="Also write every trade."),
    ] = None,
    spread: options.Spread = None,
    slippage: options.Slippage = None,
    commission_percent: options.Commission = None,
    swap_long_percent: options.SwapLong = None,
    swap_short_percent: options.SwapShort = None,
    seed: Seed = 0,
    device: Device = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
) -> None:
    """Trade the bars after the training period, with costs, beside three baselines."""
    from rmat_cl import write_atomically

    from .. import trader
    from ..bars import read_bars
    from ..trader.market.instrument import COSTS

    costs = {name: value for name, value in locals().items() if name in COSTS}
    options.check_report(report)
    check_output(trade_list, (".csv",), bars)
    use_device(device)
    trained = trader.Trader.load(run)
    table = read_bars(bars, date_order=date_order, decimal=decimal)
    with progress("Testing") as report_progress:
        result = trader.backtest(
            trained,
            table,
            start,
            end,
            symbol=bars.stem,
            seed=seed,
            progress=report_progress,
            **costs,
        )
    options.show(result, as_json, report)
    if trade_list:
        write_atomically(
            trade_list, result.trades.to_csv(index=False, float_format="%.12g").encode()
        )
