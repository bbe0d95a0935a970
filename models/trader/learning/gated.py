"""The default encoder: a few open inputs, products of gates over them, and R-MAT across them."""

import numpy as np

import rmat_cl as rc
from rmat_cl import nn
from rmat_cl.nn import functional as F

from ..settings import Settings
from .chart import Rule
from .chart_rules import ChartRules
from .screening import (
    LINE,
    MAX_FACTORS,
    MAX_INPUTS,
    MAX_TERMS,
    OFFSETS,
    SLOPES,
    Screened,
    inputs_of,
)

UNITS = 2 * MAX_TERMS  # those that screening leaves over start at random
SPARE_SLOPE = 2.0
TOKEN_WIDTH = 16
BODY_SCALE = 0.3  # of its part of the latent, so that it learns more slowly than the stem


class GatedStem(nn.Module):
    """unit = the product of three gates, tanh(slope × (w·x + b)) + offset, over the inputs x.

    An input is one feature at one lag, or a chart rule. `start_from` opens those that screening
    found, and makes each of its terms a unit. Training then moves and turns the gates: w = start +
    turn. The slope stands apart so that a sharp gate turns as fast as a soft one.
    """

    places: rc.Tensor  # of the inputs, in the flattened window, which the rules follow
    is_used: rc.Tensor  # 0 for the places that are left over
    starts: rc.Tensor
    slopes: rc.Tensor
    means: rc.Tensor  # of the units, at the start
    scales: rc.Tensor

    def __init__(self, window: int, width: int) -> None:
        super().__init__()
        self.window = window
        self.width = width
        gates = MAX_FACTORS * UNITS
        self.turns = nn.Parameter(rc.zeros(gates, MAX_INPUTS))
        self.biases = nn.Parameter(0.5 * rc.randn(gates))
        self.offsets = nn.Parameter(np.repeat(np.array([0, 0, 1], np.float32), UNITS))
        self.register_buffer("places", rc.zeros(MAX_INPUTS, dtype=rc.int64))
        self.register_buffer("is_used", rc.zeros(MAX_INPUTS))
        self.register_buffer("starts", rc.randn(gates, MAX_INPUTS))
        self.register_buffer("slopes", rc.full((gates,), SPARE_SLOPE))
        self.register_buffer("means", rc.zeros(UNITS))
        self.register_buffer("scales", rc.ones(UNITS))

    def forward(self, inputs: rc.Tensor) -> rc.Tensor:
        mixed = F.linear(inputs, self.starts + self.turns, self.biases)
        gates = (self.slopes * mixed).tanh() + self.offsets
        first, second, third = gates.chunk(MAX_FACTORS, dim=1)
        units: rc.Tensor = (first * second * third - self.means) * self.scales
        return units

    def open_inputs(self) -> list[tuple[int, int]]:
        """The lag and the feature of each. Rules follow the features of lag 0, the deciding bar."""
        places = self.places.numpy()[self.is_used.numpy() > 0]
        bars = np.minimum(places // self.width, self.window - 1)
        lags = self.window - 1 - bars
        return list(zip(lags.tolist(), (places - bars * self.width).tolist(), strict=True))

    def start_from(self, screened: Screened) -> None:
        state = {name: value.numpy() for name, value in self.state_dict().items()}
        inputs = inputs_of(screened.terms)
        for slot, (lag, feature) in enumerate(inputs):
            state["places"][slot] = (self.window - 1 - lag) * self.width + feature
            state["is_used"][slot] = 1
        starts = state["starts"].reshape(MAX_FACTORS, UNITS, MAX_INPUTS)
        biases, offsets, slopes = (
            state[name].reshape(MAX_FACTORS, UNITS) for name in ("biases", "offsets", "slopes")
        )
        starts /= np.sqrt(len(inputs))

        # A term of fewer factors has gates that stand at 1, and can still learn.
        count = len(screened.terms)
        starts[:, :count] = 0
        biases[:, :count] = 0
        offsets[:, :count] = 1
        slopes[:, :count] = SLOPES[LINE]
        for unit, term in enumerate(screened.terms):
            for gate, (lag, feature, shape) in enumerate(term):
                starts[gate, unit, inputs.index((lag, feature))] = 1
                biases[gate, unit] = -screened.centres[feature, shape]
                offsets[gate, unit] = OFFSETS[shape]
                slopes[gate, unit] = SLOPES[shape]
        state["means"][:count] = screened.means
        state["scales"][:count] = 1 / screened.deviations
        self.load_state_dict(state)


class InputAttention(nn.Module):
    """R-MAT with a token for each input, averaged: [batch, MAX_INPUTS] to [batch, TOKEN_WIDTH]."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.direction = nn.Parameter(rc.randn(MAX_INPUTS, TOKEN_WIDTH))
        self.position = nn.Parameter(rc.randn(MAX_INPUTS, TOKEN_WIDTH))
        self.rmat = nn.RMAT(
            TOKEN_WIDTH, settings.key_dim, MAX_INPUTS, settings.heads, settings.layers
        )

    def forward(self, inputs: rc.Tensor) -> rc.Tensor:
        tokens = inputs.unsqueeze(-1) * self.direction + self.position
        pooled: rc.Tensor = self.rmat(tokens).mean(1)
        return pooled


class GatedEncoder(nn.Module):
    """[batch, window, features] to [batch, `size`]: the stem's units, then the body's output.

    Args:
        settings: `encoder` picks the body: R-MAT, an MLP or, if "linear", none.
        width: The number of features.
    """

    def __init__(self, settings: Settings, width: int) -> None:
        super().__init__()
        self.stem = GatedStem(settings.window, width)
        self.rules = ChartRules(settings.window, width)
        self.body: nn.Module | None = None
        if settings.encoder == "rmat":
            self.body = InputAttention(settings)
        elif settings.encoder == "mlp":
            self.body = nn.Sequential(
                nn.Linear(MAX_INPUTS, 64), nn.LeakyReLU(), nn.Linear(64, TOKEN_WIDTH)
            )
        self.size = UNITS + (0 if self.body is None else TOKEN_WIDTH)

    def forward(self, windows: rc.Tensor) -> rc.Tensor:
        return self.from_inputs(self.inputs(windows))

    def inputs(self, windows: rc.Tensor) -> rc.Tensor:
        """[batch, MAX_INPUTS]."""
        candidates = rc.cat([windows.flatten(1), self.rules(windows)], 1)
        return candidates[:, self.stem.places] * self.stem.is_used

    def open_inputs(self) -> list[tuple[int, int] | Rule]:
        """For each input that is used, its lag and feature, or its rule."""
        width = self.stem.width
        return [
            (lag, feature) if feature < width else self.rules.rule(feature - width)
            for lag, feature in self.stem.open_inputs()
        ]

    def from_inputs(self, inputs: rc.Tensor) -> rc.Tensor:
        units: rc.Tensor = self.stem(inputs)
        if self.body is None:
            return units
        return rc.cat([units, BODY_SCALE * self.body(inputs)], -1)
