import json
from dataclasses import asdict
from typing import Annotated

from typer import Option

from . import trader_options as options
from .common import DateOrder, Decimal, Device, use_device


def signal(
    run: options.Run,
    bars: options.Bars,
    balance: Annotated[
        float | None, Option(help="In the currency of the prices. [default: the run's]")
    ] = None,
    lots: Annotated[float, Option(help="The open position, negative when short.")] = 0,
    entry_price: Annotated[float | None, Option(help="Its average entry price.")] = None,
    stop: Annotated[float | None, Option(help="Its stop, which can only tighten.")] = None,
    age: Annotated[int, Option(help="The bars that it has been open.")] = 1,
    previous_balance: Annotated[
        float | None, Option(help="At the close before. [default: as now]")
    ] = None,
    previous_equity: Annotated[
        float | None, Option(help="At the close before. [default: as now]")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Answer even though validation showed no edge.")
    ] = False,
    device: Device = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
) -> None:
    """Print the position, stop and target for the next bar as JSON. All bars must be closed."""
    from .. import trader
    from ..bars import read_bars

    account = trader.Account(
        balance=balance,
        lots=lots,
        entry_price=entry_price,
        stop=stop,
        age=age,
        previous_balance=previous_balance,
        previous_equity=previous_equity,
    )
    use_device(device)
    trained = trader.Trader.load(run)
    trained.check_symbol(bars.stem)
    answer = trader.signal(
        trained, read_bars(bars, date_order=date_order, decimal=decimal), account, force=force
    )
    print(json.dumps(asdict(answer), indent=2))
