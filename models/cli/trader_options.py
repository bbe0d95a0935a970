"""Options that the trader's subcommands share."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .common import check_output

if TYPE_CHECKING:
    from ..trader import Backtest, Settings, WalkResult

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
Steps = Annotated[int | None, typer.Option("--steps", help="Study steps. [default: 1600]")]
Encoder = Annotated[
    str | None, typer.Option("--encoder", help="rmat, mlp or linear. [default: rmat]")
]
Symbol = Annotated[
    str | None, typer.Option("--symbol", help="Such as XAUUSD. [default: the file's name]")
]
Kind = Annotated[
    str | None,
    typer.Option(
        "--kind", help="forex, gold, silver, crypto or share. [default: by symbol and prices]"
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


def gather_settings(
    base: Mapping[str, Any], config: Path | None, assignments: list[str] | None, **flags: Any
) -> "Settings":
    """Each overrides the one before: `base`, the TOML file, --set and the other flags."""
    from ..trader.settings import Settings, read_toml

    values = {
        **base,
        **(read_toml(config) if config else {}),
        **dict(map(_assignment, assignments or [])),
    }
    return Settings.from_mapping(
        values | {name: value for name, value in flags.items() if value is not None}
    )


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, as in window=60, not {text!r}")
    try:
        return name.replace("-", "_"), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a word needs no quotes here
        return name.replace("-", "_"), value


def check_report(path: Path | None) -> None:
    check_output(path, (".html", ".htm"))


def show(result: "Backtest | WalkResult", as_json: bool, report: Path | None) -> None:
    from ..trader import Backtest
    from ..trader.evaluation.summary import backtest_text, walk_text

    as_text = backtest_text if isinstance(result, Backtest) else walk_text
    print(
        json.dumps(result.summary, indent=2, allow_nan=False)
        if as_json
        else as_text(result.summary)
    )
    if report:
        from ..trader.report import write_report

        write_report(result, report)
