"""Options that the trader's subcommands share."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..runs.outputs import marked_kind
from ..runs.terminal import printable
from .common import note

if TYPE_CHECKING:
    from ..trader import Backtest, Portfolio, Settings, WalkResult

REPORT = marked_kind(
    "a report of rmat-cl", (".html", ".htm"), r"'unsafe-inline'\">\s*<title>(Backtest|Walk-forward)"
)

Bars = Annotated[Path, typer.Argument(metavar="BARS", help="A file of bars.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `rmat-cl train` wrote.")]
ReportFile = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Also write an HTML report.")
]

# Settings. None means that the flag was not given, so that the TOML file or the default holds.
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE.toml", help="Settings; flags override them."),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Any setting of docs/trader.md. Repeatable."),
]
FirstSeed = Annotated[
    int | None, typer.Option("--seed", help="The same seed gives the same result. [default: 0]")
]
Steps = Annotated[int | None, typer.Option("--steps", help="Study steps. [default: 1200]")]
Encoder = Annotated[
    str | None, typer.Option("--encoder", help="rmat, mlp or linear. [default: rmat]")
]
Symbol = Annotated[
    str | None, typer.Option("--symbol", help="Such as XAUUSD. [default: the file's name]")
]
Kind = Annotated[
    str | None,
    typer.Option(
        "--kind",
        help="forex, gold, silver, index, oil, crypto or share. [default: by symbol and prices]",
    ),
]
Spread = Annotated[int | None, typer.Option("--spread", help="In points, instead of the file's.")]
Slippage = Annotated[
    int | None, typer.Option("--slippage", help="In points, on every fill but a target's.")
]
Commission = Annotated[
    float | None, typer.Option("--commission-percent", help="Of the value, on each side.")
]
SwapLong = Annotated[
    float | None, typer.Option("--swap-long-percent", help="Of the value, charged a year.")
]
SwapShort = Annotated[
    float | None, typer.Option("--swap-short-percent", help="Of the value, charged a year.")
]
CommissionPerLot = Annotated[
    float | None,
    typer.Option("--commission-per-lot", help="In the account's currency, on each side."),
]
TermsFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--terms",
        metavar="FILE.json",
        help="Your broker's terms, as MetaTrader5.symbol_info(name)._asdict() gives them. "
        "Repeat it for several symbols.",
    ),
]
Balance = Annotated[
    float | None,
    typer.Option(
        "--balance",
        help="In the account's currency; several symbols share it equally. [default: the run's]",
    ),
]
Currency = Annotated[
    str | None,
    typer.Option("--currency", help="The account's, such as EUR. [default: that of the prices]"),
]
ExchangeRate = Annotated[
    float | None,
    typer.Option(
        "--exchange-rate",
        help="The price of 1 --currency in the currency of the prices, if they do not show it.",
    ),
]
Clock = Annotated[
    str | None,
    typer.Option(
        "--timezone",
        metavar="ZONE",
        help="The bars' clock, if they do not state it: UTC, UTC+2, Europe/London, or broker for "
        "New York + 7 hours. A run keeps its own, and converts bars to it.",
    ),
]
LongOnly = Annotated[bool | None, typer.Option("--long-only", help="Never be short.")]
TradingHours = Annotated[
    str | None,
    typer.Option(
        "--trading-hours",
        metavar="08:00-17:00",
        help="Hold positions only within these hours of the bars' clock.",
    ),
]
FlatBeforeWeekend = Annotated[
    bool | None, typer.Option("--flat-before-weekend", help="Hold no position over a weekend.")
]


def name_of(bars: Path) -> str:
    """The symbol that a file's name stands for."""
    return printable(bars.stem)


def gather(
    base: Mapping[str, Any],
    bars: Path,
    terms: Path | None,
    config: Path | None = None,
    assignments: list[str] | None = None,
    **flags: Any,
) -> dict[str, Any]:
    """Settings by name. Each overrides the one before: `base`, --terms, --config, --set, flags."""
    from ..trader.market.broker import read_terms
    from ..trader.market.symbols import are_different
    from ..trader.market.terms import override
    from ..trader.settings import read_toml

    broker = read_terms(terms) if terms else {}
    chosen = override(
        read_toml(config) if config else {}, dict(map(_assignment, assignments or []))
    )
    chosen = override(chosen, flags)
    symbol = chosen.get("symbol") or name_of(bars)
    if are_different(broker.get("symbol", ""), symbol):
        raise ValueError(f"{terms} has the terms of {broker['symbol']}, not of {symbol}")
    values = override(override(base, broker), chosen)
    if values.get("currency") is None and "exchange_rate" in chosen:
        raise ValueError("an exchange rate needs --currency, the account's")
    return values


def gather_each(
    bases: Mapping[Path, Mapping[str, Any]],
    terms: Sequence[Path] | None,
    config: Path | None = None,
    assignments: list[str] | None = None,
    **flags: Any,
) -> dict[str, dict[str, Any]]:
    """As `gather`, for each bar file of `bases` by its name, with the terms of its own symbol."""
    from ..trader.market.broker import read_terms
    from ..trader.market.symbols import find_symbol

    names = [name_of(bars) for bars in bases]
    if len(names) > 1 and flags.get("symbol"):
        raise ValueError("--symbol names one file's bars; name several files after their symbols")
    files: dict[str, Path] = {}
    for file in terms or ():
        symbol = read_terms(file).get("symbol", "")
        if (name := names[0] if len(names) == 1 else find_symbol(symbol, names)) is None:
            raise ValueError(f"{file} has the terms of {symbol}, and no bar file is named after it")
        if files.setdefault(name, file) != file:
            raise ValueError(f"{files[name]} and {file} are both terms for {name}; give one")
    return {
        name: gather(base, bars, files.get(name), config, assignments, **flags)
        for name, (bars, base) in zip(names, bases.items(), strict=True)
    }


def settings_for(
    stored: "Settings | None",
    bars: Sequence[Path],
    terms: Sequence[Path] | None,
    config: Path | None,
    assignments: list[str] | None,
    **flags: Any,
) -> "Settings":
    """The settings for training on `bars`, beginning with the `stored` ones if there are any."""
    from ..trader import Settings
    from ..trader.market.instrument import TERMS
    from ..trader.market.symbols import find_symbol
    from ..trader.market.terms import override

    base = asdict(stored) if stored else {}
    if len(bars) == 1:
        base.setdefault("symbol", name_of(bars[0]))
    each = gather_each(dict.fromkeys(bars, base), terms, config, assignments, **flags)
    if len(bars) == 1:
        return Settings.from_mapping(*each.values())
    shared = gather(base, bars[0], None, config, assignments, **flags)
    by_symbol = asdict(Settings.from_mapping(shared))["terms_by_symbol"]
    for name, values in each.items():
        # What the symbol's --terms add.
        if own := {
            key: values[key] for key in TERMS if values.get(key) not in (None, shared.get(key))
        }:
            own.pop("symbol", None)
            known = find_symbol(name, by_symbol) or name
            chosen = by_symbol.get(known, {})
            by_symbol[known] = override(own, chosen)
    return Settings.from_mapping(shared | {"terms_by_symbol": by_symbol})


def note_guessed_kinds(settings: "Settings", bars: Sequence[Path]) -> None:
    """Say where neither the user nor a symbol's name settles the default sizes and costs."""
    from ..trader.market.symbols import identify

    names = [settings.symbol or name_of(file) for file in bars]
    for name, terms in zip(names, settings.terms_of(names), strict=True):
        if not (terms.kind or identify(name)):
            note(
                f"{name} is no symbol that rmat-cl knows, so it gets the sizes and costs of a "
                "share, or of forex if its prices look so; give --symbol or --set kind=KIND."
            )


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, as in window=60, not {text!r}")
    try:
        return name.replace("-", "_"), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a word needs no quotes here
        return name.replace("-", "_"), value


def show(result: "Backtest | Portfolio | WalkResult", as_json: bool, report: Path | None) -> None:
    from ..trader import WalkResult
    from ..trader.evaluation.summary import backtest_text, walk_text

    as_text = walk_text if isinstance(result, WalkResult) else backtest_text
    print(
        json.dumps(result.summary, indent=2, allow_nan=False)
        if as_json
        else as_text(result.summary)
    )
    if report:
        from ..trader.report import write_report

        write_report(result, report)
