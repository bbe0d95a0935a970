import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from . import trader_inputs as inputs
from . import trader_options as options
from .common import Device, use_device
from .reading import LastBar, Reading, Timezone, reads_bars

if TYPE_CHECKING:
    from ..trader import Account

POSITION = "EURUSD:lots=-0.5,entry-price=1.1,stop=1.12,age=3"
POSITION_KEYS = {"lots", "entry_price", "stop", "age", "previous_balance", "previous_equity"}


@reads_bars
def signal(
    run: options.Run,
    bars: inputs.BarFiles,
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
    positions: Annotated[
        list[str] | None,
        Option(
            "--position",
            metavar="SYMBOL:NAME=VALUE,...",
            help=f"The same for one of several symbols, as {POSITION}. Repeatable.",
        ),
    ] = None,
    related: inputs.Related = None,
    features: inputs.OwnFeatures = None,
    force: Annotated[
        bool, Option("--force", help="Answer even though validation showed no edge.")
    ] = False,
    symbol: options.Symbol = None,
    terms: options.TermsFiles = None,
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
    if len(bars) > 1 and account != trader.Account(balance=balance):
        raise ValueError("with several symbols, describe each open position with --position")
    files = inputs.by_name(bars)
    accounts = _accounts(positions or [], list(files), balance)
    if accounts and account != trader.Account(balance=balance):
        raise ValueError("describe the open position with --position or with --lots, not both")
    use_device(device)
    with inputs.own_features(features) as function:
        trained = trader.Trader.load(run, features=function)
        flags = {"symbol": symbol, "currency": currency, "exchange_rate": exchange_rate}
        bases = {}
        for name, file in files.items():
            own = trained.on(symbol or name)
            own.check_same_symbol(symbol or name)
            bases[file] = {"currency": own.instrument.currency}
            if trained.description.others:
                bases[file]["symbol"] = own.instrument.symbol
        each = options.gather_each(bases, terms, None, None, **flags)
        tables = inputs.read_for(trained, bars, reading)
        common: dict[str, Any] = {
            "related": inputs.read_each(related, reading),
            "force": force,
            "timezone": timezone,
            "last_bar": last_bar,
            "replay": replay,
            "allow_gap": allow_gap,
        }
        answer: trader.Signal | trader.PortfolioSignal
        if len(bars) == 1:
            (name,) = files
            account = accounts.get(name, account)
            answer = trader.signal(trained, tables[name], account, **common, **each[name])
        else:
            answer = trader.signal_portfolio(
                trained, tables, accounts, balance=balance, terms_by_symbol=each, **common
            )
    print(json.dumps(asdict(answer), indent=2))


def _accounts(
    positions: list[str], names: list[str], balance: float | None
) -> dict[str, "Account"]:
    """What --position says, by the name of each symbol's file."""
    from ..trader import Account
    from ..trader.market.symbols import find_symbol

    accounts = {}
    for text in positions:
        symbol, _, rest = text.rpartition(":")
        try:
            pairs = (part.replace(" ", "").split("=") for part in rest.split(","))
            values: dict[str, Any] = {
                key.replace("-", "_"): int(value) if key == "age" else float(value)
                for key, value in pairs
            }
            if not symbol or "lots" not in values or not values.keys() <= POSITION_KEYS:
                raise ValueError
        except ValueError:
            raise ValueError(f"write --position like {POSITION}, not {text!r}") from None
        if (name := find_symbol(symbol.strip(), names)) is None:
            raise ValueError(f"there is a position in {symbol}, but no bar file is named after it")
        if name in accounts:
            raise ValueError(f"there are two positions in {symbol}; give their net one")
        accounts[name] = Account(balance=balance, **values)
    return accounts
