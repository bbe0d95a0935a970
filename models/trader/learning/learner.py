"""Research, which gathers trajectories, and study, which learns from them."""

import copy
import math

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import distributed as dist
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F

from ...runs.ranks import share_of
from ..market.simulator import Passes
from ..settings import Settings
from .agent import Agent, EncoderFactory, LagGate
from .buffer import EPISODE_LENGTH, KEPT, ReplayBuffer, Transitions
from .rollout import Environment, rollout

LOSSES = ("forecast", "critic", "actor")
SEQUENCE_LENGTH = 8  # a batch is made of runs of this many bars, so that a bar's successor needs no encoding of its own
TAU = 0.01  # the target networks average over about 1 / TAU steps
EXPLORATION = 1.0  # the deviation of research's noise, before the sigmoid
LOGIT_PENALTY = 0.02
GATE_PENALTY = 0.5  # over the root of the number of bars seen, as the noise in a lag's gradient is
HEAD_RATE, GATE_RATE = 3, 30  # learning rates, as multiples of the encoder's


class Learner:
    """`agent` takes the gradients. `target` follows it softly, and being the steadier one it also does the trading."""

    def __init__(
        self,
        environment: Environment,
        studied: range,
        settings: Settings,
        encoder: EncoderFactory | None,
    ) -> None:
        self.environment, self.studied, self.settings = environment, studied, settings
        self.agent = Agent(settings, environment.features.shape[1], encoder)
        dist.broadcast_parameters(self.agent)
        self.target = copy.deepcopy(self.agent).frozen()
        self.buffer = ReplayBuffer(environment.simulator, studied)

        self._gates = [
            module.weight for module in self.agent.modules() if isinstance(module, LagGate)
        ]
        groups = {
            1: [
                parameter
                for parameter in self.agent.encoder.parameters()
                if parameter not in set(self._gates)
            ],
            HEAD_RATE: [*self.agent.actor.parameters(), *self.agent.critic.parameters()],
            GATE_RATE: self._gates,
        }
        self.optimizer = optim.Adam(
            [
                {"params": group, "lr": rate * settings.learning_rate}
                for rate, group in groups.items()
                if group
            ]
        )
        self._returns = rc.tensor(environment.market.next_returns())
        self._stretch = rc.tensor(np.arange(SEQUENCE_LENGTH), dtype=rc.int64)

    def add_real_trades(self, actions: NDArray[np.float32]) -> None:
        """Replay `actions`, one for each bar of the market, over every episode in which they hold a position."""
        starts = self.buffer.starts
        is_holding = actions[:, 0] != actions[:, 3]
        starts = starts[is_holding[starts[:, None] + np.arange(EPISODE_LENGTH)].any(axis=1)]
        if len(starts):
            passes = Passes(
                self.environment.simulator,
                self.environment.simulator.new_accounts(starts),
                EPISODE_LENGTH,
            )
            passes.follow(actions, first_rows=starts)
            self.buffer.add(passes, real=True)

    def research(self, round_number: int) -> None:
        """Roll the noisy policy over the next few episodes of a fixed shuffle, several times each."""
        shuffled = np.random.default_rng(self.settings.seed).permutation(self.buffer.starts)
        count = min(self.settings.passes // KEPT, len(shuffled))
        starts = shuffled.take(round_number * count + np.arange(count), mode="wrap")
        accounts = self.environment.simulator.new_accounts(np.resize(starts, self.settings.passes))
        self.buffer.add(
            rollout(
                self.target,
                self.environment,
                accounts,
                EPISODE_LENGTH,
                EXPLORATION,
                across_ranks=True,
            )
        )

    @rc.replay
    def study(self) -> rc.Tensor:
        """One step, wholly on the device. Returns the LOSSES of this rank's share of the batch."""
        agent, stretches = self.agent, self.settings.batch // SEQUENCE_LENGTH
        bars = (
            rc.randint(self.studied.start, self.studied.stop - SEQUENCE_LENGTH + 1, (stretches, 1))
            + self._stretch
        )
        drawn = self.buffer.transitions(bars[:, :-1].reshape(-1).contiguous())
        share = share_of(stretches)
        if share < 1:  # every rank draws the whole batch, and studies its own stretches of it
            own = dist.shard(stretches)
            drawn = Transitions(
                *(
                    x[own.start * (SEQUENCE_LENGTH - 1) : own.stop * (SEQUENCE_LENGTH - 1)]
                    for x in drawn
                )
            )
            bars, stretches = bars[own], own.stop - own.start
        latent = agent.encoder(self.environment.windows(bars))
        by_stretch = latent.reshape(stretches, SEQUENCE_LENGTH, -1)
        now = by_stretch[:, :-1].reshape(stretches * (SEQUENCE_LENGTH - 1), 1, -1)
        following = by_stretch.detach()[:, 1:].reshape(*now.shape)

        losses = [
            F.mse_loss(agent.critic.forecast(latent), self._returns[bars.reshape(-1, 1)]),
            F.mse_loss(
                agent.critic(now, drawn.observation, drawn.action, drawn.cost),
                self._td_target(following, drawn),
            ),
            self._actor_loss(now.detach(), drawn),
        ]
        total = losses[0] + losses[1] + losses[2]
        bars_seen = min(len(self.studied), self.settings.steps * self.settings.batch)
        for gate in self._gates:
            total = total + GATE_PENALTY / math.sqrt(bars_seen) * gate.abs().sum()

        self.optimizer.zero_grad()
        total.backward()
        dist.average_gradients(agent.parameters(), share)
        nn.utils.clip_grad_norm_(agent.parameters(), 10.0)
        self.optimizer.step()
        optim.soft_update(self.target.parameters(), agent.parameters(), TAU)
        return rc.cat([loss.detach().reshape(1) for loss in losses])

    def _td_target(self, following: rc.Tensor, drawn: Transitions) -> rc.Tensor:
        """The temporal-difference target: the reward, and what the target networks expect from the next bar on."""
        target = self.target
        action = target.squash(target.actor(target.actor.market(following), drawn.next_observation))
        value: rc.Tensor = target.critic(following, drawn.next_observation, action, drawn.cost)
        return drawn.reward + self.settings.discount * value

    def _actor_loss(self, latent: rc.Tensor, drawn: Transitions) -> rc.Tensor:
        """Climb the critic's value, imitate profitable trajectories, and keep the sigmoids from saturating."""
        actor = self.agent.actor
        logits = actor(actor.market(latent), drawn.observation)
        action = self.agent.squash(logits)
        value: rc.Tensor = self.target.critic(latent, drawn.observation, action, drawn.cost)
        miss = action - drawn.action
        penalties: rc.Tensor = LOGIT_PENALTY * logits * logits + drawn.imitation * miss * miss
        return (penalties.sum(-1, keepdim=True) - value).mean()
