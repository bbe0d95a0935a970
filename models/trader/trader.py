"""A trained trader, as its run folder holds it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ..runs.folder import section
from .learning.agent import Agent, EncoderFactory
from .learning.features import Features, bar_features, compute
from .learning.learner import LOSSES
from .learning.rollout import Environment
from .learning.validation import VALIDATION_COLUMNS, best_round
from .market.instrument import Instrument, kind_of_symbol
from .market.periods import bar_seconds, history_start, typical_price
from .market.quotes import MOVE_BARS, Market, wall_clock
from .run import Description, open_checkpoint

MAX_PRICE_RATIO = 5  # prices further than this factor from training's are another instrument's


@dataclass(frozen=True)
class Trader:
    """A run, opened with `Trader.load` or returned by `train`.

    Args:
        description: What run.json holds.
        agent: The checkpoint that did best on validation.
        features: Makes the encoder's inputs from bars.
        losses: A row for each study step.
        validation: A row for each round: the Sharpe ratio, and an interval that is widened for
            picking the best.
    """

    description: Description
    agent: Agent
    features: Features
    losses: pd.DataFrame
    validation: pd.DataFrame

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        *,
        encoder: EncoderFactory | None = None,
        features: Features | None = None,
    ) -> Self:
        """Open a run. It holds no code, so your own encoder or features must be given again.

        Args:
            folder: What `train` wrote.
            encoder: As given to `train`.
            features: As given to `train`.
        """
        folder = Path(folder)
        description = Description.load(folder)
        parts = {
            "encoder": (description.own_encoder, encoder),
            "features": (description.own_features, features),
        }
        for name, (is_own, given) in parts.items():
            if is_own and given is None:
                raise ValueError(
                    f"{folder} was trained with its own {name}; "
                    f"in Python, Trader.load(..., {name}=...)"
                )
            if given is not None and not is_own:
                raise ValueError(
                    f"{folder} was trained with the built-in {name}; load it without {name}="
                )

        agent = Agent(description.settings, len(description.scaler.names), encoder).frozen()
        with open_checkpoint(folder) as arrays:
            description.check_owns(arrays["history.run"])
            agent.load_state_dict(section(arrays, "best"))
            losses = pd.DataFrame(arrays["history.losses"], columns=LOSSES, dtype=float)
            validation = pd.DataFrame(
                arrays["history.validation"], columns=VALIDATION_COLUMNS, dtype=float
            )
        return cls(description, agent, features or bar_features, losses, validation)

    @property
    def instrument(self) -> Instrument:
        return self.description.instrument

    @property
    def has_edge(self) -> bool:
        """Whether the kept checkpoint's validation result, after costs, is more than chance."""
        return len(self.validation) > 0 and bool(self._chosen["low"] > 0)

    @property
    def verdict(self) -> str:
        """What validation showed, in words."""
        done = len(self.losses)
        steps = self.description.settings.steps
        unfinished = ""
        if done < steps:
            unfinished = f" Training stopped at step {done:,} of {steps:,}; --resume finishes it."
        if self.validation.empty:
            return f"No checkpoint has been validated, so there is no edge to trade.{unfinished}"
        chosen = self._chosen
        return (
            f"Validation shows {'an' if self.has_edge else 'no'} edge after costs: the best "
            f"checkpoint, at step {chosen['step']:,.0f}, has a Sharpe ratio of "
            f"{chosen['sharpe']:.2f} ({chosen['low']:.2f} to {chosen['high']:.2f}, "
            f"allowing for the choice among checkpoints).{unfinished}"
        )

    def check_symbol(self, symbol: str) -> None:
        """Refuse a symbol, or a file's name, that is plainly of another kind than the run's."""
        own = self.instrument
        if (kind := kind_of_symbol(symbol)) not in (None, own.kind, kind_of_symbol(own.symbol)):
            raise ValueError(
                f"{symbol} is {kind}, but the run has the sizes and costs of {own.kind}; "
                "train one on it"
            )

    def environment(
        self, bars: pd.DataFrame, first: int, instrument: Instrument
    ) -> tuple[Environment, int]:
        """The environment for deciding from row `first` on, and its first row that can decide."""
        description = self.description
        window = description.settings.window
        table, warming_up = compute(self.features, bars)
        needed = warming_up + window
        if len(bars) < needed:
            raise ValueError(
                f"{len(bars)} bars are too few: indicators and a window of {window} "
                f"need at least {needed}"
            )
        self._check_same_market(bars)
        first = max(first, needed - 1)
        cut = history_start(first, window)
        environment = Environment(
            Market(bars.iloc[cut:], instrument), description.scaler(table.iloc[cut:]), window
        )
        return environment, first - cut

    @property
    def _chosen(self) -> pd.Series:
        return self.validation.iloc[best_round(self.validation.to_numpy())]

    def _check_same_market(self, bars: pd.DataFrame) -> None:
        description = self.description
        seconds = bar_seconds(wall_clock(bars))
        if not 0.8 < seconds / description.bar_seconds < 1.25:
            found = pd.Timedelta(seconds=seconds)
            trained = pd.Timedelta(seconds=description.bar_seconds)
            raise ValueError(
                f"these bars last {found}, but the run was trained on bars of {trained}"
            )
        nearest = np.abs(wall_clock(bars) - pd.Timestamp(description.last_bar)).argmin()
        price = typical_price(bars.iloc[max(nearest - MOVE_BARS + 1, 0) : nearest + 1])
        if not 1 / MAX_PRICE_RATIO <= price / description.last_price <= MAX_PRICE_RATIO:
            raise ValueError(
                f"these bars are near {price:g}, but the run's sizes, stops and costs are for "
                f"prices near {description.last_price:g}; train a run on this instrument"
            )
