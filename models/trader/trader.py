"""A trained trader, as its run folder holds it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ..bars import split_factor
from ..bars.metadata import with_note
from ..runs.folder import section
from .learning.agent import Agent, EncoderFactory, build_agent
from .learning.features import Features, compute
from .learning.inputs import (
    BarData,
    NamedBars,
    all_features,
    match_related,
    usable_inputs,
    with_related,
)
from .learning.learner import LOSSES
from .learning.look_ahead import check_no_look_ahead
from .learning.rollout import Environment
from .learning.validation import VALIDATION_COLUMNS, best_round, with_all_columns
from .market.inference import spread_digits
from .market.instrument import Instrument
from .market.pauses import wall_clock
from .market.periods import bar_seconds, history_start, typical_price
from .market.portfolio import naming_symbol
from .market.quotes import MOVE_BARS, Market
from .market.symbols import FOREX_LOT, are_different, find_symbol, identify
from .market.terms import Terms
from .run import Description, FeatureSample, open_checkpoint

MAX_PRICE_RATIO = 5  # prices further than this factor from training's are another instrument's
# How far two feeds of one instrument may differ. A share's history is adjusted for dividends.
FEED_TOLERANCE = 0.01
SHARE_FEED_TOLERANCE = 0.1
MAX_DEVIATIONS = 6  # of a random walk, from the last price of training to the nearest of a file


@dataclass(frozen=True)
class Trader:
    """A run, opened with `Trader.load` or returned by `train`.

    Args:
        description: What run.json holds.
        agent: The checkpoint that did best on validation.
        own_features: The user's, if it was trained with any.
        losses: A row for each study step.
        validation: A row for each round: the Sharpe ratio, an interval that is widened for
            picking the best, and that ratio and lower end for the timing alone.
        symbols: The names of all that it was trained on.
    """

    description: Description
    agent: Agent
    own_features: Features | None
    losses: pd.DataFrame
    validation: pd.DataFrame
    symbols: tuple[str, ...]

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
                flag = "give --features FILE.py:FUNCTION, or " if name == "features" else ""
                raise ValueError(
                    f"{folder} was trained with its own {name}; {flag}"
                    f"in Python, Trader.load(..., {name}=...)"
                )
            if given is not None and not is_own:
                raise ValueError(
                    f"{folder} was trained with the built-in {name}; load it without your own"
                )

        agent = build_agent(description.settings, len(description.scaler.names), encoder).frozen()
        with open_checkpoint(folder) as arrays:
            description.check_owns(arrays["history.run"])
            agent.load_state_dict(agent.upgraded(section(arrays, "best")))
            losses = pd.DataFrame(arrays["history.losses"], columns=LOSSES, dtype=float)
            validation = pd.DataFrame(
                with_all_columns(arrays["history.validation"]),
                columns=VALIDATION_COLUMNS,
                dtype=float,
            )
        symbols = tuple(symbol.instrument.symbol for symbol in description.symbols)
        return cls(description, agent, features, losses, validation, symbols)

    @property
    def features(self) -> Features:
        """Makes the encoder's inputs from bars that have the closes of any related series."""
        description = self.description
        return all_features(description.settings, self.own_features, description.related)

    def on(self, symbol: str | None) -> Self:
        """A run of several symbols as one of that `symbol` alone, with its terms and scale."""
        description = self.description
        if not description.others:
            return self
        if (name := find_symbol(symbol or "", self.symbols)) is None:
            raise ValueError(
                f"the run was trained on {', '.join(self.symbols)}; name one of them with --symbol"
                + (f", or name the file after it: {symbol} is none of them" if symbol else "")
            )
        own = vars(description.symbols[self.symbols.index(name)])
        return replace(self, description=description.model_copy(update=own | {"others": []}))

    def on_each(self, symbols: Sequence[str]) -> dict[str, Self]:
        """As `on`, for each of `symbols`, no two of which may be the same."""
        for number, symbol in enumerate(symbols):
            own = find_symbol(symbol, self.symbols)
            for other in symbols[:number]:
                if own is not None and find_symbol(other, self.symbols) == own:
                    raise ValueError(f"{other} and {symbol} are both {own}; give it once")
        return {symbol: self.on(symbol) for symbol in symbols}

    def instrument_for(self, symbol: str | None) -> Instrument:
        """The run's terms. Another symbol's prices have their own currency."""
        instrument = self.instrument
        if symbol and are_different(symbol, instrument.symbol):
            return replace(instrument, symbol=symbol, quote_currency=None, exchange_rate=None)
        return instrument

    def in_digits_of(
        self, bars: pd.DataFrame, instrument: Instrument, given: Mapping[str, Any]
    ) -> Instrument:
        """`instrument`, reading the spread of `bars` in their own digits, unless `given` others."""
        if Terms(digits=given.get("digits"), point=given.get("point")).names_file_digits:
            return instrument
        settings = self.description.settings
        was_named = any(
            each.names_file_digits for each in (settings, *settings.terms_by_symbol.values())
        )
        point = instrument.point
        usual = float(instrument.spread_at(typical_price(bars) / point)) * point
        digits = spread_digits(bars, instrument.kind, instrument.digits, point, usual, was_named)
        return replace(instrument, digits=digits)

    def usable(self, data: BarData) -> pd.DataFrame:
        """Usable bars, with the extra columns that the features may read."""
        if isinstance(data, dict):
            raise ValueError("for several symbols, call backtest_portfolio or signal_portfolio")
        return usable_inputs(data, self.description.settings, self.own_features is not None)

    def with_related(self, bars: pd.DataFrame, related: NamedBars | None) -> pd.DataFrame:
        """`bars` with the closes of the `related` series, which must be those of training."""
        description = self.description
        return with_related(bars, match_related(description.related, related), description.settings)

    def check_no_look_ahead(self, bars: pd.DataFrame) -> None:
        """Refuse own features and extra columns that know the future of `bars`."""
        description = self.description
        check_no_look_ahead(bars, description.settings, self.own_features, description.related)

    @property
    def instrument(self) -> Instrument:
        """The terms that the run trades on."""
        stored = self.description.instrument
        known = identify(stored.symbol)
        is_pair = known is not None and known.kind == "forex"
        if is_pair and stored.kind == "crypto" and stored.contract_size_is_guess:
            # Format 1 took pairs such as USDTRY for coins. Lots must be the terminal's.
            lots = {"contract_size": FOREX_LOT, "lot_step": 0.01, "minimum_lots": 0.01}
            return replace(stored, kind="forex").with_terms(**lots)
        return stored

    @property
    def needs_judging(self) -> bool:
        """Whether its validation is release 0.1.0's, which a rollover or a drift could pass."""
        return len(self.validation) > 0 and bool(np.isnan(self._chosen["timing"]))

    @property
    def has_edge(self) -> bool:
        """Whether validation earned more than chance and than the market's drift, after costs."""
        return len(self.validation) > 0 and bool((self._chosen[["low", "timing_low"]] > 0).all())

    @property
    def unfinished(self) -> str:
        """A sentence if training stopped early, and otherwise nothing."""
        done = len(self.losses)
        steps = self.description.settings.steps
        if done < steps:
            return f"Training stopped at step {done:,} of {steps:,}; --resume finishes it."
        return ""

    @property
    def verdict(self) -> str:
        """What validation showed, in words."""
        return f"{self._validation_verdict()} {self.unfinished}".rstrip()

    def check_symbol(self, symbol: str) -> None:
        """Refuse a symbol, or a file's name, that is plainly of another kind than the run's."""
        own = self.instrument
        other = identify(symbol)
        named = identify(own.symbol)
        if other and other.kind not in (own.kind, named and named.kind):
            raise ValueError(
                f"{symbol} is {other.kind}, but the run has the sizes and costs of {own.kind}; "
                "train one on it"
            )

    def check_same_symbol(self, symbol: str) -> None:
        """Refuse a symbol, or a file's name, that is plainly not the run's own."""
        self.check_symbol(symbol)
        if are_different(symbol, own := self.instrument.symbol):
            raise ValueError(
                f"these are bars of {symbol}, but the run was trained on {own}; train one on them, "
                "or give --symbol if the file is named otherwise"
            )

    def check_same_markets(self, bars: Mapping[str, pd.DataFrame]) -> None:
        """Refuse bars, by name, that are not of just the symbols that the run was trained on."""
        if len(bars) != len(self.symbols):
            raise ValueError(
                f"the run was trained on {', '.join(self.symbols) or 'one symbol'}; "
                "go on with the same symbols, or train anew"
            )
        for name, own in self.on_each(list(bars)).items():
            with naming_symbol(name, len(bars)):
                own.check_same_symbol(name)
                own.check_same_prices(own.in_own_shares(bars[name]))

    def split_since_training(self, bars: pd.DataFrame) -> float:
        """New shares for each of the run's, by the splits in `bars` that its own file lacked."""
        description = self.description
        times = wall_clock(bars)
        count = int((times <= self._priced_at).sum())
        if not count:
            return 1.0
        ratios = np.unique(split_factor(bars, times[count - 1 :].to_numpy()))
        misfits = np.abs(np.log(ratios * typical_price(bars.iloc[:count]) / description.last_price))
        return float(ratios[misfits.argmin()])

    def in_own_shares(self, bars: pd.DataFrame) -> pd.DataFrame:
        """`bars` with the prices and volumes of the shares that the run was trained on."""
        if (ratio := self.split_since_training(bars)) == 1:
            return bars
        names = ("open", "high", "low", "close", "spread")
        prices = {name: bars[name] * ratio for name in names if name in bars}
        return with_note(
            bars.assign(**prices, volume=bars["volume"] / ratio),
            f"Prices and lots are those of the run's shares, each of which is now {ratio:g}.",
        )

    def check_same_prices(self, bars: pd.DataFrame) -> None:
        """Refuse bars of `other_prices`."""
        if found := self.other_prices(bars):
            raise ValueError(
                f"{found}: they are another symbol's, or adjusted for a split; train a run on "
                "them, or give bars of its own symbol that reach back into its training"
            )

    def other_prices(self, bars: pd.DataFrame) -> str:
        """Words on it, if the run's own symbol cannot have had these prices, and else nothing."""
        instrument = self.instrument
        own = self.description.last_price
        times = wall_clock(bars)
        count = min(max(int((times <= self._priced_at).sum()), MOVE_BARS), len(bars))
        price = typical_price(bars.iloc[:count])
        tolerance = SHARE_FEED_TOLERANCE if instrument.kind == "share" else FEED_TOLERANCE
        # Another clock moves the bars that are compared, and the market moves on after training.
        years = abs(times[count - 1] - self._priced_at) / pd.Timedelta(days=365.25)
        move = instrument.typical_move * instrument.point / own
        lately = bars["close"].iloc[max(count - MOVE_BARS, 0) : count].diff().std() / (price or 1)
        walk = max(move, lately) * math.sqrt(years * instrument.bars_per_year)
        tolerance += 2 * move + MAX_DEVIATIONS * walk
        if price and abs(math.log(price / own)) <= tolerance:
            return ""
        return (
            f"the bars were near {price:g} on {times[count - 1].date()}, and the run's own near "
            f"{own:g} on {self._priced_at.date()}"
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
        self._check_same_features(bars, table)
        first = max(first, needed - 1)
        cut = history_start(first, window)
        environment = Environment(
            [Market(bars, instrument.at_price(float(bars["close"].iloc[first])), cut)],
            [description.scaler(table.iloc[cut:])],
            window,
        )
        return environment, first - cut

    @property
    def _priced_at(self) -> pd.Timestamp:
        return pd.Timestamp(self.description.symbols[0].priced_at)

    @property
    def _chosen(self) -> pd.Series:
        return self.validation.iloc[best_round(self.validation.to_numpy())]

    def _validation_verdict(self) -> str:
        if self.validation.empty:
            return "No checkpoint has been validated, so there is no edge to trade."
        if self.needs_judging:
            return (
                "This run was validated by an earlier rule, which a rollover or a drift could "
                "pass, so it counts as having no edge until `rmat-cl judge RUN BARS` has judged "
                "it again on its training bars."
            )
        chosen = self._chosen
        together = f" of the {count} symbols together" if (count := len(self.symbols)) > 1 else ""
        if (chosen[["sharpe", "low", "high"]] == 0).all():
            return (
                f"Validation{together} shows no edge after costs: the policy found no gain that it "
                "could trust to cover them, and made no trade."
            )
        text = (
            f"Validation{together} shows {'an' if self.has_edge else 'no'} edge after costs: "
            f"the best checkpoint, at step {chosen['step']:,.0f}, has a Sharpe ratio of "
            f"{chosen['sharpe']:.2f} ({chosen['low']:.2f} to {chosen['high']:.2f}, "
            "allowing for the choice among checkpoints)."
        )
        if chosen["low"] > 0 and not self.has_edge:
            text += (
                " That cannot be told from the market's drift: against the same exposure held "
                f"throughout, the ratio is {chosen['timing']:.2f}, and may be as low as "
                f"{chosen['timing_low']:.2f}."
            )
        return text

    def _check_same_features(self, bars: pd.DataFrame, table: pd.DataFrame) -> None:
        """Refuse own features that make something else of the very bars of training."""
        description = self.description
        count = int((wall_clock(bars) <= self._priced_at).sum())
        if description.sample is None or not count:
            return
        now = FeatureSample.of(bars.iloc[:count], description.scaler(table.iloc[:count]))
        if now.bars != description.sample.bars:
            return
        is_same = np.isclose(now.sums, description.sample.sums, rtol=1e-4, atol=1e-2)
        if not is_same.all():
            name = description.scaler.names[int(is_same.argmin())]
            raise ValueError(
                f"feature {name!r} has other values than in training, on the same bars; "
                "give the function as it was, or train anew"
            )

    def _check_same_market(self, bars: pd.DataFrame) -> None:
        description = self.description
        seconds = bar_seconds(wall_clock(bars))
        if not 0.8 < seconds / description.bar_seconds < 1.25:
            found = pd.Timedelta(seconds=seconds)
            trained = pd.Timedelta(seconds=description.bar_seconds)
            raise ValueError(
                f"these bars last {found}, but the run was trained on bars of {trained}"
            )
        nearest = np.abs(wall_clock(bars) - self._priced_at).argmin()
        price = typical_price(bars.iloc[max(nearest - MOVE_BARS + 1, 0) : nearest + 1])
        if not 1 / MAX_PRICE_RATIO <= price / description.last_price <= MAX_PRICE_RATIO:
            raise ValueError(
                f"these bars are near {price:g}, but the run's sizes, stops and costs are for "
                f"prices near {description.last_price:g}; train a run on this instrument"
            )
