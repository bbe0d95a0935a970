"""The wanted position for the next bar, from the same code as a backtest's. No order is placed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...bars import as_bars, future_times
from ..learning.features import WARM_UP
from ..learning.rollout import rollout
from ..market.account import Account
from ..market.ledger import Ledger
from ..trader import Trader


@dataclass(frozen=True)
class Signal:
    """The position to hold from the next bar's open.

    `lots` is negative when short, and `change` is what to trade for it. A long's stop and target
    are bid prices, and a short's are ask prices.
    """

    last_bar: str
    next_bar: str
    side: str
    lots: float
    change: float
    stop: float | None
    target: float | None
    edge: bool
    reason: str


def signal(
    trader: Trader,
    bars: pd.DataFrame | NDArray[Any],
    account: Account | None = None,
    *,
    force: bool = False,
) -> Signal:
    """The decision at the close of the last of `bars`, which must all be closed.

    Args:
        trader: The run.
        bars: As `read_bars` gives them.
        account: By default flat, with the run's starting balance.
        force: Give the policy's answer even if validation showed no edge. Otherwise it is flat.
    """
    bars = as_bars(bars)
    account = account or Account()
    environment, last = trader.environment(bars, len(bars) - 1, trader.instrument)
    records = account.to_records(environment.market, last)
    steps = 0
    stop = target = None
    reason = trader.verdict
    if trader.has_edge or force:
        journal = rollout(trader.agent, environment, records, 1).journal()[0]
        steps = int(journal["order"]["steps"][0])
        if steps:
            stop, target = (
                Ledger(journal, environment.market).decisions[["stop", "target"]].iloc[0].tolist()
            )
        else:
            reason += " The policy wants less than the minimum lot."
    else:
        reason += " So the answer is flat; --force gives the policy's own."

    warm = WARM_UP + trader.description.settings.window
    if len(bars) < warm:
        reason += f" With fewer than {warm} bars, indicators may differ slightly from a backtest's."
    lots, change = environment.market.to_lots(
        np.array([steps, steps - records["steps"][0]])
    ).tolist()
    return Signal(
        last_bar=str(bars.index[-1]),
        next_bar=str(future_times(bars.index, 1)[0]),
        side=("flat", "long", "short")[np.sign(steps)],
        lots=lots,
        change=change,
        stop=stop,
        target=target,
        edge=trader.has_edge,
        reason=reason,
    )
