from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..runs.terminal import printable
from . import trader_inputs as inputs
from . import trader_options as options
from .common import Device, Overwrite, note, use_device

if TYPE_CHECKING:
    from ..trader import Trader

# `compare` takes these too.
Symbol = Annotated[
    str | None,
    Option("--symbol", help="The terminal's name for it, as EURUSD.m. [default: as in training]"),
]
Timezone = Annotated[
    str | None,
    Option(
        "--timezone",
        help="The clock of the training bars, as UTC. [default: the run's, or else the server's]",
    ),
]
ServerTimezone = Annotated[
    str | None,
    Option("--server-timezone", help="The server's clock then. [default: broker, New York + 7]"),
]
TermsFile = Annotated[
    Path | None,
    Option("--terms", metavar="FILE.json", help="Your broker's terms, as for `backtest`."),
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A cost, a limit or another term. Repeatable."),
]


def terms_for(
    trader: "Trader",
    symbol: str | None,
    terms: Path | None,
    assignments: list[str] | None,
    currency: str | None,
) -> dict[str, Any]:
    """What the options change of the run's terms, and the terminal's `symbol`."""
    from ..trader import read_terms

    symbol = symbol or (read_terms(terms).get("symbol") if terms else None)
    instrument = trader.on(symbol).instrument
    base = {"currency": instrument.currency}
    flags = {"symbol": symbol or instrument.symbol, "currency": currency}
    return options.gather(base, Path(), terms, None, assignments, **flags) | {"symbol": symbol}


def export(
    out: Annotated[Path, Option("--out", metavar="FOLDER", help="Where to write.")],
    run: Annotated[
        Path | None,
        Argument(
            metavar="[RUN]",
            help="A folder that `rmat-cl train` wrote. Without one, only the indicator that draws "
            "a forecast's bands is written.",
        ),
    ] = None,
    symbol: Symbol = None,
    timezone: Timezone = None,
    server_timezone: ServerTimezone = None,
    terms: TermsFile = None,
    currency: options.Currency = None,
    assignments: Assignments = None,
    features: inputs.OwnFeatures = None,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Write a run as an Expert Advisor for MetaTrader 5."""
    from .. import trader
    from ..trader.deployment.metatrader.exporting import FEATURES, INSTRUCTIONS, export_indicator

    if run is None:
        for_a_run = {
            "--symbol": symbol,
            "--timezone": timezone,
            "--server-timezone": server_timezone,
            "--terms": terms,
            "--currency": currency,
            "--set": assignments,
            "--features": features,
            "--device": device,
        }
        if given := [name for name, value in for_a_run.items() if value]:
            raise ValueError(
                f"{given[0]} is for an adviser; name its run, as in: rmat-cl export RUN --out {out}"
            )
        print(f"Wrote {export_indicator(out, overwrite=overwrite)}; copy it into MQL5\\Indicators.")
        return
    use_device(device)
    with inputs.own_features(features) as function:
        trained = trader.Trader.load(run, features=function)
    result = trader.export(
        trained,
        out,
        timezone=timezone,
        server_timezone=server_timezone,
        overwrite=overwrite,
        **terms_for(trained, symbol, terms, assignments, currency),
    )
    if not result.is_checked:
        note("The graph is unchecked until the adviser starts, since onnxruntime is not installed.")
    lines = [f"Wrote an adviser for {result.symbol} {result.timeframe}. {trained.verdict}"]
    if not result.edge:
        lines.append("So it trades in the Strategy Tester only, and stays flat on a chart.")
    if result.supplied:
        lines.append(f"You must compute in {out / FEATURES}: {', '.join(result.supplied)}.")
    lines.append(f"Go on with {out / INSTRUCTIONS}")
    print("\n".join(map(printable, lines)))
