"""The wanted position for the next bar, from the same code as a backtest's. No order is placed."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import LastBar, bar_length, closed_bars, future_times, notes, to_utc
from ...bars.forming import MAX_BEHIND
from ...bars.zones import first_bars, with_clock
from ..clocks import on_own_clock
from ..learning.features import WARM_UP
from ..learning.inputs import BarData, NamedBars
from ..learning.rollout import Environment, rollout
from ..market.account import Account
from ..market.ledger import Ledger
from ..market.pauses import wall_clock
from ..market.quotes import MOVE_BARS, describe_rollover
from ..market.sizing import explain_small_position, wanted_lots, wanted_share
from ..trader import Trader
from .guards import check_account, check_no_hole, closed_related


@dataclass(frozen=True, kw_only=True)
class Signal:
    """The position to hold from the next bar's open. Times are on the bars' clock.

    Args:
        symbol: What to trade.
        last_bar: The closed bar that decided.
        next_bar: The bar that the answer is for.
        expires: That bar's end.
        expired: Whether it has passed. The answer then keeps the account's position.
        side: "long", "short" or "flat".
        lots: Negative when short.
        change: The lots to trade for it.
        stop: A long's stop and target are bid prices, and a short's are ask prices.
        target: None means none.
        contract_size: Units in a lot.
        contract_size_is_guess: Whether neither the symbol nor the broker's terms settle that.
        units: lots × contract_size.
        notional: What they are worth at the last close, without a sign.
        currency: Of the notional and the account; None if it is not known.
        edge: Whether validation showed one.
        reason: The answer in words.
        notes: What was adjusted or left out in the bars.
    """

    symbol: str
    last_bar: str
    next_bar: str
    expires: str
    expired: bool
    side: str
    lots: float
    change: float
    stop: float | None
    target: float | None
    contract_size: float
    contract_size_is_guess: bool
    units: float
    notional: float
    currency: str | None
    edge: bool
    reason: str
    notes: tuple[str, ...]


class Decision(NamedTuple):
    steps: int
    stop: float | None = None
    target: float | None = None
    remark: str = ""


def signal(
    trader: Trader,
    bars: BarData,
    account: Account | None = None,
    *,
    force: bool = False,
    symbol: str | None = None,
    related: NamedBars | None = None,
    timezone: str | None = None,
    last_bar: LastBar | None = None,
    replay: bool = False,
    allow_gap: bool = False,
    now: datetime | str | None = None,
    **terms: Any,
) -> Signal:
    """The decision at the close of the last closed bar.

    Args:
        trader: The run.
        bars: As `read_bars` gives them.
        account: By default flat, with the run's starting balance.
        force: Give the policy's answer even if validation showed no edge. Otherwise it is flat.
        symbol: Names the bars. Another symbol than the run's is refused.
        related: The other series that the run was trained with, up to the same time.
        timezone: The bars' clock, such as "UTC", "Europe/London" or "broker". It tells whether
            the last bar has closed and whether the answer has expired. If the run was trained on
            another, the policy is given the times on that one.
        last_bar: "closed" or "forming", if you know. A forming bar is left out.
        replay: Answer as at that close, however long ago it was.
        allow_gap: Accept missing days just before the last bars, and a late related series.
        now: The present, in UTC unless it has a zone. By default the computer's.
        terms: Replace the run's, as for `backtest`.
    """
    account = account or Account()
    bars = trader.usable(bars)
    is_part_of_portfolio = bool(trader.description.others)
    trader = trader.on(symbol)
    trader.check_same_symbol(symbol or "")
    as_given = closed_bars(bars, timezone, last_bar, now)
    moved, related = on_own_clock(trader.description, bars, related, timezone)
    if not wall_clock(moved).equals(wall_clock(bars)):
        timezone = trader.description.timezone
    forming = len(bars) - len(as_given)
    bars = with_clock(first_bars(moved, len(moved) - forming), timezone or None)
    related = closed_related(bars, related, timezone, last_bar, now, allow_gap)
    bars = trader.with_related(bars, related)
    if (ratio := trader.split_since_training(bars)) != 1:
        raise ValueError(
            f"each share has become {ratio:g} since the run was trained, so its sizes and stops "
            "no longer fit; train again on these bars"
        )
    price = float(bars["close"].iloc[-1])
    instrument = trader.instrument.with_terms(price, symbol=symbol, **terms)
    instrument = trader.in_digits_of(bars, instrument, terms)
    environment, last = trader.environment(bars, len(bars) - 1, instrument)
    market = environment.simulator.market
    window = trader.description.settings.window
    trader.check_same_prices(bars)
    if not allow_gap:
        check_no_hole(as_given, max(window, MOVE_BARS))
    records = account.to_records(market, last)
    check_account(account, bars, market)

    held = int(records["steps"][0])
    next_bar = future_times(as_given.index, 1)[0]
    expires = next_bar + bar_length(bars.index)
    expired = False if replay else _has_expired(as_given, expires, last_bar, now)
    if expired:
        remark = (
            f"This answer expired at {expires}, so it asks for no trade; "
            "export newer bars, or give --replay for the answer of that time."
        )
        decision = Decision(held, account.stop if held else None, remark=remark)
    elif trader.has_edge or force:
        decision = _decide(trader, environment, records)
    else:
        decision = Decision(0, remark="So the answer is flat; --force gives the policy's own.")

    sentences = [trader.verdict, decision.remark]
    if is_part_of_portfolio:
        sentences.append(
            "This position is sized for the whole balance; beside others, give it only its share."
        )
    if expired is None:
        sentences.append("Without --timezone it is not known whether this answer has expired.")
    if instrument.contract_size_is_guess:
        sentences.append(
            f"The contract size, {instrument.contract_size:,.10g}, is a guess: trade by `units`, "
            "or give your broker's with --terms."
        )
    if len(bars) < (warm := WARM_UP + window):
        sentences.append(
            f"With fewer than {warm} bars, indicators may differ slightly from a backtest's."
        )
    lots, change = market.to_lots(np.array([decision.steps, decision.steps - held])).tolist()
    units = float(f"{lots * instrument.contract_size:.12g}")
    return Signal(
        symbol=instrument.symbol,
        last_bar=str(as_given.index[-1]),
        next_bar=str(next_bar),
        expires=str(expires),
        expired=bool(expired),
        side=("flat", "long", "short")[np.sign(decision.steps)],
        lots=lots,
        change=change,
        stop=decision.stop,
        target=decision.target,
        contract_size=instrument.contract_size,
        contract_size_is_guess=instrument.contract_size_is_guess,
        units=units,
        notional=round(abs(units * price) / market.instrument.rate, 8),
        currency=instrument.account_currency,
        edge=trader.has_edge,
        reason=" ".join(filter(None, sentences)),
        notes=tuple(dict.fromkeys([*notes(as_given), *notes(bars)])),
    )


def _decide(trader: Trader, environment: Environment, records: NDArray[np.void]) -> Decision:
    market = environment.simulator.market
    passes = rollout(trader.agent, environment, records, 1)
    journal = passes.journal()[0]
    steps = int(journal["order"]["steps"][0])
    levels = Ledger(journal, market).decisions[["stop", "target"]].iloc[0].tolist()
    stop, target = (None if math.isnan(level) else level for level in levels)

    remark = ""
    actions = passes.actions()[0]
    wants_short = actions[0, 0] < actions[0, 3]
    if not market.can_fill[-1]:
        remark = f"The position stays as it is. {describe_rollover(market.bars, market.instrument)}"
    elif not market.can_trade[-1] or (wants_short and market.instrument.long_only):
        remark = f"The run's limits ask for no position now. {market.instrument.describe_limits()}"
    elif not steps:
        lots = float(wanted_lots(actions, journal, market)[0])
        balance = float(records["balance"][0] * market.money_unit)
        remark = "The account's margin cannot carry the minimum lot."
        if lots < market.instrument.minimum_lots:
            remark = explain_small_position(lots, float(wanted_share(actions)[0]), balance, market)
    return Decision(steps, stop, target, remark)


def _has_expired(
    bars: pd.DataFrame, expires: pd.Timestamp, last_bar: LastBar | None, now: datetime | str | None
) -> bool | None:
    """None if the bars' clock is unknown, and the user vouches for the last bar."""
    present = pd.Timestamp(now or datetime.now(UTC))
    present = present if present.tz else present.tz_localize(UTC)
    if (instant := to_utc(bars, expires)) is not None:
        return present >= instant
    if_utc = expires.tz_localize(UTC)
    if present >= if_utc + MAX_BEHIND:
        return True
    if last_bar is None and present >= if_utc:
        raise ValueError(
            f"the answer expires at {expires}, which may have passed; "
            "pass --timezone with the bars' clock, or export newer bars"
        )
    return None
