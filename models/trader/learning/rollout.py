"""Lets an agent trade. The encoder does not see the account, so it runs first, in large batches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from ...runs.loop import Progress
from ...runs.ranks import spread
from ..market.joined import join_rows
from ..market.quotes import Market
from ..market.simulator import ACTION_SIZE, Passes, Simulator
from .agent import Agent


def no_progress(done: int, total: int, status: str) -> None:
    """Show no progress."""


class Environment:
    """All that an agent meets: a simulator, and the standardised features of the same bars.

    Several markets lie end to end, in the rows of `market`.
    """

    def __init__(
        self, markets: Sequence[Market], features: Sequence[NDArray[np.float32]], window: int
    ) -> None:
        self.simulator = Simulator(*markets)
        self.market = self.simulator.joined
        self.features: NDArray[np.float32] = join_rows(features)
        self.costs: NDArray[np.float32] = self.market.per_bar(Market.trading_costs)
        table = rc.tensor(self.features)
        costs = rc.tensor(self.costs[:, None])
        lags = rc.tensor(np.arange(1 - window, 1), dtype=rc.int64)

        def windows(bars: rc.Tensor) -> rc.Tensor:
            """[bars, window, features]: each window ends with its bar."""
            return table[bars.reshape(-1, 1) + lags]

        @rc.replay
        def encode_batch(agent: Agent, bars: rc.Tensor) -> rc.Tensor:
            """The actor's view of each bar, and then the critic's forecast."""
            latent = agent.encoder(windows(bars))
            return rc.cat([agent.view(latent, costs[bars]), agent.critic.forecast(latent)], -1)

        self.windows = windows
        self.encode_batch = encode_batch  # one recording serves all rounds


class Rollout(Passes):
    """Passes that an agent made. `forecasts` are its critic's, [different starts, length]."""

    forecasts: NDArray[np.float32]


def rollout(
    agent: Agent,
    environment: Environment,
    accounts: NDArray[np.void],
    length: int,
    noise: float = 0,
    progress: Progress = no_progress,
    across_ranks: bool = False,
) -> Rollout:
    """Trade `length` bars from each account's own bar on. `noise` is added to the actor's output.

    With `across_ranks`, all ranks make this call, and share the encoding.
    """
    starts, start_of_pass = np.unique(accounts["bar"], return_inverse=True)
    passes = Rollout(environment.simulator, accounts, length)
    with rc.no_grad():
        bars = starts[:, None] + np.arange(length)
        encoded, forecasts = encode(agent, environment, bars.ravel(), progress, across_ranks)
        views = rc.tensor(encoded)
        passes.forecasts = forecasts.reshape(bars.shape)
        row_of_bar_zero = rc.tensor(start_of_pass * length - accounts["bar"], dtype=rc.int64)

        @rc.replay
        def trade_one_bar() -> None:
            view = views[row_of_bar_zero + passes.bars]
            logits = agent.logits(view, passes.observations)
            if noise:
                logits = logits + noise * rc.randn(passes.count, ACTION_SIZE)
            passes.step(agent.sized(agent.squash(logits), view, passes.observations))

        passes.observe()
        trade_one_bar.repeat(length)  # type: ignore[attr-defined]
    if not np.isfinite(passes.actions()).all():
        raise FloatingPointError("the actor's output is not finite")
    return passes


def encode(
    agent: Agent,
    environment: Environment,
    bars: NDArray[np.int64],
    progress: Progress = no_progress,
    across_ranks: bool = False,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The actor's view of each bar, and the critic's forecast.

    Batches have one size, so a signal has a backtest's bits.
    """
    size = 64 if rc.current_device().is_cpu else 512
    batches = rc.tensor(
        np.pad(bars, (0, -len(bars) % size), mode="edge").reshape(-1, size), dtype=rc.int64
    )

    def part(index: int) -> NDArray[np.float32]:
        encoded = environment.encode_batch(agent, batches[index]).numpy()
        progress(min((index + 1) * size, len(bars)), len(bars), "")
        return encoded

    indices = range(batches.shape[0])
    with rc.no_grad():
        parts = spread(part, indices) if across_ranks else list(map(part, indices))
    encoded = np.concatenate(parts)[: len(bars)]
    return encoded[:, :-1], encoded[:, -1]
