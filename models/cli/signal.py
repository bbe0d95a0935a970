import json
from dataclasses import asdict
from typing import Annotated, Any

from typer import Option

from . import trader_options as options
from .common import Device, use_device
from .reading import LastBar, Reading, Timezone, reads_bars


@reads_bars
def signal(
    run: options.Run,
    bars: options.Bars,
    balance: options.Balance = None,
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
    symbol: options.Symbol = None,
    terms: options.TermsFile = None,
    currency: options.Currency = None,
    exchange_rate: options.ExchangeRate = None,
    timezone: Timezone = None,
    last_bar: LastBar = None,
    replay: Annotated[
        bool, Option("--replay", help="Answer as at the last bar's close, however long ago.")
    ] = False,
    allow_gap: Annotated[
        bool, Option("--allow-gap", help="Accept missing days just before the last bars.")
    ] = False,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Print the position, stop and target for the next bar as JSON."""
    from .. import trader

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
    trained.check_same_symbol(symbol or options.name_of(bars))
    flags: dict[str, Any] = {"symbol": symbol, "currency": currency, "exchange_rate": exchange_rate}
    base = {"currency": trained.instrument.currency}
    answer = trader.signal(
        trained,
        reading.bars(bars),
        account,
        force=force,
        timezone=timezone,
        last_bar=last_bar,
        replay=replay,
        allow_gap=allow_gap,
        **options.gather(base, bars, terms, **flags),
    )
    print(json.dumps(asdict(answer), indent=2))
