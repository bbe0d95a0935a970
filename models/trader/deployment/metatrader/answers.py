"""The graph's inputs from a table of bars, and what the simulator itself answers to them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...learning.rollout import Environment, rollout
from ...market.instrument import Instrument
from ...market.ledger import Ledger
from ...market.quotes import CENTS, FAR, Market
from ...market.simulator import ACCOUNT
from ...trader import Trader
from .policy import ACCOUNT_FIELDS, ACTION_FIELDS, BAR_FIELDS

Floats = NDArray[np.float64]

ROUNDING = 1e-3  # what two runtimes' forecasts and actions may differ by


def bar_rows(bars: pd.DataFrame, instrument: Instrument) -> Floats:
    """`bars` as the adviser gathers them, without any features that it must supply."""
    digit = instrument.point if instrument.digits is None else 10.0**-instrument.digits
    times = bars.index.to_numpy("M8[s]").astype(np.int64)
    rows = bars.assign(time=times, spread=bars.get("spread", 0) * digit)
    return rows[list(BAR_FIELDS)].to_numpy(np.float64)


def money_unit(market: Market) -> float:
    """The simulator's, in the currency of the prices."""
    return market.money_unit * market.instrument.rate


def accounts_of(records: NDArray[np.void], market: Market) -> pd.DataFrame:
    """The simulator's accounts as the graph takes them. A bar must follow each."""
    instrument = market.instrument
    money = money_unit(market)
    steps = records["steps"]
    columns = (
        market.times[records["bar"] + 1].to_numpy("M8[s]").astype(np.int64),
        records["balance"] * money,
        market.to_lots(steps) * instrument.contract_size,
        records["basis"] / np.where(steps, steps * CENTS, 1) * instrument.point,
        market.to_prices(records["stop"]) * (np.abs(records["stop"]) < FAR // 2),
        records["age"],
        (records["balance"] - records["previous_balance"]) * money,
        (records["previous_equity"] - records["previous_balance"]) * money,
        instrument.contract_size,
        instrument.lot_step,
        instrument.minimum_lots,
        instrument.maximum_lots or 1e12,
    )
    return pd.DataFrame(dict(zip(ACCOUNT_FIELDS, columns, strict=True)), dtype=np.float64)


def records_of(accounts: pd.DataFrame, rows: NDArray[np.intp], market: Market) -> NDArray[np.void]:
    """The reverse of `accounts_of`, for decisions at the closes of `rows`."""
    instrument = market.instrument
    money = money_unit(market)
    steps = (accounts["units"] / (instrument.contract_size * instrument.lot_step)).round()
    stop = accounts["stop"] / instrument.point
    previous = accounts["balance"] - accounts["balance_change"]
    columns: dict[str, Any] = {
        "bar": rows,
        "balance": accounts["balance"] / money,
        "steps": steps,
        "basis": steps * CENTS * accounts["entry"] / instrument.point,
        "stop": np.where(stop, stop, -np.sign(steps) * FAR),
        "age": accounts["age"],
        "previous_balance": previous / money,
        "previous_equity": (previous + accounts["previous_profit"]) / money,
    }
    records = np.zeros(len(rows), ACCOUNT)
    for name, values in columns.items():
        records[name] = np.rint(values)
    return records


def answers(trader: Trader, environment: Environment, records: NDArray[np.void]) -> pd.DataFrame:
    """The decisions for accounts at different bars, in order, under the graph's names."""
    market = environment.simulator.market
    passes = rollout(trader.agent, environment, records, 1)
    decided = Ledger(passes.journal()[:, 0], market).decisions.fillna(0)
    columns = {
        "wanted_units": decided["lots"].to_numpy() * market.instrument.contract_size,
        "wanted_stop": decided["stop"].to_numpy().clip(0),
        "wanted_target": decided["target"].to_numpy().clip(0),
        "forecast": passes.forecasts[:, 0],
        **dict(zip(ACTION_FIELDS, passes.actions()[:, 0].T, strict=True)),
    }
    return pd.DataFrame(columns, dtype=np.float64)


def tolerances(records: NDArray[np.void], market: Market) -> pd.DataFrame:
    """How far each of `answers` may be off by rounding: a step of its grid, and a little more."""
    instrument = market.instrument
    rows = records["bar"]
    full_steps = np.abs(records["balance"]) * instrument.risk / market.table["move"][rows]
    points = 1.5 * instrument.tick + ROUNDING * market.widest_distances()[rows]
    step = instrument.contract_size * instrument.lot_step
    columns = {
        "wanted_units": (1.5 + ROUNDING * full_steps) * step,
        **dict.fromkeys(("wanted_stop", "wanted_target"), points * instrument.point),
        **dict.fromkeys(("forecast", *ACTION_FIELDS), ROUNDING),
    }
    return pd.DataFrame(columns, dtype=np.float64)
