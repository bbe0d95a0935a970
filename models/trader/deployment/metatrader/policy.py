"""The whole policy as one graph, from closed bars and the account to the wanted position.

The features and the networks are traced from the code that trains. The rest restates, in float64,
what `Market` and kernels/trader/ do in integers, and each export checks it against them. Prices
here are in the run's points, and money is in the currency of the prices.
"""

import math
from typing import NamedTuple

import numpy as np

import rmat_cl as rc
from rmat_cl.onnx import Graph, Value, cat, where

from ...learning.features import CLIP, bar_columns
from ...learning.relative_features import relative_columns
from ...market.inference import DEVIATION_PER_MEAN_CHANGE
from ...market.quotes import CENTS, MOVE_BARS, RATE_UNIT
from ...market.simulator import ACTION_SIZE, OBSERVATION_SIZE
from ...trader import MAX_PRICE_RATIO
from . import calendar
from .columns import Column, Indicators
from .target import Target

# The graph's inputs and its output. docs/metatrader.md says what each number is.
BAR_FIELDS = ("time", "open", "high", "low", "close", "volume", "spread")
ACCOUNT_FIELDS = (
    *("opening", "balance", "units", "entry", "stop", "age", "balance_change", "previous_profit"),
    *("contract_size", "lot_step", "minimum_lots", "maximum_lots"),
)
ACTION_FIELDS = ("buy", "buy_target", "buy_stop", "sell", "sell_target", "sell_stop")
DECISION_FIELDS = (
    *("state", "wanted_units", "wanted_stop", "wanted_target", "profit", "usual_spread"),
    *("forecast", *ACTION_FIELDS),
)
STATES = ("trading", "paused", "limited", "other_clock", "other_prices")


class Policy(NamedTuple):
    """The .onnx file's bytes, the bars that it reads, and the features that it must be given."""

    content: bytes
    bars: int
    supplied: list[str]


class _Bars:
    """The input of bars as columns. `rows` grows to the most that any formula reads."""

    def __init__(self, table: Value, target: Target) -> None:
        self.table = table
        self.target = target
        self.rows = 0
        self.columns = {name: self.column(number) for number, name in enumerate(BAR_FIELDS)}
        self.columns["day"] = Column(lambda rows: calendar.share_of_day(self.times(rows)))
        self.columns["weekday"] = Column(
            lambda rows: calendar.weekday(self.times(rows)).astype(float)
        )

    def column(self, number: int) -> Column:
        def last(rows: int) -> Value:
            self.rows = max(self.rows, rows)
            return self.table[-rows:].take(number, 1)

        return Column(last)

    def times(self, rows: int) -> Value:
        return self.on_own_clock(self.columns["time"].last(rows))

    def on_own_clock(self, times: Value) -> Value:
        times = times.astype(np.int64)
        if (shifts := self.target.shifts) is None:
            return times
        days = (times // calendar.DAY).clip(0, len(shifts) - 1)
        return times + 60 * times.graph.constant(shifts).take(days).astype(np.int64)

    def points(self, name: str) -> Column:
        column = self.columns[name]
        return Column(lambda rows: (column.last(rows) / self.target.instrument.point).op("Round"))


class _Quote(NamedTuple):
    """The deciding bar, as in `Market.table`. `move` and `cost` are in hundredths of a point."""

    close: Value
    spread: Value
    move: Value
    cost: Value


def build_policy(target: Target) -> Policy:
    """The graph for `target`."""
    graph = Graph()
    instrument = target.instrument
    shape = [0, 0]  # known once the formulas have run
    bars = _Bars(graph.input("bars", np.float64, shape), target)
    given = graph.input("account", np.float64, [len(ACCOUNT_FIELDS)])
    account = {name: given[number] for number, name in enumerate(ACCOUNT_FIELDS)}
    windows, supplied = _windows(bars)

    rows = calendar.bars_needed(instrument, target.length)
    times = cat([bars.times(rows), bars.on_own_clock(account["opening"])[None]])
    now = calendar.pause_of(times[:-1], instrument, target.length)
    coming = calendar.pause_of(times, instrument, target.length)
    quote = _quote(bars, now, account["contract_size"])

    units = account["units"]
    price = (quote.close + where(units < 0, quote.spread, 0)) * instrument.point
    # A stale bar stands still at the last good close.
    profit = where(now.stale, account["previous_profit"], units * (price - account["entry"]))
    profit = where(units.eq(0), 0, profit)
    equity = account["balance"] + profit
    risk = max(round(instrument.risk * RATE_UNIT), 1) / RATE_UNIT
    unit = (equity * risk).maximum(1e-30)  # what a typical bar earns at a full position
    full = unit / (quote.move / CENTS * instrument.point)
    observation = _observation(account, profit, unit, units / full, times[-2])
    action, forecast = _networks(target, windows, quote.cost / quote.move, observation)
    order = _order(action, account, full, equity, quote, target)

    is_short = order[0] < 0
    is_limited = ~calendar.may_hold(times, coming, instrument, target.length)
    state = where(is_limited | (is_short & instrument.long_only), STATES.index("limited"), 0)
    state = where(coming.paused, STATES.index("paused"), state)
    description = target.trader.description
    if not description.rows_as_written:  # format 1 did not record the rollover's hour
        is_other = calendar.is_other_clock(coming, instrument, target.length)
        state = where(is_other, STATES.index("other_clock"), state)
    ratio = abs(quote.close) * instrument.point / description.last_price
    is_near = (ratio <= MAX_PRICE_RATIO) & (ratio >= 1 / MAX_PRICE_RATIO)
    state = where(is_near, state, STATES.index("other_prices"))

    unchanged = _vector(units, account["stop"], units.like(0))
    order = where(state.eq(0), order, where(state.eq(STATES.index("paused")), unchanged, 0))
    usual_spread = quote.spread.maximum(instrument.spread).maximum(instrument.tick)
    rest = _vector(profit, usual_spread * instrument.point, forecast)
    decision = cat([state[None], order, rest, action])
    shape[:] = bars.rows, len(BAR_FIELDS) + len(supplied)
    content = graph.serialize({"decision": (decision, [len(DECISION_FIELDS)])})
    return Policy(content, bars.rows, supplied)


def _vector(*numbers: Value) -> Value:
    return cat([number[None] for number in numbers])


def _windows(bars: _Bars) -> tuple[Value, list[str]]:
    """What the encoder sees, [1, window, features], and the features that are not computed here."""
    description = bars.target.trader.description
    scaler = description.scaler
    window = description.settings.window
    formulas = relative_columns if description.settings.model == "gated" else bar_columns
    built_in = [] if description.own_features else list(formulas(bars.columns, Indicators).values())
    supplied = scaler.names[len(built_in) :]
    columns = built_in + [bars.column(len(BAR_FIELDS) + at) for at in range(len(supplied))]
    table = cat([column.last(window)[:, None] for column in columns], 1)
    scaled = ((table - scaler.mean) / scaler.divisors).clip(-CLIP, CLIP)
    return scaled.astype(np.float32).reshape(1, window, len(columns)), supplied


def _quote(bars: _Bars, now: calendar.Pause, contract_size: Value) -> _Quote:
    instrument = bars.target.instrument
    closes = bars.points("close")
    close = closes.last(1)[0]
    change = closes.diff().abs().rolling(MOVE_BARS).mean().last(1)[0]
    move = (
        CENTS * (change * DEVIATION_PER_MEAN_CHANGE).maximum(instrument.typical_move / 4)
    ).ceil()

    opens = bars.points("open")
    spreads = instrument.spread_at(opens).last(2)
    at_rollover = instrument.spread_at_rollover(spreads[1])
    if instrument.use_file_spread:
        quoted = bars.columns["spread"].last(2) / instrument.point
        spreads = where(quoted > 0, (quoted - 5e-7).ceil(), spreads)
    spread = where(now.paused, spreads[1], spreads.reduce("Max", [0]))
    has_long_bars = not calendar.has_pauses(instrument, bars.target.length)
    if instrument.rollover and has_long_bars and instrument.spread_at_rollover(instrument.spread):
        dip = (closes.shift() - opens).last(1)[0].maximum(0)
        spread = (spread + dip).maximum(at_rollover)
    spread += -spread % instrument.tick

    slippage = instrument.slippage_at(opens).last(1)[0]
    points = spread / 2 + slippage + abs(close) * (instrument.commission_percent / 100)
    cost = CENTS * points
    if instrument.commission_per_lot:
        rate = close * instrument.point if instrument.counts_base else instrument.rate
        fee = CENTS * instrument.commission_per_lot * rate / (instrument.point * contract_size)
        cost += fee.op("Round")
    return _Quote(close, spread, move, cost)


def _observation(
    account: dict[str, Value], profit: Value, unit: Value, position: Value, time: Value
) -> Value:
    """As `observe` of agent.cl."""
    change = account["balance_change"]
    money = _vector(change, change + profit, change + profit - account["previous_profit"], profit)
    money = (0.25 * money / unit).clip(-4, 4)
    sides = _vector(position, -position)
    age = account["age"] / (account["age"] + 24)
    parts = [money[:3], sides.clip(0, 2), where(sides > 0, money[3], 0), age[None]]
    return cat([*parts, calendar.phases(time)])


def _networks(
    target: Target, windows: Value, cost: Value, observation: Value
) -> tuple[Value, Value]:
    """The action, and the critic's forecast."""
    agent = target.trader.agent

    def act(windows: rc.Tensor, cost: rc.Tensor, observation: rc.Tensor) -> list[rc.Tensor]:
        latent = agent.encoder(windows)
        view = agent.view(latent, cost)
        own = agent.squash(agent.logits(view, observation))
        return [agent.sized(own, view, observation), agent.critic.forecast(latent)]

    cost = cost.astype(np.float32).reshape(1, 1)
    observation = observation.astype(np.float32).reshape(1, OBSERVATION_SIZE)
    action, forecast = rc.onnx.trace(act, windows, cost, observation)
    return action.reshape(ACTION_SIZE).astype(float), forecast[0, 0].astype(float)


def _order(
    action: Value,
    account: dict[str, Value],
    full: Value,
    equity: Value,
    quote: _Quote,
    target: Target,
) -> Value:
    """Units, stop and target, as `decide` of agent.cl and `place` of account.cl."""
    instrument = target.instrument
    net = action[0] - action[3]
    side = where(net > 0, 1, -1)
    step = account["contract_size"] * account["lot_step"]
    held = (side * account["units"] / step).op("Round").maximum(0)
    value = abs(quote.close).maximum(1) * instrument.point * step
    affordable = (equity.maximum(0) * instrument.leverage / value).floor()
    maximum_lots = account["maximum_lots"].minimum(instrument.maximum_lots or math.inf)
    size = (abs(net) * full / step).op("Round").minimum(affordable.maximum(held))
    size = size.minimum((maximum_lots / account["lot_step"] + 1e-9).floor())
    minimum = (account["minimum_lots"] / account["lot_step"] - 1e-9).ceil().maximum(1)

    tick = instrument.tick
    widest = size.like(instrument.max_distance)
    if instrument.max_moves:
        widest = instrument.max_moves * quote.move // CENTS
    shares = where(net > 0, action[1:3], action[4:6])
    closest = max(math.ceil(instrument.min_distance / tick), 1) * tick
    distances = ((shares * (widest // tick)).op("Round") * tick).maximum(closest)
    price = quote.close + where(net > 0, 0, quote.spread)
    stop = (price - side * distances[1]) * instrument.point
    is_tighter = (held > 0) & (account["stop"] > 0) & (side * account["stop"] > side * stop)
    levels = _vector(
        where(is_tighter, account["stop"], stop), (price + side * distances[0]) * instrument.point
    )
    # No price reaches a level below zero, which is none to the terminal.
    return where(size >= minimum, cat([(side * size * step)[None], levels.maximum(0)]), 0)
