from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..runs.terminal import printable
from . import trader_inputs as inputs
from . import trader_options as options
from .common import Device, End, Start, note, progress, use_device
from .reading import Reading, reads_bars

if TYPE_CHECKING:
    from ..trader import Settings
    from ..trader.run import Description

DAY = 86_400  # seconds


@reads_bars
def train(
    bars: inputs.BarFiles,
    out: Annotated[Path, typer.Option("--out", metavar="RUN", help="A new folder for the run.")],
    start: Start = None,
    end: End = None,
    trades: Annotated[
        Path | None, typer.Option("--trades", metavar="FILE", help="Real trades to learn from.")
    ] = None,
    related: inputs.Related = None,
    features: inputs.OwnFeatures = None,
    extra_columns: inputs.ExtraColumns = None,
    start_from: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="RUN",
            help="Start from this run's weights and settings, and validate on newer bars alone.",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, with its settings.")
    ] = False,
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
    timezone: options.Clock = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Train the R-MAT trader on one symbol or several, and say whether validation shows an edge."""
    from .. import trader
    from ..trader.market.quotes import describe_rollover
    from ..trader.run import CHECKPOINT, DESCRIPTION, Description

    flags = {
        name: value
        for name, value in locals().items()
        if name in trader.Settings.__dataclass_fields__
    }
    stored = Description.load(out) if resume and (out / DESCRIPTION).exists() else None
    base = stored.settings if stored else None
    if before := Description.load(start_from) if start_from and not stored else None:
        base = replace(before.settings, end=None)
    settings = options.settings_for(base, bars, terms, config, assignments, **flags)
    if before and settings.currency != before.settings.currency:
        _check_money(before, options.settings_for(None, bars, terms, config, assignments, **flags))
    use_device(device)
    if stored and stored.rows_as_written:
        reading = replace(reading, no_adjust=True)
    tables = inputs.read_each(bars, reading, bool(features or settings.extra_columns))
    history = reading.trades(trades) if trades else None
    try:
        with inputs.own_features(features) as function, progress("Training") as report:
            earlier = trader.Trader.load(start_from, features=function) if start_from else None
            if earlier and len(bars) == 1:  # the settings name the earlier run's symbol
                earlier.check_same_symbol(symbol or options.name_of(bars[0]))
            trained = trader.train(
                inputs.one_or_several(tables),
                out,
                settings,
                trades=history,
                features=function,
                related=inputs.read_each(related, reading),
                timezone=timezone,
                start_from=earlier,
                resume=resume,
                progress=report,
            )
    except KeyboardInterrupt:
        if (out / CHECKPOINT).exists():
            note(f"Stopped. {out} holds a checkpoint; add --resume to go on.")
        raise

    options.note_guessed_kinds(settings, bars)
    description = trained.description
    for name, table in tables.items():
        instrument = trained.on(name).instrument
        print(instrument.describe())
        if rollover := describe_rollover(table, instrument):
            print(rollover)
    if history is not None:
        print(
            f"Learned from {description.real_trades:,} of {len(history):,} real trades. "
            "Trades in other symbols, those shorter than a bar "
            "and those that close outside the studied bars are left out."
        )
    print(
        f"Trained on {description.first_bar[:16]} to {description.last_bar[:16]}, "
        f"validating from {description.first_validation_bar[:16]}, into {printable(str(out))}."
    )
    if description.bar_seconds < DAY and not (description.timezone or description.weekends):
        print(
            "The bars do not show their clock, so later ones are taken to be on the same; "
            "with --timezone the run could convert others."
        )
    if settings.end is None:
        print(
            "Every bar of the file was used, so none is left to backtest on; "
            "--end DATE keeps later ones unseen."
        )
    print(trained.verdict)
    if not trained.has_edge:
        print("`rmat-cl signal` will answer flat unless it is given --force.")


def _check_money(earlier: "Description", given: "Settings") -> None:
    """Refuse to take an earlier run's amounts over into another currency."""
    from ..trader.market.instrument import IN_MONEY

    def named(settings: "Settings", name: str) -> bool:
        return any(getattr(each, name) for each in (settings, *settings.terms_by_symbol.values()))

    if all(symbol.instrument.account_currency == given.currency for symbol in earlier.symbols):
        return
    for name in IN_MONEY:
        if named(earlier.settings, name) and not named(given, name):
            raise ValueError(
                f"the earlier run's {name} is for an account in another currency; "
                f"give it for {given.currency} with --set {name}=..., or train without --from"
            )
