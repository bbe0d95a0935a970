"""What a run has learned: the inputs that its forecast rests on, and what that is worth."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rmat_cl as rc

from ..learning.agent import Agent
from ..learning.chart import Rule, describe_rule
from ..learning.gated import GatedEncoder
from ..learning.screening import MAX_INPUTS
from ..market.quotes import Market

SAMPLED_BARS = 256


def sample_windows(features: NDArray[np.float32], bars: range, window: int) -> NDArray[np.float32]:
    """[SAMPLED_BARS, window, features], from all over `bars`."""
    rows = np.random.default_rng(0).choice(bars, SAMPLED_BARS, replace=len(bars) < SAMPLED_BARS)
    return np.asarray(features[rows[:, None] + np.arange(1 - window, 1)])


def used_inputs(agent: Agent, windows: NDArray[np.float32], names: list[str]) -> pd.DataFrame:
    """The features, lags and chart rules that move the forecast most, the strongest first.

    Lag 0 is the deciding bar. `effect` is the forecast's root mean square change, in typical
    moves, when that one input is taken from another of the `windows`.
    """
    encoder = agent.encoder
    if isinstance(encoder, GatedEncoder):
        encode: Callable[[rc.Tensor], rc.Tensor] = encoder.from_inputs
        with rc.no_grad():
            values = encoder.inputs(rc.tensor(windows)).numpy()
        labels = [
            (describe_rule(each, names), 0) if isinstance(each, Rule) else (names[each[1]], each[0])
            for each in encoder.open_inputs()
        ]
        places: list[Any] = [np.s_[:, slot] for slot in range(len(labels))]
    else:  # it reads all, so take those with the steepest gradients
        encode = encoder
        values = windows
        leaf = rc.tensor(windows, requires_grad=True)
        agent.critic.forecast(encoder(leaf)).sum().backward()
        assert leaf.grad is not None
        slopes = np.abs(leaf.grad.numpy()).mean(axis=0)[::-1]
        inputs = [divmod(int(at), len(names)) for at in np.argsort(-slopes, axis=None)[:MAX_INPUTS]]
        labels = [(names[feature], lag) for lag, feature in inputs]
        places = [np.s_[:, -1 - lag, feature] for lag, feature in inputs]

    rows = []
    with rc.no_grad():
        usual = agent.critic.forecast(encode(rc.tensor(values))).numpy()
        for label, place in zip(labels, places, strict=True):
            mixed = values.copy()
            mixed[place] = np.roll(values[place], 1)
            change = agent.critic.forecast(encode(rc.tensor(mixed))).numpy() - usual
            rows.append((*label, float(np.sqrt(np.mean(change**2)))))
    table = pd.DataFrame(rows, columns=["feature", "lag", "effect"])
    return table.sort_values("effect", ascending=False, ignore_index=True)


def forecast_figures(forecasts: NDArray[np.float32], market: Market, bars: range) -> dict[str, Any]:
    """How well `forecasts`, made at the closes of `bars`, foretold the bars that can be traded.

    `chance` is the correlation that luck passes, up or down, one time in 20. `break_even` is the
    one at which a position in proportion to the forecast earns just its trading costs.
    """
    counted = market.can_trade[bars]
    forecast = pd.Series(forecasts[counted], dtype=float)
    returns = pd.Series(market.next_returns()[bars][counted], dtype=float)
    if not (forecast.std() > 0 and returns.std() > 0):
        return dict.fromkeys(("rank_correlation", "chance", "break_even"))
    costs = market.trading_costs()[bars][counted] * forecast.diff().abs()
    return {
        "rank_correlation": float(forecast.rank().corr(returns.rank())),
        "chance": 1.96 / len(forecast) ** 0.5,
        "break_even": float(costs.mean() / (forecast.std() * returns.std())),
    }


def describe_forecast(figures: Mapping[str, Any]) -> str:
    """`forecast_figures` in words."""
    found = figures["rank_correlation"]
    if found is None:
        return "The forecast did not vary."
    text = (
        f"Before costs, the forecast's rank correlation with the next bar is {found:.3f}; "
        f"chance gives up to {figures['chance']:.3f}."
    )
    if needed := figures["break_even"]:
        text += (
            f" Following its every change would break even at {needed:.3f}, "
            f"of which it reaches {max(found, 0) / needed:.0%}."
        )
    return text
