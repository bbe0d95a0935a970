"""Results as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

from .insight import describe_forecast

Table = list[list[str]]  # the first row is the header

STRATEGIES = {
    "trader": "Trader",
    "gated": "Trader, flat without an edge",
    "buy_and_hold": "Buy and hold",
    "ridge": "Ridge",
    "random": "Random",
}
# Key: label and format.
FIGURES = {
    "net_profit": ("Net profit", ",.2f"),
    "return": ("Return", ".2%"),
    "sharpe": ("Sharpe ratio", ".2f"),
    "sharpe_interval": ("95% interval", ".2f"),
    "timing_sharpe": ("Sharpe ratio beyond the drift", ".2f"),
    "timing_interval": ("Its 95% interval", ".2f"),
    "max_drawdown": ("Largest drawdown", ".2%"),
    "trades": ("Trades", ","),
    "orders": ("Orders", ","),
    "win_rate": ("Win rate", ".1%"),
    "profit_factor": ("Profit factor", ".2f"),
    "average_win": ("Average win", ",.2f"),
    "average_loss": ("Average loss", ",.2f"),
    "largest_win": ("Largest win", ",.2f"),
    "largest_loss": ("Largest loss", ",.2f"),
    "exposure": ("Exposure", ".1%"),
    "leverage": ("Leverage while in the market", ".2f"),
    "turnover": ("Turnover, lots", ",.2f"),
    "costs": ("Costs", ",.2f"),
    "break_even_spread": ("Break-even spread, points", ",.1f"),
}


def heading(summary: Mapping[str, Any]) -> str:
    label = "out of sample"
    if summary.get("own_positions"):
        label = "your own positions"
    elif summary.get("in_sample"):
        label = "IN-SAMPLE"
    elif summary.get("before_training"):
        label = "BEFORE THE TRAINING PERIOD"
    if summary.get("unfinished"):
        label += ", UNFINISHED RUN"
    if summary.get("currency"):
        label += f", money in {summary['currency']}"
    period = f"{summary['start'][:16]} to {summary['end'][:16]}"
    return f"{summary['symbol'] or 'Bars'}, {period}, {label}"


def tested_name(summary: Mapping[str, Any]) -> str:
    """What a backtest's own column and curve are called."""
    return "Positions" if summary.get("own_positions") else STRATEGIES["trader"]


def backtest_table(summary: Mapping[str, Any]) -> Table:
    columns = {tested_name(summary): summary, "Long": summary["long"], "Short": summary["short"]}
    columns |= {STRATEGIES[name]: figures for name, figures in summary["baselines"].items()}
    rows = [
        [label, *(_cell(figures, key) for figures in columns.values())]
        for key, (label, _) in FIGURES.items()
    ]
    return [["", *columns], *rows]


def portfolio_table(summary: Mapping[str, Any]) -> Table:
    keys = ("trades", "return", "max_drawdown", "sharpe", "sharpe_interval", "timing_interval")
    baselines = {STRATEGIES[name]: figures for name, figures in summary["baselines"].items()}
    named = [*summary["symbols"].items(), ("Portfolio", summary), *baselines.items()]
    rows = [[name, *(_cell(figures, key) for key in keys)] for name, figures in named]
    return [["", *(FIGURES[key][0] for key in keys[:-1]), "Beyond the drift"], *rows]


def overall_table(summary: Mapping[str, Any]) -> Table:
    keys = ("return", "max_drawdown", "sharpe", "sharpe_interval")
    named = [(STRATEGIES[name], figures) for name, figures in summary["overall"].items()]
    named += [(f"Trader in {name}", each) for name, each in summary.get("symbols", {}).items()]
    rows = [
        [
            name,
            *(_cell(figures, key) for key in keys),
            " ".join(f"{x:.2f}" for x in figures["sharpe_by_seed"]),
        ]
        for name, figures in named
    ]
    return [
        ["All seeds together", *(FIGURES[key][0] for key in keys), "Sharpe ratio by seed"],
        *rows,
    ]


def pieces_table(summary: Mapping[str, Any]) -> Table:
    keys = ("trades", "return", "sharpe")
    others = ("buy_and_hold", "ridge", "random")
    rows = [
        [
            piece["start"][:10],
            str(piece["seed"]),
            "yes" if piece["validation_edge"] else "no",
            *(_cell(piece, key) for key in keys),
            *(_cell(piece["baselines"][name], "sharpe") for name in others),
        ]
        for piece in summary["pieces"]
    ]
    header = [
        "Test from",
        "Seed",
        "Validated",
        *(FIGURES[key][0] for key in keys),
        *map(STRATEGIES.__getitem__, others),
    ]
    return [header, *rows]


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]
    return "\n".join(lines)


def backtest_text(summary: Mapping[str, Any]) -> str:
    table = portfolio_table if "symbols" in summary else backtest_table
    forecast = [describe_forecast(summary["forecast"])] if "forecast" in summary else []
    return "\n\n".join([heading(summary), as_text(table(summary)), *forecast, summary["verdict"]])


def walk_text(summary: Mapping[str, Any]) -> str:
    tables = (as_text(table(summary)) for table in (pieces_table, overall_table))
    return "\n\n".join([heading(summary), *tables, summary["verdict"]])


def _cell(figures: Mapping[str, Any], key: str) -> str:
    if key not in figures:
        return ""
    value = figures[key]
    pattern = FIGURES[key][1]
    if isinstance(value, list):
        return " to ".join(format(end, pattern) for end in value)
    return "-" if value is None else format(value, pattern)
