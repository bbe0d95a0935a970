import json
from pathlib import Path
from typing import Annotated

import typer

from . import export
from . import trader_inputs as inputs
from . import trader_options as options
from .common import Device, Json, use_device
from .reading import Reading, reads_bars

SHOWN = 10  # differences


@reads_bars
def compare(
    run: options.Run,
    log: Annotated[Path, typer.Argument(metavar="LOG", help="The adviser's CSV file.")],
    bars: options.Bars,
    symbol: export.Symbol = None,
    timezone: export.Timezone = None,
    server_timezone: export.ServerTimezone = None,
    terms: export.TermsFile = None,
    currency: options.Currency = None,
    assignments: export.Assignments = None,
    related: inputs.Related = None,
    features: inputs.OwnFeatures = None,
    as_json: Json = False,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Compare an adviser's log with the backtest. Give the export's options."""
    from .. import trader

    use_device(device)
    with inputs.own_features(features) as function:
        trained = trader.Trader.load(run, features=function)
        (table,) = inputs.read_for(trained, [bars], reading).values()
        result = trader.compare(
            trained,
            log,
            table,
            timezone=timezone,
            server_timezone=server_timezone,
            related=inputs.read_each(related, reading),
            **export.terms_for(trained, symbol, terms, assignments, currency),
        )
    print(json.dumps(result.summary, indent=2) if as_json else result.summary["verdict"])
    if len(result.differences):
        if not as_json:
            print(result.differences.head(SHOWN).to_string())
        raise typer.Exit(1)
