"""Launches the simulator: many passes over the same bars, side by side on the device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import rmat_cl as rc

from .quotes import Market

OBSERVATION_SIZE = 12
ACTION_SIZE = 6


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


def launch(template: str, name: str, items: int, arguments: Sequence[Any], **values: Any) -> None:
    """Run a kernel with one work-item for each of `items`."""
    group = 1 if rc.current_device().is_cpu else 32
    rc.kernel(template, name, group=group, **values)(-(-items // group), *arguments)


class Simulator:
    """A market on the device."""

    def __init__(self, market: Market) -> None:
        self.market = market
        self.tables = (
            to_device(market.table),
            rc.tensor(market.clocks),
            rc.tensor(market.terms, dtype=rc.int64),
        )

    def new_accounts(self, starts: ArrayLike) -> NDArray[np.void]:
        """Flat accounts with the starting balance, at the close of each of the bars `starts`."""
        accounts = np.zeros(np.size(starts), ACCOUNT)
        accounts["bar"] = starts
        for name in ("balance", "previous_balance", "previous_equity"):
            accounts[name] = self.market.balance
        return accounts

    def play(self, decisions: NDArray[Any], start: int) -> NDArray[np.void]:
        """The journal of one pass that makes a decision at each bar's close from `start` on.

        Decisions are actions, [bars, 6] floats, or orders, [bars, 3] integers: the wanted position in lot steps, and
        the distances of target and stop in points, 0 for none.
        """
        passes = Passes(self, self.new_accounts(start), len(decisions))
        passes.follow(decisions, first_rows=[0])
        journal: NDArray[np.void] = passes.journal()[0]
        return journal


class Passes:
    """Accounts that each trade `length` bars, and close what they still hold at the end."""

    def __init__(
        self, simulator: Simulator, accounts: NDArray[np.void], length: int, journal: bool = True
    ) -> None:
        starts, bars = accounts["bar"], len(simulator.market.times)
        if starts.min() < 0 or starts.max() + length > bars:
            raise ValueError(
                f"passes over bars {starts.min()} to {starts.max() + length} leave the market's {bars}"
            )
        self.count, self.length = len(accounts), length
        self.observations = rc.zeros(self.count, OBSERVATION_SIZE)
        self._simulator, self._keeps_journal = simulator, journal
        self._accounts = to_device(accounts)
        self.bars = self._accounts[:, 0]  # where each pass has got to
        self._starts = rc.tensor(starts.copy(), dtype=rc.int64)
        self._own_rows = rc.tensor(np.arange(self.count), dtype=rc.int64)
        kept = (self.count, length) if journal else (1, 1)
        self._entries = rc.zeros(*kept, ENTRY.itemsize // 8, dtype=rc.int64)
        self._actions = rc.zeros(*kept, ACTION_SIZE)

    def look(self) -> None:
        """Fill `observations` without trading."""
        self._launch(self._actions[0], self._own_rows, 0)

    def step(self, actions: rc.Tensor) -> None:
        """Trade one bar with an action for each pass, and update `observations`."""
        self._launch(actions, self._own_rows, 1)

    def follow(self, decisions: NDArray[Any], first_rows: ArrayLike) -> None:
        """Trade to the end. Each pass reads `decisions` (see `Simulator.play`) from its own row on, in a circle."""
        scripted = decisions.dtype.kind == "i"
        if decisions.shape[1:] != (3 if scripted else ACTION_SIZE,):
            raise ValueError(
                f"decisions must be [bars, 6] floats or [bars, 3] integers, not {decisions.shape}"
            )
        rows = rc.tensor(np.broadcast_to(first_rows, self.count) % len(decisions), dtype=rc.int64)
        self._launch(
            rc.tensor(decisions, dtype=rc.int64 if scripted else rc.float32), rows, self.length
        )

    def accounts(self) -> NDArray[np.void]:
        return self._accounts.numpy().view(ACCOUNT)[..., 0]

    def journal(self) -> NDArray[np.void]:
        """[passes, length] of ENTRY."""
        return self._entries.numpy().view(ENTRY)[..., 0]

    def actions(self) -> NDArray[np.float32]:
        """[passes, length, 6]."""
        return self._actions.numpy()

    def _launch(self, decisions: rc.Tensor, first_rows: rc.Tensor, bars: int) -> None:
        arguments = (
            *self._simulator.tables,
            *(
                self._accounts,
                self.observations,
                decisions,
                first_rows,
                self._starts,
                self._entries,
                self._actions,
            ),
            *(self.count, decisions.shape[0], bars, self.length),
        )
        scripted = decisions.dtype == rc.int64
        launch(
            "trader/simulator.cl",
            "simulate",
            self.count,
            arguments,
            scripted=scripted,
            journal=self._keeps_journal,
        )
