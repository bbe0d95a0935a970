"""Launches the simulator: many passes over the same bars, side by side on the device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import rmat_cl as rc

from .joined import JoinedMarket
from .quotes import Market

OBSERVATION_SIZE = 12
ACTION_SIZE = 6
MAX_BARS_PER_LAUNCH = 4096  # a pass goes bar by bar, and a long launch trips a display's watchdog


def _integers(*names: str) -> list[tuple[str, Any]]:
    return [(name, "i8") for name in names]


# The structures of kernels/trader/account.cl.
ACCOUNT = np.dtype(
    _integers(
        "bar", "balance", "steps", "basis", "stop", "age", "previous_balance", "previous_equity"
    )
)
ORDER = np.dtype(_integers("steps", "stop", "target"))
FILL = np.dtype(_integers("steps", "price", "profit", "commission", "spread", "slippage"))
ENTRY = np.dtype(
    [
        ("before", ACCOUNT),
        ("order", ORDER),
        ("swap", "i8"),
        *((name, FILL) for name in ("reduce", "add", "exit")),
        *_integers("exit_reason", "balance", "equity"),
    ]
)
EXIT_REASONS = ("order", "stop", "target", "stop-out", "end")


def position_actions(positions: NDArray[np.floating]) -> NDArray[np.float32]:
    """Actions for positions from -1 to 1, with the widest stop and target."""
    actions = np.ones((len(positions), ACTION_SIZE), np.float32)
    actions[:, 0] = positions.clip(0, 1)
    actions[:, 3] = (-positions).clip(0, 1)
    return actions


def to_device(records: NDArray[np.void]) -> rc.Tensor:
    """An array of structures as a tensor with one more axis."""
    return rc.tensor(np.ascontiguousarray(records)[..., None].view(np.int64), dtype=rc.int64)


def launcher(template: str, name: str, items: int, **values: Any) -> Callable[..., None]:
    """A kernel with one work-item for each of `items`. Call it with named arguments."""
    group = 1 if rc.current_device().is_cpu else 32
    return partial(rc.kernel(template, name, group=group, **values), rc.ceil_div(items, group))


class Simulator:
    """Markets on the device. Bars are rows of `joined`; the first `market` keeps its own rows."""

    def __init__(self, market: Market, *others: Market) -> None:
        self.market = market
        self.joined = joined = JoinedMarket([market, *others])
        self.tables = {
            "bar_table": to_device(joined.table),
            "clocks": rc.tensor(joined.clocks),
            "term_table": rc.tensor(joined.terms, dtype=rc.int64),
        }

    def new_accounts(self, starts: ArrayLike) -> NDArray[np.void]:
        """Flat accounts with the starting balance, at the close of each of the bars `starts`."""
        accounts = np.zeros(np.size(starts), ACCOUNT)
        accounts["bar"] = starts
        balances = np.array([market.balance for market in self.joined.markets])
        for name in ("balance", "previous_balance", "previous_equity"):
            accounts[name] = balances[
                self.joined.table["market"].take(accounts["bar"], mode="clip")
            ]
        return accounts

    def play(self, decisions: NDArray[Any], start: int) -> NDArray[np.void]:
        """The journal of one pass that makes a decision at each bar's close from `start` on.

        Decisions are actions, [bars, 6] floats, or orders, [bars, 3] integers: the wanted position
        in lot steps, and the distances of target and stop in points, 0 for none.
        """
        passes = Passes(self, self.new_accounts(start), len(decisions))
        passes.follow(decisions, first_rows=[0])
        journal: NDArray[np.void] = passes.journal()[0]
        return journal


class Passes:
    """Accounts that each trade `length` bars, and close what they still hold at the end.

    Args:
        simulator: The market.
        accounts: One for each pass, at its own bar.
        length: The bars to trade.
        journal: Whether to keep every bar's account, events and action.
    """

    def __init__(
        self, simulator: Simulator, accounts: NDArray[np.void], length: int, journal: bool = True
    ) -> None:
        starts = accounts["bar"]
        bars = len(simulator.joined.table) - 1
        if starts.min() < 0 or starts.max() + length > bars:
            raise ValueError(
                f"passes over bars {starts.min()} to {starts.max() + length} "
                f"leave the market's {bars}"
            )
        self.count = len(accounts)
        self.length = length
        self.observations = rc.zeros(self.count, OBSERVATION_SIZE)
        self._simulator = simulator
        self._keeps_journal = journal
        self._accounts = to_device(accounts)
        self.bars = self._accounts[:, 0]  # where each pass has got to
        self._starts = rc.tensor(starts.copy(), dtype=rc.int64)
        self._own_rows = rc.tensor(np.arange(self.count), dtype=rc.int64)
        kept = (self.count, length) if journal else (1, 1)
        self._entries = rc.zeros(*kept, ENTRY.itemsize // 8, dtype=rc.int64)
        self._actions = rc.zeros(*kept, ACTION_SIZE)

    def observe(self) -> None:
        """Fill `observations` without trading."""
        self._launch(self._actions[0], self._own_rows, 0)

    def step(self, actions: rc.Tensor) -> None:
        """Trade one bar with an action for each pass, and update `observations`."""
        self._launch(actions, self._own_rows, 1)

    def follow(self, decisions: NDArray[Any], first_rows: ArrayLike) -> None:
        """Trade to the end. Each pass reads `decisions` from its own row on, wrapping around."""
        scripted = decisions.dtype.kind == "i"
        if decisions.shape[1:] != (3 if scripted else ACTION_SIZE,):
            raise ValueError(
                f"decisions must be [bars, 6] floats or [bars, 3] integers, not {decisions.shape}"
            )
        table = rc.tensor(decisions, dtype=rc.int64 if scripted else rc.float32)
        for done in range(0, max(self.length, 1), MAX_BARS_PER_LAUNCH):
            rows = (np.broadcast_to(first_rows, self.count) + done) % len(decisions)
            self._launch(table, rc.tensor(rows, dtype=rc.int64), MAX_BARS_PER_LAUNCH)

    def accounts(self) -> NDArray[np.void]:
        return self._accounts.numpy().view(ACCOUNT)[..., 0]

    def journal(self) -> NDArray[np.void]:
        """[passes, length] of ENTRY."""
        return self._entries.numpy().view(ENTRY)[..., 0]

    def actions(self) -> NDArray[np.float32]:
        """[passes, length, 6]."""
        return self._actions.numpy()

    def _launch(self, decisions: rc.Tensor, first_rows: rc.Tensor, bars: int) -> None:
        simulate = launcher(
            "trader/simulator.cl",
            "simulate",
            self.count,
            scripted=decisions.dtype == rc.int64,
            journal=self._keeps_journal,
        )
        simulate(
            **self._simulator.tables,
            accounts=self._accounts,
            observations=self.observations,
            decisions=decisions,
            first_rows=first_rows,
            starts=self._starts,
            entries=self._entries,
            actions_taken=self._actions,
            passes=self.count,
            rows=decisions.shape[0],
            count=bars,
            length=self.length,
        )
