"""The networks: an encoder of the market, an actor that trades, a critic that scores actions."""

from collections.abc import Callable

import numpy as np

import rmat_cl as rc
from rmat_cl import nn
from rmat_cl.nn import functional as F

from ...runs.ranks import Arrays
from ..market.simulator import ACTION_SIZE, OBSERVATION_SIZE
from ..settings import Settings
from .chart import Chart
from .chart_rules import ChartRules
from .gated import GatedEncoder, InputAttention
from .screening import Screened
from .sizing import MAX_DOUBT, Sizing

# Given the window and the number of features, a new module from [batch, window, features] to
# [batch, any width].
EncoderFactory = Callable[[int, int], nn.Module]

LATENT = 256
HIDDEN = 64
# The actor's logits when nothing pulls on them: flat, with wide stops and targets.
RESTING_LOGITS = np.array([0, 2, 2, 0, 2, 2], np.float32)
LEVEL_BUFFERS = ("encoder.rules.day_", "encoder.rules.level_")  # which format 4 added


class LagGate(nn.Module):
    """y[t] = weight[t] × x[t]. An L1 penalty in training leaves only the useful lags.

    Args:
        window: The number of bars, each of which gets one learned factor.
    """

    def __init__(self, window: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(np.full((window, 1), 0.5, np.float32))

    def forward(self, x: rc.Tensor) -> rc.Tensor:
        return x * self.weight


def build_encoder(settings: Settings, width: int) -> nn.Module:
    if settings.model == "gated":
        gated = GatedEncoder(settings, width)
        if isinstance(gated.body, InputAttention):
            _start_near_identity(gated.body.rmat)
        return gated
    window = settings.window
    readout = [LagGate(window), nn.Flatten(), _scaled_down(nn.Linear(window * width, LATENT))]
    if settings.encoder == "linear":
        return nn.Sequential(*readout)
    if settings.encoder == "mlp":
        return nn.Sequential(*readout, nn.LeakyReLU(), nn.Linear(LATENT, LATENT))
    if width < 3:
        raise ValueError(
            f"R-MAT normalises across features and needs at least 3, not {width}; "
            "add some, or use mlp"
        )
    rmat = nn.RMAT(width, settings.key_dim, window, settings.heads, settings.layers)
    _start_near_identity(rmat)
    return nn.Sequential(rmat, *readout)


def _scaled_down(layer: nn.Linear) -> nn.Linear:
    """Start small: what random weights make of the input is noise that study must first undo."""
    layer.load_state_dict({name: 0.1 * value.numpy() for name, value in layer.state_dict().items()})
    return layer


def _start_near_identity(rmat: nn.Module) -> None:
    """Let features through at first. Ten random blocks would scramble their faint signal."""
    state = {name: value.numpy() for name, value in rmat.state_dict().items()}
    for name, value in state.items():
        if name.endswith("skip.0.weight"):
            state[name] = np.eye(len(value), dtype=np.float32)
        elif name.endswith(("skip.0.bias", "main.4.weight", "scale.2.weight", "scale.2.bias")):
            state[name] = 0.05 * value
    rmat.load_state_dict(state)


class Head(nn.Module):
    """An MLP over the latent and a few more inputs. The latent is projected once for each bar."""

    def __init__(self, latent: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.market = nn.Linear(latent, HIDDEN)
        self.inputs = nn.Linear(inputs, HIDDEN, bias=False)
        self.hidden = nn.Linear(HIDDEN, HIDDEN)
        self.output = _scaled_down(nn.Linear(HIDDEN, outputs))

    def forward(self, market: rc.Tensor, inputs: rc.Tensor) -> rc.Tensor:
        """`market` is `self.market(latent)`, and broadcasts over `inputs`."""
        joined = F.leaky_relu(market + self.inputs(inputs))
        hidden = F.linear(joined, self.hidden.weight, self.hidden.bias, activation="leaky_relu")
        output: rc.Tensor = self.output(hidden)
        return output


class Critic(nn.Module):
    """Q = position × forecast of the next bar − the cost of getting there + an MLP for the rest."""

    def __init__(self, latent: int, long_only: bool) -> None:
        super().__init__()
        self.long_only = long_only
        self.forecast = nn.Linear(latent, 1)
        self.rest = Head(latent, OBSERVATION_SIZE + ACTION_SIZE, 1)

    def forward(
        self,
        latent: rc.Tensor,
        observation: rc.Tensor,
        action: rc.Tensor,
        cost: rc.Tensor,
        can_trade: rc.Tensor,
    ) -> rc.Tensor:
        """[bars, n, 1], from latent [bars, 1, width] and n observations, actions and costs.

        Where `can_trade`, [bars, 1, 1], is 0, the action has no effect and no cost.
        """
        action = action * can_trade
        cost = cost * can_trade
        position = action[..., 0:1] - action[..., 3:4]
        if self.long_only:  # the simulator turns a short into flat
            position = position.relu()
        held = observation[..., 3:4] - observation[..., 4:5]
        rest = self.rest(self.rest.market(latent), rc.cat([observation, action], -1))
        value: rc.Tensor = position * self.forecast(latent) - cost * (position - held).abs() + rest
        return value


class Agent(nn.Module):
    """The article's agent, for `width` features. `encoder` replaces the built-in one."""

    def __init__(
        self, settings: Settings, width: int, encoder: EncoderFactory | None = None
    ) -> None:
        super().__init__()
        if isinstance(encoder, nn.Module):
            raise ValueError(
                "pass a function (window, features) that makes the encoder, "
                "so that the seed applies"
            )
        self.encoder = (
            encoder(settings.window, width) if encoder else build_encoder(settings, width)
        )
        latent = self.encoder.size if isinstance(self.encoder, GatedEncoder) else LATENT
        if encoder:
            latent = _latent_width(self.encoder, settings.window, width)
        self.actor = Head(latent, OBSERVATION_SIZE, ACTION_SIZE)
        self.critic = Critic(latent, bool(settings.long_only))
        self._resting = rc.tensor(RESTING_LOGITS)

    def view(self, latent: rc.Tensor, cost: rc.Tensor) -> rc.Tensor:
        """All that the actor needs of a bar, whatever the account. `cost` is that of trading."""
        view: rc.Tensor = self.actor.market(latent)
        return view

    def logits(self, view: rc.Tensor, observation: rc.Tensor) -> rc.Tensor:
        logits: rc.Tensor = self.actor(view, observation)
        return logits

    def sized(self, own: rc.Tensor, view: rc.Tensor, observation: rc.Tensor) -> rc.Tensor:
        """The action, from the actor's `own` squashed output."""
        return own

    def squash(self, logits: rc.Tensor) -> rc.Tensor:
        """The actor's output, from 0 to 1."""
        return (logits + self._resting).sigmoid()

    def inherit(self, earlier: "Agent") -> None:
        self.load_state_dict(earlier.state_dict())

    def upgraded(self, stored: Arrays) -> Arrays:
        """The weights of a checkpoint, as this release names them."""
        return stored

    def frozen(self) -> "Agent":
        return self.requires_grad_(False).eval()


class GatedAgent(Agent):
    """The default agent. Its volume is the one that the critic's forecast and the cost call for.

    The actor's network gives the stops and targets, within `exits`. Its volumes count only if it
    has imitated real trades, and then shift the band by as much as they earned on held-back bars.
    """

    imitates: rc.Tensor  # the share of the network's volumes that counts
    exits: rc.Tensor  # the farthest target and stop, as shares of the widest distance

    def __init__(
        self, settings: Settings, width: int, encoder: EncoderFactory | None = None
    ) -> None:
        super().__init__(settings, width, encoder)
        self.sizing = Sizing()
        self.register_buffer("imitates", rc.zeros(1))
        self.register_buffer("exits", rc.ones(2))
        _scaled_down(self.critic.forecast)

    def start_from(self, screened: Screened, drift: float, chart: Chart | None = None) -> None:
        """Begin with the forecast that screening found. The encoder must be the built-in one."""
        assert isinstance(self.encoder, GatedEncoder)
        self.encoder.stem.start_from(screened)
        if chart:
            self.encoder.rules.set(screened.rules, chart)
        weights = np.zeros((1, self.encoder.size), np.float32)
        weights[0, : len(screened.weights)] = screened.weights
        self.critic.forecast.load_state_dict({"weight": weights, "bias": np.full(1, float(drift))})
        # What passed clearly on the studied bars needs less proof on the held-back ones.
        self.sizing.set(doubt=np.clip(2 - 2 * screened.surplus, 0, MAX_DOUBT))

    def inherit(self, earlier: Agent) -> None:
        """Take its weights, but not its forecast if screening is surer, or as sure of more."""
        assert isinstance(earlier, GatedAgent)
        kept = ["imitates"]
        if isinstance(self.encoder, GatedEncoder) and isinstance(earlier.encoder, GatedEncoder):
            new = set(self.encoder.open_inputs()) - set(earlier.encoder.open_inputs())
            surer_by = earlier.sizing.doubt.item() - self.sizing.doubt.item()
            if surer_by > 0 or (new and surer_by == 0):
                kept += ["encoder.stem.", "encoder.rules.", "critic.forecast.", "sizing."]
        taken = earlier.state_dict().items()
        self.load_state_dict(
            {name: value for name, value in taken if not name.startswith(tuple(kept))}, strict=False
        )

    def upgraded(self, stored: Arrays) -> Arrays:
        """Format 3's chart rules have no levels.

        Format 2 has neither `exits` nor chart rules, and has a table of the open inputs.
        """
        blank = {"exits": np.ones(2, np.float32)}
        if isinstance(self.encoder, GatedEncoder):
            no_rules = ChartRules(self.encoder.stem.window, self.encoder.stem.width).state_dict()
            blank |= {f"encoder.rules.{name}": value.numpy() for name, value in no_rules.items()}
        added = [name for name in blank if "exits" not in stored or name.startswith(LEVEL_BUFFERS)]
        kept = {name: value for name, value in stored.items() if name != "encoder.stem.is_open"}
        return {name: blank[name] for name in added} | kept

    def view(self, latent: rc.Tensor, cost: rc.Tensor) -> rc.Tensor:
        band = self.sizing(self.critic.forecast(latent).detach(), cost)
        return rc.cat([super().view(latent, cost), band], -1)

    def logits(self, view: rc.Tensor, observation: rc.Tensor) -> rc.Tensor:
        return super().logits(view[..., :HIDDEN], observation)

    def sized(self, own: rc.Tensor, view: rc.Tensor, observation: rc.Tensor) -> rc.Tensor:
        lean = self.imitates * (own[..., 0:1] - own[..., 3:4])
        low = view[..., HIDDEN : HIDDEN + 1] + lean
        high = view[..., HIDDEN + 1 :] + lean
        held = observation[..., 3:4] - observation[..., 4:5]
        position = held.clamp(low, high).detach()
        buy = position.clamp(0, 1)
        sell = (-position).clamp(0, 0 if self.critic.long_only else 1)
        long, short = (rc.minimum(own[..., at : at + 2], self.exits) for at in (1, 4))
        return rc.cat([buy, long, sell, short], -1)


def build_agent(settings: Settings, width: int, encoder: EncoderFactory | None = None) -> Agent:
    """The agent that `settings.model` names."""
    return (GatedAgent if settings.model == "gated" else Agent)(settings, width, encoder)


def _latent_width(encoder: nn.Module, window: int, width: int) -> int:
    with rc.no_grad():
        shape: tuple[int, ...] = encoder(rc.zeros(2, window, width)).shape
    if len(shape) != 2 or shape[0] != 2:
        raise ValueError(
            f"the encoder must map [2, {window}, {width}] to [2, any width], but gave {list(shape)}"
        )
    return shape[1]
