"""Stored inputs with the simulator's answers, which the export and the adviser's start repeat."""

import importlib.util
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....bars import synthetic_bars
from ...learning.relative_features import built_in_features
from ...learning.rollout import Environment
from ...market.quotes import Market
from .answers import Floats, accounts_of, answers, bar_rows, tolerances
from .calendar import DAY, WEEK
from .policy import ACTION_FIELDS, DECISION_FIELDS, Policy
from .target import Target

CASES = 12
STRIDE = 5  # bars from one case to the next
UNCHECKED = 1e300  # the tolerance of a number that the simulator does not give


class Checks(NamedTuple):
    """Case i reads `bars` from row i × STRIDE on. The others have a row for each case."""

    bars: Floats
    accounts: Floats
    answers: Floats
    tolerances: Floats

    def to_bytes(self) -> bytes:
        """The bars, then for each case its account, answer and tolerance, as doubles."""
        cases = np.hstack([self.accounts, self.answers, self.tolerances])
        return np.concatenate([self.bars.ravel(), cases.ravel()]).astype("<f8").tobytes()


def make_checks(target: Target, policy: Policy) -> Checks:
    """Cases on invented bars that are like the run's, with flat, long and short accounts."""
    description = target.trader.description
    scaler = description.scaler
    first = policy.bars - 1
    bars = _invented_bars(target, policy.bars + CASES * STRIDE)
    rng = np.random.default_rng(0)
    table = scaler.mean + rng.normal(size=(len(bars), len(scaler.names))) * scaler.deviation
    computed = len(scaler.names) - len(policy.supplied)
    if computed:
        table[:, :computed] = built_in_features(description.settings)(bars)
    instrument = target.instrument
    market = Market(bars, instrument)
    features = scaler(pd.DataFrame(table, columns=scaler.names))
    environment = Environment([market], [features], description.settings.window)

    actions = rng.uniform(size=(CASES * STRIDE, len(ACTION_FIELDS))).astype(np.float32)
    actions[2 * STRIDE - 1 :: 3 * STRIDE] = 0  # every third case is flat
    records = environment.simulator.play(actions, first)["before"][::STRIDE]
    expected = answers(target.trader, environment, records)
    accounts = accounts_of(records, market)
    rows = np.hstack([bar_rows(bars, instrument), table[:, computed:]])
    if target.shifts is not None:  # the bars lie within one winter
        shift = (target.on_own_clock(market.times[-1:]) - market.times[-1:])[0].total_seconds()
        rows[:, 0] -= shift
        accounts["opening"] -= shift
    slack = tolerances(records, market)
    is_paused = ~market.can_fill[records["bar"]]  # its networks see the last good close's cost
    slack.loc[is_paused, list(ACTION_FIELDS)] = UNCHECKED
    return Checks(
        rows,
        accounts.to_numpy(),
        expected.reindex(columns=DECISION_FIELDS, fill_value=0).to_numpy(),
        slack.reindex(columns=DECISION_FIELDS, fill_value=UNCHECKED).to_numpy(),
    )


def verify(policy: Policy, checks: Checks) -> bool:
    """Raise unless the graph gives the answers. False if there is no onnxruntime to run it."""
    if not importlib.util.find_spec("onnxruntime"):
        return False
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # more would only wait for each other
    session = runtime.InferenceSession(policy.content, options, providers=["CPUExecutionProvider"])
    for case, account in enumerate(checks.accounts):
        bars = checks.bars[case * STRIDE :][: policy.bars]
        (found,) = session.run(None, {"bars": bars, "account": account})
        is_right = np.abs(found - checks.answers[case]) <= checks.tolerances[case]
        if not is_right.all():
            at = int(is_right.argmin())
            raise ValueError(
                f"the graph gives {DECISION_FIELDS[at]} = {found[at]:.8g} where a backtest gives "
                f"{checks.answers[case, at]:.8g}, so nothing was written"
            )
    return True


def _invented_bars(target: Target, count: int) -> pd.DataFrame:
    """With the run's price, volatility and rollover, up to a day in February."""
    instrument = target.instrument
    description = target.trader.description
    length = target.length
    walk = synthetic_bars(count, noise=1000, price=0, digits=0)
    prices = walk[["open", "high", "low", "close"]] * instrument.typical_move / 1000
    # Over many bars a walk would stray too far from the run's price.
    price = description.last_price / instrument.point
    prices = price * np.exp(0.7 * np.sin((prices - prices["close"].iloc[-1]) / (0.7 * price)))
    bars: pd.DataFrame = (prices / instrument.tick).round() * instrument.tick * instrument.point
    spreads = np.random.default_rng(0).integers(0, 2 * instrument.spread + 2, count)
    volume = dict(zip(description.scaler.names, description.scaler.mean, strict=True)).get("volume")
    scale = max(volume or 0, 100) / walk["volume"].mean()
    bars = bars.assign(volume=np.ceil(walk["volume"] * scale), spread=spreads.astype(float))

    since_monday = np.arange(-2 * count - WEEK // length, 0) * length + 3 * DAY
    if length <= DAY:
        since_monday = since_monday[since_monday % WEEK < 5 * DAY]
    opening = pd.Timestamp("2024-02-19") + pd.Timedelta(hours=instrument.rollover_hour)
    times = opening.floor("30min") + pd.to_timedelta(since_monday[-count:], unit="s")
    return bars.set_axis(pd.DatetimeIndex(times, name="time").as_unit("us"))
