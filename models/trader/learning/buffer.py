"""The replay buffer: the best few trajectories over each stretch of history.

Trajectories compete only with others over the same bars. Competing across history would favour the
bars on which the policy was lucky, and study would then see a market that confirms its beliefs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from ..market.simulator import ACCOUNT, ACTION_SIZE, OBSERVATION_SIZE, Passes, Simulator, launcher

EPISODE_LENGTH = 64  # bars in a trajectory
KEPT = 4  # trajectories of an episode; one more slot is for real trades
MAX_ROWS = 2048  # episodes held at once, 58 MB; in a longer history they share rows
DRAWS = 4  # (account, action) pairs for each sampled bar, before mirroring
IMITATION = 0.02  # the weight of a profitable trajectory's actions in the actor's loss
REAL_IMITATION = 1.0


class Transitions(NamedTuple):
    """Each is [bars, 2 × DRAWS, width]; kernels/trader/transitions.cl says how they are drawn."""

    observation: rc.Tensor
    next_observation: rc.Tensor
    action: rc.Tensor
    reward: rc.Tensor
    cost: rc.Tensor
    imitation: rc.Tensor


class ReplayBuffer:
    """Trajectories over the `studied` bars of `simulator`, on the host and on the device."""

    def __init__(self, simulator: Simulator, studied: Sequence[range]) -> None:
        self._simulator = simulator
        self._first_bar = studied[0].start
        # The first bar of each episode. They lie on one grid, and each within one market.
        grid = np.arange(self._first_bar, studied[-1].stop - EPISODE_LENGTH + 1, EPISODE_LENGTH)
        self.starts = np.concatenate(
            [grid[(grid >= bars.start) & (grid + EPISODE_LENGTH <= bars.stop)] for bars in studied]
        )
        slots = (min(len(grid), MAX_ROWS), KEPT + 1)
        self._state: dict[str, NDArray[Any]] = {
            "episodes": np.full(slots[0], -1, np.int64),
            "weights": np.full(slots, -1, np.float32),
            "accounts": np.zeros((*slots, EPISODE_LENGTH, ACCOUNT.itemsize // 8), np.int64),
            "actions": np.zeros((*slots, EPISODE_LENGTH, ACTION_SIZE), np.float32),
            "balances": np.zeros(slots, np.int64),  # at the end
        }
        self._on_device = {
            name: rc.tensor(self._state[name], dtype=self._state[name].dtype)
            for name in ("episodes", "weights", "accounts", "actions")
        }

    def add(self, passes: Passes, real: bool = False) -> None:
        """Keep each pass that is among the best of its episode. Real trades are never displaced."""
        state = self._state
        journal = passes.journal()
        actions = passes.actions()
        accounts = np.ascontiguousarray(journal["before"])[..., None].view(np.int64)
        episodes = (journal["before"]["bar"][:, 0] - self._first_bar) // EPISODE_LENGTH
        for index, (episode, balance) in enumerate(
            zip(episodes, journal["balance"][:, -1], strict=True)
        ):
            row = episode % len(state["episodes"])
            if state["episodes"][row] != episode:
                if state["weights"][row, KEPT] >= 0 and not real:
                    continue
                state["episodes"][row] = episode
                state["weights"][row] = -1

            is_filled = state["weights"][row, :KEPT] >= 0
            is_better = is_filled & (state["balances"][row, :KEPT] >= balance)
            slot = KEPT if real else int(is_better.sum())
            if slot == KEPT and not real:
                continue
            is_profitable = balance > journal["before"]["balance"][index, 0]
            weight = (REAL_IMITATION if real else IMITATION) * is_profitable
            new = {
                "weights": weight,
                "accounts": accounts[index],
                "actions": actions[index],
                "balances": balance,
            }
            for name, value in new.items():
                slots = state[name][row]
                slots[slot + 1 : KEPT] = slots[slot : KEPT - 1]
                slots[slot] = value
        self._upload()

    def transitions(self, bars: rc.Tensor) -> Transitions:
        """Simulate one bar on from each of `bars`, on the device."""
        samples = bars.shape[0]
        widths = (OBSERVATION_SIZE, OBSERVATION_SIZE, ACTION_SIZE, 1, 1, 1)
        batch = Transitions(*(rc.empty(samples, 2 * DRAWS, width) for width in widths))
        sample = launcher(
            "trader/transitions.cl",
            "transitions",
            samples * 2 * DRAWS,
            episode=EPISODE_LENGTH,
            kept=KEPT,
        )
        stored = self._on_device
        sample(
            **self._simulator.tables,
            episodes=stored["episodes"],
            stored_weights=stored["weights"],
            stored_accounts=stored["accounts"],
            stored_actions=stored["actions"],
            sampled_bars=bars,
            randoms=rc.rand(samples, DRAWS, 2 * ACTION_SIZE + 1),
            observations=batch.observation,
            next_observations=batch.next_observation,
            actions=batch.action,
            rewards=batch.reward,
            costs=batch.cost,
            imitation=batch.imitation,
            samples=samples,
            draws=DRAWS,
            rows=len(stored["episodes"]),
            first_bar=self._first_bar,
        )
        return batch

    def state_dict(self) -> dict[str, NDArray[Any]]:
        return self._state

    def load_state_dict(self, state: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self._state.items():
            if name not in state or state[name].shape != array.shape:
                raise ValueError(f"the buffer's {name} must have the shape {array.shape}")
            array[...] = state[name]
        # The kernel indexes bars with what the stored accounts say.
        bars = (
            self._first_bar
            + EPISODE_LENGTH * self._state["episodes"][:, None, None]
            + np.arange(EPISODE_LENGTH)
        )
        if (self._state["accounts"][..., 0] != bars)[self._state["weights"] >= 0].any():
            raise ValueError("the buffer's trajectories are not over the bars that it says")
        self._upload()

    def _upload(self) -> None:
        for name, tensor in self._on_device.items():
            tensor.copy_(rc.tensor(self._state[name], dtype=tensor.dtype))
