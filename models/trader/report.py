"""One self-contained HTML page for a backtest or a walk-forward: no scripts, all text escaped."""

import base64
import io
import math
from importlib import resources
from os import PathLike
from typing import Any, NamedTuple

import pandas as pd
from mako.template import Template
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..runs.outputs import write_output
from .evaluation import summary as tables
from .evaluation.backtesting import Backtest
from .evaluation.insight import describe_forecast
from .evaluation.portfolio import Portfolio
from .evaluation.walk_forward import WalkResult
from .market.quotes import describe_rollover
from .trader import Trader

WIDTH = 10.5  # of a chart, in inches
LISTED_TRADES = 2000
MARKED_TRADES = 150  # more arrows than this hide the price
BLUE = "#1f5fa8"
GREEN = "#1a7f4b"
RED = "#c0392b"
GREY = "#8a8f98"
COLOURS = {
    "trader": BLUE,
    "gated": GREEN,
    "buy_and_hold": "#d08a1d",
    "ridge": "#8657b5",
    "random": GREY,
}


class Section(NamedTuple):
    title: str
    note: str = ""
    table: tables.Table | None = None
    image: str = ""  # a PNG in base 64


def write_report(result: Backtest | Portfolio | WalkResult, path: str | PathLike[str]) -> None:
    """Write the page.

    Args:
        result: A backtest of one symbol or of several, or a walk-forward.
        path: The HTML file.
    """
    source = resources.files(__package__).joinpath("report.html.mako").read_text(encoding="utf-8")
    page = Template(source, default_filters=["str", "h"]).render(
        title="Walk-forward" if isinstance(result, WalkResult) else "Backtest",
        heading=tables.heading(result.summary),
        verdict=result.summary["verdict"],
        notes=result.summary["notes"],
        sections=_sections(result),
    )
    write_output(path, page.encode(errors="replace"))


def _sections(result: Backtest | Portfolio | WalkResult) -> list[Section]:
    if isinstance(result, Portfolio):
        return _portfolio_sections(result)
    return _backtest_sections(result) if isinstance(result, Backtest) else _walk_sections(result)


def _portfolio_sections(portfolio: Portfolio) -> list[Section]:
    figure, (together, apart) = _figure(2, height=7, sharex=True)
    for name, growth in ((1 + portfolio.returns).cumprod() - 1).items():
        together.plot(growth, color=COLOURS[str(name)], label=tables.STRATEGIES[str(name)])
    for name, growth in ((1 + portfolio.symbol_returns).cumprod() - 1).items():
        apart.plot(growth, linewidth=0.8, label=" " + str(name)[:20].replace("$", r"\$"))
    for axes, label in ((together, "The portfolio"), (apart, "The trader in each symbol")):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _finish(axes, label)
    note = (
        "An equal share in every symbol, after costs. Only the portfolio is judged: among several "
        "symbols, one may look good by chance."
    )
    sections = [
        Section("Figures", note, tables.portfolio_table(portfolio.summary)),
        Section("Growth", image=_png(figure)),
        _training_section(portfolio.trader),
    ]
    for name, test in portfolio.tests.items():
        table = tables.backtest_table(test.summary)
        sections.append(Section(name, _terms(test), table, _equity_chart(test)))
        sections.append(_learned_section(test)._replace(title=f"What was learned, in {name}"))
    return sections


def _terms(test: Backtest) -> str:
    market = test.ledger.market
    return f"{market.instrument.describe()} {describe_rollover(market.bars, market.instrument)}"


def _training_section(trader: Trader) -> Section:
    period = f"{trader.description.first_bar[:16]} to {trader.description.last_bar[:16]}"
    trained = f"Trained on {period}. {trader.verdict}"
    return Section("Training", trained, image=_training_chart(trader))


def _backtest_sections(test: Backtest) -> list[Section]:
    count = len(test.trades)
    sections = [
        Section("Figures", _terms(test), tables.backtest_table(test.summary)),
        Section("Balance, equity and drawdown", image=_equity_chart(test)),
        Section("Beside the baselines", _baselines_note(test), image=_baselines_chart(test)),
        Section(
            "Profit by hour, weekday and month",
            "The change in equity, after costs, by each bar's time on the file's clock. "
            "What the price does in a pause counts for its last bar.",
            image=_profit_chart(test),
        ),
        Section("Trades on the price", _latest(count, MARKED_TRADES), image=_price_chart(test)),
    ]
    if trader := test.trader:
        sections += [_learned_section(test), _training_section(trader)]
    return [*sections, Section("Trades", _latest(count, LISTED_TRADES), _trade_table(test))]


def _learned_section(test: Backtest) -> Section:
    rows = [
        [row["feature"], str(row["lag"]), f"{row['effect']:.3f}"]
        for row in test.inputs.to_dict("records")
    ]
    exits = test.trades["closed_by"].value_counts()
    note = (
        f"{describe_forecast(test.summary['forecast'])} Below are the inputs that it rests on. "
        "Lag 0 is the deciding bar. The effect is how much the forecast changes, in typical moves, "
        "when that input is taken from another time. In a chart rule, brackets count bars back, "
        "and the mirror image is traded the other way. Stops and targets stay wide unless "
        "held-back bars showed that closer ones pay; "
        f"they closed {exits.get('stop', 0):,} and {exits.get('target', 0):,} "
        f"of {len(test.trades):,} trades."
    )
    return Section("What was learned", note, [["Feature or rule", "Lag", "Effect"], *rows])


def _baselines_note(test: Backtest) -> str:
    held = test.baselines["buy_and_hold"]
    return (
        f"Buy and hold keeps one full position, {held.curve['lots'].max():,.10g} lots, at an "
        f"average leverage of {held.leverage or 0:.2f}. Random is the median of passes that make "
        "the same decisions at other times; the chance that one does as well is "
        f"{test.summary['random_as_good']:.1%}. Below, each curve is scaled to "
        f"{test.ledger.market.instrument.volatility_percent:g}% volatility a year, "
        "so that small and large positions can be compared."
    )


def _walk_sections(walk: WalkResult) -> list[Section]:
    figure, (axes,) = _figure(1, height=4.5)
    growth = (1 + walk.returns["trader"]).cumprod() - 1
    axes.plot(growth.index, growth.to_numpy(), color=BLUE, linewidth=0.5, alpha=0.35)
    for name, colour in COLOURS.items():
        mean = walk.returns[[name]].mean(axis=1)
        axes.plot(
            (1 + mean).cumprod() - 1, color=colour, linewidth=1.3, label=tables.STRATEGIES[name]
        )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _finish(axes, "Return")
    pieces_note = (
        "Validated says whether validation showed an edge. "
        "The baselines' columns are Sharpe ratios."
    )
    return [
        Section(
            "All periods",
            "An equal share in every seed, after costs.",
            tables.overall_table(walk.summary),
        ),
        Section("Growth", "The thin lines are the trader's single seeds.", image=_png(figure)),
        Section("Each period and seed", pieces_note, tables.pieces_table(walk.summary)),
    ]


def _latest(count: int, limit: int) -> str:
    return (
        f"The last {limit:,} of {count:,} trades; --trade-list writes all of them."
        if count > limit
        else ""
    )


def _trade_table(test: Backtest) -> tables.Table:
    digits = max(-math.floor(math.log10(test.ledger.market.instrument.point)), 0)
    rows = [
        [
            f"{trade['open_time']:%Y-%m-%d %H:%M}",
            f"{trade['close_time']:%Y-%m-%d %H:%M}",
            trade["side"],
            f"{trade['lots']:,.10g}",
            f"{trade['open_price']:.{digits}f}",
            f"{trade['close_price']:.{digits}f}",
            f"{trade['costs']:,.2f}",
            f"{trade['profit']:,.2f}",
            trade["closed_by"],
        ]
        for trade in test.trades.tail(LISTED_TRADES).to_dict("records")
    ]
    return [
        ["Opened", "Closed", "Side", "Lots", "Entry", "Exit", "Costs", "Profit", "Closed by"],
        *rows,
    ]


def _equity_chart(test: Backtest) -> str:
    figure, (money, drawdown) = _figure(2, height=5.5, height_ratios=[3, 1], sharex=True)
    money.plot(
        test.curve["balance"], color=GREEN, linewidth=1, label="Balance", drawstyle="steps-post"
    )
    money.plot(test.curve["equity"], color=BLUE, linewidth=1.5, label="Equity")
    money.ticklabel_format(axis="y", style="plain", useOffset=False)
    drawdown.plot(-test.curve["drawdown"], color=RED, linewidth=1)
    drawdown.yaxis.set_major_formatter(PercentFormatter(1))
    _finish(money, test.summary["currency"] or "Money")
    _finish(drawdown, "Drawdown")
    return _png(figure)


def _baselines_chart(test: Backtest) -> str:
    figure, (plain, scaled) = _figure(2, height=6, sharex=True)
    instrument = test.ledger.market.instrument
    names = tables.STRATEGIES | {"trader": tables.tested_name(test.summary)}
    for name, ledger in (test.baselines | {"trader": test.ledger}).items():
        style: dict[str, Any] = {
            "color": COLOURS[name],
            "linewidth": 2 if name == "trader" else 0.8,
        }
        plain.plot(ledger.curve["equity"] / instrument.balance - 1, label=names[name], **style)
        scale = instrument.risk / (ledger.returns.std() or math.inf)
        scaled.plot(ledger.curve.index, ledger.returns.cumsum() * scale, **style)
    for axes, label in ((plain, "Return"), (scaled, "Summed, at equal risk")):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _finish(axes, label)
    return _png(figure)


def _profit_chart(test: Backtest) -> str:
    figure = Figure(figsize=(WIDTH, 5), layout="constrained")
    panels = figure.subplot_mosaic("hw;mm", width_ratios=[3, 1])
    for name, profits in test.summary["profit_by"].items():
        axes = panels[name[0]]
        places = range(len(profits))
        colours = [GREEN if profit >= 0 else RED for profit in profits.values()]
        axes.bar(places, list(profits.values()), color=colours)
        every = math.ceil(len(profits) / (12 if name == "month" else 24))
        axes.set_xticks(places[::every], list(profits)[::every])
        _finish(axes, f"By {name}", dated=False)
    return _png(figure)


def _price_chart(test: Backtest) -> str:
    figure, (price, position) = _figure(2, height=5.5, height_ratios=[3, 1], sharex=True)
    trades = test.trades.tail(MARKED_TRADES)
    curve = test.curve
    if len(trades) < len(test.trades):
        curve = curve[curve.index >= trades["open_time"].iloc[0]]
    price.plot(curve["close"], color=GREY, linewidth=0.8, label="Close")
    for side, marker, colour in (("long", "^", GREEN), ("short", "v", RED)):
        own = trades[trades["side"] == side]
        if len(own):
            times = own[["open_time", "close_time"]].to_numpy().T
            prices = own[["open_price", "close_price"]].to_numpy().T
            price.plot(times, prices, color=colour, linewidth=0.8)
            price.plot(
                times[0], prices[0], marker, color=colour, markersize=5, label=side.capitalize()
            )
    position.plot(curve["lots"], color=BLUE, linewidth=0.8, drawstyle="steps-post")
    _finish(price, "Price")
    _finish(position, "Lots")
    return _png(figure)


def _training_chart(trader: Trader) -> str:
    figure, (losses, validation) = _figure(2, height=5, sharex=True)
    history = trader.losses
    rounds = trader.validation
    smoothed: pd.DataFrame = history.rolling(max(len(history) // 20, 1)).mean()
    for name, colour in zip(smoothed, (BLUE, GREEN, RED), strict=True):
        losses.plot(smoothed[name], color=colour, linewidth=1, label=str(name).capitalize())
    validation.fill_between(
        rounds["step"], rounds["low"], rounds["high"], color=BLUE, alpha=0.12, linewidth=0
    )
    validation.plot(rounds["step"], rounds["sharpe"], "o-", color=BLUE)
    validation.axhline(0, color=GREY, linewidth=0.8)
    validation.set_xlabel("Study step")
    _finish(losses, "Loss", dated=False)
    _finish(validation, "Validation Sharpe ratio", dated=False)
    return _png(figure)


def _figure(rows: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(rows, 1, squeeze=False, **options)[:, 0])


def _finish(axes: Axes, label: str, dated: bool = True) -> None:
    axes.set_ylabel(label)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[1]:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=5, frameon=False)
    if dated:
        locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _png(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
    return base64.b64encode(file.getvalue()).decode("ascii")
