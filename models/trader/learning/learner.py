"""The article's two phases: research collects trajectories, and study updates the networks."""

import copy
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import distributed as dist
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F

from ...runs.ranks import share_of
from ..market.returns import pool
from ..market.simulator import Passes
from ..settings import Settings
from .agent import Agent, EncoderFactory, GatedAgent, LagGate, build_agent
from .buffer import EPISODE_LENGTH, KEPT, ReplayBuffer, Transitions
from .chart import Chart
from .exits import best_exits
from .gated import GatedEncoder
from .rollout import Environment, encode, rollout
from .screening import screen
from .sizing import MAX_DOUBT, belief, t_statistic
from .targets import Targets, weighted_targets
from .validation import trade

LOSSES = ("forecast", "critic", "actor")
# A batch is made of runs of this many bars, so that a bar's successor is encoded already.
SEQUENCE_LENGTH = 8
TAU = 0.01  # the target networks average over about 1 / TAU steps
EXPLORATION = 1.0  # the deviation of research's noise, before the sigmoid
LOGIT_PENALTY = 0.02
GATE_PENALTY = 0.5  # over the root of the number of bars seen, as the noise in a lag's gradient is
# Learning rates, as multiples of the encoder's.
HEAD_RATE = 3
GATE_RATE = 30
STEM_RATE = 30
# The gated encoder learns at its full rate if screening passed by this many standard errors. A
# faint edge cannot pay for more parameters, and stays near what screening found.
CLEAR_SURPLUS = 5.0
# Scaled as GATE_PENALTY: on the forecast's weights, and on how far the stem's gates have turned.
READOUT_PENALTY = 2.0
TURN_PENALTY = 0.4


class Learner:
    """`agent` takes the gradients. `target` is its moving average, and does the trading."""

    def __init__(
        self,
        environment: Environment,
        studied: Sequence[range],
        settings: Settings,
        encoder: EncoderFactory | None,
        chart: Chart | None = None,
    ) -> None:
        self.environment = environment
        self.studied = studied
        self.settings = settings
        self._chart = chart
        self.agent = build_agent(settings, environment.features.shape[1], encoder)
        targets = self._forecast_targets()
        self._pace = self._start_from_screening(targets, chart)
        self._has_real_trades = False
        dist.broadcast_parameters(self.agent)
        self.target = copy.deepcopy(self.agent).frozen()
        self.buffer = ReplayBuffer(environment.simulator, studied)

        self._gates: list[rc.Tensor] = [
            module.weight for module in self.agent.modules() if isinstance(module, LagGate)
        ]
        self.optimizer = optim.Adam(
            [
                {"params": group, "lr": rate * settings.learning_rate}
                for rate, group in self._parameter_groups()
                if group
            ]
        )
        self._targets = rc.tensor(targets.values)
        self._weights = rc.tensor(targets.weights)
        self._can_trade = rc.tensor(environment.market.can_trade.astype(np.float32))
        self._offsets = rc.tensor(np.arange(SEQUENCE_LENGTH), dtype=rc.int64)
        # The bars with which a sequence can start.
        firsts = [bars[: 1 - SEQUENCE_LENGTH] for bars in studied]
        self._firsts = rc.tensor(np.concatenate(firsts), dtype=rc.int64)

    def _forecast_targets(self) -> Targets:
        market = self.environment.market
        if not isinstance(self.agent, GatedAgent):
            return Targets(market.next_returns(), market.can_trade.astype(np.float32))
        rows = self._tradable(self.studied)
        if len(rows) < 2:
            raise ValueError("no studied bar can be traded; allow more hours, or use other bars")
        return weighted_targets(market.next_returns(), market.can_trade, market.moments, rows)

    def _start_from_screening(self, targets: Targets, chart: Chart | None) -> float:
        """Open the gated encoder's inputs. Returns a factor for the forecast's learning rates."""
        agent = self.agent
        if not isinstance(agent, GatedAgent):
            return 1
        values, weights = (each[np.concatenate(self.studied)] for each in targets)
        drift = float(values @ weights / (weights @ weights))
        agent.sizing.set(drift=drift)
        if not isinstance(agent.encoder, GatedEncoder):
            return 1
        screened = screen(
            self.environment.features,
            targets,
            self.environment.market.moments,
            self.studied,
            self.settings.window,
            chart,
        )
        agent.start_from(screened, drift, chart)
        return dist.all_gather(float(np.clip(screened.surplus / CLEAR_SURPLUS, 0.1, 1)) ** 2)[0]

    def _parameter_groups(self) -> list[tuple[float, list[rc.Tensor]]]:
        """Each with its learning rate, as a multiple of the setting."""
        agent = self.agent
        encoder = agent.encoder
        if isinstance(encoder, GatedEncoder):
            return [
                (self._pace, list(encoder.body.parameters()) if encoder.body else []),
                (self._pace * STEM_RATE, list(encoder.stem.parameters())),
                (self._pace * HEAD_RATE, list(agent.critic.forecast.parameters())),
                (HEAD_RATE, [*agent.actor.parameters(), *agent.critic.rest.parameters()]),
            ]
        gates = set(self._gates)
        return [
            (1, [parameter for parameter in encoder.parameters() if parameter not in gates]),
            (HEAD_RATE, [*agent.actor.parameters(), *agent.critic.parameters()]),
            (GATE_RATE, self._gates),
        ]

    def _tradable(self, spans: Sequence[range]) -> NDArray[np.int64]:
        rows = np.concatenate(spans)
        return np.asarray(rows[self.environment.market.can_trade[rows]])

    def start_from(self, earlier: Agent) -> None:
        """Take the weights of an agent of the same shape."""
        self.agent.inherit(earlier)
        if self._chart and isinstance(self.agent.encoder, GatedEncoder):
            self.agent.encoder.rules.read_with(self._chart)  # the earlier run had other scalers
        self.target.load_state_dict(self.agent.state_dict())

    def calibrate(self, held_back: Sequence[range]) -> None:
        """Fit the gated agent's sizes, stops and targets to the `held_back` bars."""
        policy = self.target
        environment = self.environment
        rows = self._tradable(held_back)
        if not (
            isinstance(self.agent, GatedAgent) and isinstance(policy, GatedAgent) and len(rows)
        ):
            return
        policy.sizing.calibrate(
            encode(policy, environment, rows, across_ranks=True)[1],
            environment.market.next_returns()[rows],
            environment.costs[rows],
            environment.market.moments[rows],
        )
        policy.exits.fill_(1)
        if self._has_real_trades:
            policy.imitates.fill_(self._earned_by_imitation(policy, held_back))
        if policy.sizing.gain.item() or policy.imitates.item():
            policy.exits.copy_(rc.tensor(best_exits(policy, environment, held_back)))
        self.agent.sizing.load_state_dict(policy.sizing.state_dict())
        self.agent.imitates.copy_(policy.imitates)
        self.agent.exits.copy_(policy.exits)

    def _earned_by_imitation(self, policy: GatedAgent, held_back: Sequence[range]) -> float:
        """The share of the imitated volumes to trade, by what they add after costs and drift."""
        gains = []
        for share in (1, 0):
            policy.imitates.fill_(share)
            traded = [trade(policy, self.environment, bars) for bars in held_back]
            moments, _, timing = map(np.concatenate, zip(*traded, strict=True))
            gains.append(pool(moments, timing))
        return belief(t_statistic(gains[0] - gains[1]), MAX_DOUBT)

    def add_real_trades(self, actions: NDArray[np.float32]) -> None:
        """Replay `actions`, one for each bar, over every episode in which they hold a position."""
        starts = self.buffer.starts
        is_holding = actions[:, 0] != actions[:, 3]
        starts = starts[is_holding[starts[:, None] + np.arange(EPISODE_LENGTH)].any(axis=1)]
        if len(starts):
            simulator = self.environment.simulator
            passes = Passes(simulator, simulator.new_accounts(starts), EPISODE_LENGTH)
            passes.follow(actions, first_rows=starts)
            self.buffer.add(passes, real=True)
            self._has_real_trades = True

    def research(self, round_number: int) -> None:
        """Roll out the noisy policy, several times, on the next episodes of a fixed shuffle."""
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
        agent = self.agent
        sequences = self.settings.batch // SEQUENCE_LENGTH
        transitions = SEQUENCE_LENGTH - 1  # in a sequence
        firsts = self._firsts[rc.randint(0, self._firsts.shape[0], (sequences, 1))]
        bars = firsts + self._offsets
        batch = self.buffer.transitions(bars[:, :-1].reshape(-1).contiguous())
        share = share_of(sequences)
        if share < 1:  # every rank draws the whole batch, and studies its own sequences of it
            own = dist.shard(sequences)
            rows = slice(own.start * transitions, own.stop * transitions)
            batch = Transitions(*(tensor[rows] for tensor in batch))
            bars = bars[own]
            sequences = own.stop - own.start
        encoded = agent.encoder(self.environment.windows(bars))
        by_sequence = encoded.reshape(sequences, SEQUENCE_LENGTH, -1)
        latent = by_sequence[:, :-1].reshape(sequences * transitions, 1, -1)
        next_latent = by_sequence.detach()[:, 1:].reshape(*latent.shape)

        by_bar = self._can_trade[bars]
        can_trade = by_bar[:, :-1].reshape(-1, 1, 1)
        next_can_trade = by_bar[:, 1:].reshape(-1, 1, 1)

        forecast = agent.critic.forecast(encoded) * self._weights[bars.reshape(-1, 1)]
        value = agent.critic(latent, batch.observation, batch.action, batch.cost, can_trade)
        losses = [
            F.mse_loss(forecast, self._targets[bars.reshape(-1, 1)]),
            F.mse_loss(value, self._td_target(next_latent, batch, next_can_trade)),
            self._actor_loss(latent.detach(), batch, can_trade),
        ]
        total = losses[0] + losses[1] + losses[2]
        bars_seen = min(sum(map(len, self.studied)), self.settings.steps * self.settings.batch)
        for gate in self._gates:
            total = total + GATE_PENALTY / math.sqrt(bars_seen) * gate.abs().sum()
        if isinstance(agent.encoder, GatedEncoder):
            readout = READOUT_PENALTY * agent.critic.forecast.weight.abs().sum()
            turns = TURN_PENALTY * agent.encoder.stem.turns.abs().sum()
            total = total + (readout + turns) / math.sqrt(bars_seen)

        self.optimizer.zero_grad()
        total.backward()
        dist.average_gradients(agent.parameters(), share)
        nn.utils.clip_grad_norm_(agent.parameters(), 10.0)
        self.optimizer.step()
        optim.soft_update(self.target.parameters(), agent.parameters(), TAU)
        return rc.cat([loss.detach().reshape(1) for loss in losses])

    def _td_target(
        self, next_latent: rc.Tensor, batch: Transitions, can_trade: rc.Tensor
    ) -> rc.Tensor:
        """reward + discount × what the target networks expect from the next bar on."""
        target = self.target
        observation = batch.next_observation
        view = target.view(next_latent, batch.cost[:, :1])
        action = target.sized(target.squash(target.logits(view, observation)), view, observation)
        value: rc.Tensor = target.critic(next_latent, observation, action, batch.cost, can_trade)
        return batch.reward + self.settings.discount * value

    def _actor_loss(self, latent: rc.Tensor, batch: Transitions, can_trade: rc.Tensor) -> rc.Tensor:
        """Climb the critic's value, imitate profitable trajectories, and keep logits small."""
        agent = self.agent
        view = agent.view(latent, batch.cost[:, :1])
        logits = agent.logits(view, batch.observation)
        output = agent.squash(logits)
        action = agent.sized(output, view, batch.observation)
        value: rc.Tensor = self.target.critic(
            latent, batch.observation, action, batch.cost, can_trade
        )
        miss = output - batch.action
        penalties: rc.Tensor = LOGIT_PENALTY * logits * logits + batch.imitation * miss * miss
        return (penalties.sum(-1, keepdim=True) - value).mean()
