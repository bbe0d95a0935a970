"""Trades a period with the deterministic policy, beside the baselines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import notes
from ...bars.zones import first_bars
from ...runs.loop import Progress
from ..clocks import on_own_clock
from ..learning.inputs import BarData, NamedBars
from ..learning.ridge import ridge_forecast
from ..learning.rollout import no_progress, rollout
from ..market.account import Account
from ..market.ledger import Ledger
from ..market.pauses import wall_clock
from ..market.periods import Day, rows_of
from ..market.simulator import Simulator, position_actions
from ..market.sizing import explain_small_position, wanted_lots, wanted_share
from ..market.symbols import are_different
from ..trader import Trader
from . import baselines
from .insight import forecast_figures, sample_windows, used_inputs
from .statistics import performance
from .verdicts import describe_evidence, shows_edge


@dataclass(frozen=True)
class Backtest:
    """`summary` is what `rmat-cl backtest --json` prints. Own positions have no `trader`."""

    trader: Trader | None
    ledger: Ledger
    baselines: dict[str, Ledger]
    summary: dict[str, Any]
    _windows: NDArray[np.float32] | None = None  # a sample of what the encoder saw

    @property
    def inputs(self) -> pd.DataFrame:
        """The features and lags that the forecast rests on, with the effect of each."""
        if self.trader is None or self._windows is None:
            raise ValueError("own positions have no forecast, and so no inputs")
        return used_inputs(self.trader.agent, self._windows, self.trader.description.scaler.names)

    @property
    def trades(self) -> pd.DataFrame:
        return self.ledger.trades

    @property
    def fills(self) -> pd.DataFrame:
        return self.ledger.fills

    @property
    def curve(self) -> pd.DataFrame:
        return self.ledger.curve

    @property
    def decisions(self) -> pd.DataFrame:
        return self.ledger.decisions

    def account_at(self, row: int) -> Account:
        """The account as it stood when row `row` of `decisions` was decided."""
        return Account.from_record(self.ledger.journal["before"][row], self.ledger.market)


def backtest(
    trader: Trader,
    bars: BarData,
    start: Day = None,
    end: Day = None,
    *,
    symbol: str | None = None,
    related: NamedBars | None = None,
    timezone: str | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
    **terms: Any,
) -> Backtest:
    """Trade a period with the policy, beside the baselines. Earlier bars serve as warm-up.

    Args:
        trader: The run.
        bars: As `read_bars` gives them.
        start: The first day; by default the first bar after training.
        end: The last day, included in full.
        symbol: Names the bars, if not as in training. A run of several symbols needs it.
        related: The other series that the run was trained with.
        timezone: The bars' clock, if they do not state it. Where the run knows its own, they are
            converted to that, and `start`, `end` and all results are on it.
        seed: For the random baseline; the trader draws nothing.
        progress: Called with the bars done, all bars and a few words.
        terms: Replace the run's, by their names in `Settings`: costs such as `spread`, `balance`,
            `currency`, or all that `read_terms` gives.
    """
    quoted = trader.usable(bars)
    trader = trader.on(symbol)
    description = trader.description
    trader.check_symbol(symbol or "")
    quoted, related = on_own_clock(description, quoted, related, timezone, symbol)
    bars = trader.in_own_shares(quoted)
    other_prices = trader.other_prices(bars)
    rows = rows_of(bars, start, end)
    bars = trader.with_related(first_bars(bars, rows.stop), related)
    trained_from = pd.Timestamp(description.first_bar)
    trained_to = pd.Timestamp(description.last_bar)
    if start is None:
        seen = np.flatnonzero(wall_clock(bars) <= trained_to)
        rows = rows[seen[-1] + 1 :] if len(seen) else rows
        if not rows:
            raise ValueError(
                f"no bars come after the training period, which ended at {trained_to}; "
                "add later bars, or give --start for an in-sample test"
            )

    price = float(bars["close"].iloc[max(rows.start - 1, 0)])
    instrument = trader.instrument_for(symbol).with_terms(price, **terms)
    instrument = trader.in_digits_of(quoted.iloc[: rows.stop], instrument, terms)
    environment, first = trader.environment(bars, rows.start - 1, instrument)
    simulator = environment.simulator
    market = simulator.market
    decided = range(first, len(market.times) - 1)
    if len(decided) < 2:
        raise ValueError(
            "fewer than two bars are left to trade after the warm-up; choose a longer period"
        )
    trader.check_no_look_ahead(bars)
    accounts = simulator.new_accounts(first)
    passes = rollout(trader.agent, environment, accounts, len(decided), progress=progress)
    ledger = Ledger(passes.journal()[0], market)
    actions = passes.actions()[0]

    forecast = ridge_forecast(environment.features, np.array(description.ridge), decided)
    ridge = Ledger(simulator.play(position_actions(forecast), first), market)
    others, summary = beside_baselines(ledger, actions, simulator, seed, ridge=ridge)
    times = ledger.curve.index
    summary |= {
        "symbol": symbol or instrument.symbol,
        "in_sample": bool(times[0] <= trained_to and times[-1] >= trained_from),
        "before_training": bool(times[-1] < trained_from),
        "validation_edge": trader.has_edge,
        "unfinished": bool(trader.unfinished),
        "forecast": forecast_figures(passes.forecasts[0], market, decided),
    }
    summary["edge"] &= not (summary["in_sample"] or summary["before_training"])
    summary["under_minimum_lot"], too_small = _under_minimum_lot(ledger, actions)
    summary["verdict"] = verdict(summary, trader, too_small)
    if not are_different(summary["symbol"], trader.instrument.symbol) and other_prices:
        summary["verdict"] += f" This seems to be another symbol: {other_prices}."
    windows = sample_windows(environment.features, decided, description.settings.window)
    return Backtest(trader, ledger, others, summary, windows)


def beside_baselines(
    ledger: Ledger, decisions: NDArray[Any], simulator: Simulator, seed: int, **more: Ledger
) -> tuple[dict[str, Ledger], dict[str, Any]]:
    """The baselines for a pass that made `decisions`, with `more` among them, and the figures."""
    market = ledger.market
    first = int(ledger.journal["before"]["bar"][0])
    balances, median_pass = baselines.random_trading(simulator, decisions, first, seed)
    others = {
        "buy_and_hold": Ledger(baselines.hold(simulator, np.ones(len(decisions)), first), market),
        **more,
        "random": Ledger(median_pass, market),
    }
    as_good = (balances >= ledger.journal["balance"][-1]).sum()
    times = ledger.curve.index
    summary = {
        "symbol": market.instrument.symbol,
        "start": str(times[0]),
        "end": str(times[-1]),
        "bars": len(times),
        "balance": market.instrument.balance,
        "currency": market.instrument.account_currency,
        **performance(ledger),
        "profit_by": ledger.profit_by,
        "random_as_good": float((1 + as_good) / (1 + len(balances))),
        "baselines": {name: performance(other) for name, other in others.items()},
        "notes": notes(market.bars),
    }
    return others, summary | {"edge": shows_edge(summary)}


def _under_minimum_lot(ledger: Ledger, actions: NDArray[np.float32]) -> tuple[float, str]:
    """The share of wanted positions that were too small, and a sentence if that is most."""
    market = ledger.market
    journal = ledger.journal
    counted = market.can_trade[journal["before"]["bar"]] & (wanted_share(actions) > 0)
    lots = wanted_lots(actions, journal, market)[counted]
    is_flat = journal["order"]["steps"][counted] == 0
    is_small = is_flat & (lots < market.instrument.minimum_lots)
    share = float(is_small.mean()) if counted.any() else 0.0
    if share <= 0.5:
        return share, ""
    of_full = float(np.median(wanted_share(actions)[counted]))
    reason = explain_small_position(
        float(np.median(lots)), of_full, market.instrument.balance, market
    )
    return share, f"{share:.0%} of its positions were too small to trade. {reason}"


def verdict(summary: dict[str, Any], trader: Trader, too_small: str) -> str:
    """How far to trust the test of one symbol or of several, in words."""
    sentences = [trader.unfinished]
    if summary["in_sample"]:
        sentences.append(
            "IN-SAMPLE: these bars overlap the training period, "
            "so the result is no evidence of an edge."
        )
    elif summary["before_training"]:
        sentences.append(
            "These bars come before the training period: the trader has learned from their future."
        )
    tested = summary.get("symbols", [summary["symbol"]])
    own = trader.instrument.symbol
    if len(trader.symbols) == 1 and any(are_different(symbol, own) for symbol in tested):
        sentences.append(f"The run was trained on {own}, another symbol.")
    if not summary["trades"]:
        sentences.append("The trader made no trades, so its result cannot be told from chance.")
    elif not summary["in_sample"]:
        sentences.append(describe_evidence(summary))
    sentences.append(too_small)
    if trader.needs_judging:
        sentences.append("`signal` answers flat until `rmat-cl judge` has judged this run again.")
    elif not trader.has_edge:
        sentences.append(
            "Validation showed no edge, so `signal` answers flat; "
            "this test traded the policy anyway."
        )
    return " ".join(filter(None, sentences))
