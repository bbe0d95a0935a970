"""Edges planted in real bars whose directions were shuffled: real volatility, wicks and volume, and one known signal.

A pattern gives the next bar's expected move, in deviations, from the 100 bars up to the deciding one.
The trader was tuned on all but HELD_OUT, which were written down first and run last: never tune on them.
TEXTBOOK has ten set-ups that were drawn by lot, of which the daily pivot shaped the trader, and six that may have.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trader_textbook import FURTHER_SET_UPS, HELD_OUT_SET_UPS, SET_UPS

PAST = 100


class Past(NamedTuple):
    z: np.ndarray  # moves, in deviations
    volume: np.ndarray  # over its recent mean
    lower: np.ndarray  # wicks, in deviations
    upper: np.ndarray
    close: np.ndarray  # log closes less the latest, in the latest deviation
    high: np.ndarray  # on the same scale
    low: np.ndarray
    hour: int
    price: float


def pin_bar(p):
    return 0.45 * (int(p.lower[-1] > 2 * abs(p.z[-1]) + 0.2) - int(p.upper[-1] > 2 * abs(p.z[-1]) + 0.2))


def engulfing(p):
    """A body that reverses the one before, and is larger, goes on."""
    return 0.35 * np.sign(p.z[-1]) * (p.z[-1] * p.z[-2] < 0 and abs(p.z[-1]) > abs(p.z[-2]))


def run_of_four(p):
    """Four bars in one direction are followed by a reversal."""
    return -0.5 * np.sign(p.z[-1]) * (abs(np.sign(p.z[-4:]).sum()) == 4)


def breakout(p):
    """A close outside the range of the 30 before it goes on."""
    return 0.35 * (int(p.close[-31:-1].max() < 0) - int(p.close[-31:-1].min() > 0))


def narrow_range(p):
    """The narrowest of five bars is followed by a move against the three before it."""
    ranges = np.abs(p.z[-5:]) + p.lower[-5:] + p.upper[-5:]
    return -0.38 * np.sign(p.z[-4:-1].sum()) * (ranges.argmin() == 4)


def volume_surge(p):
    """A move on rising volume goes on, and one on falling volume is undone."""
    return 0.17 * p.z[-1] * np.sign(p.volume[-1] - p.volume[-2])


def volatility_regime(p):
    """The last two bars go on in a lively day, and revert in a calm one."""
    return 0.12 * p.z[-2:].sum() * (1 if np.abs(p.z[-24:]).mean() > np.abs(p.z).mean() else -1)


def pullback(p):
    """A dip is bought in a rising market, and a rally is sold in a falling one."""
    trend = -np.sign(p.close[-60])
    return 0.35 * trend * (trend * p.z[-3:].sum() < -0.8)


def far_apart(p):
    return 0.19 * p.z[-7] * np.sign(p.z[-41])


def old_wick(p):
    """The longer wick of a bar half a day ago counts if the latest bar is large."""
    return 0.3 * np.sign(p.lower[-12] - p.upper[-12]) * (abs(p.z[-1]) > 0.8)


PROBES = {
    "lags": lambda p: 0.11 * p.z[-4] - 0.11 * p.z[-33],
    "product": lambda p: 0.17 * np.sign(p.z[-2]) * p.z[-3],
    "session": lambda p: 0.2 * p.z[-1] * (1 if 8 <= p.hour < 16 else -1),
    "pin bar": pin_bar,
}
_LOTS = np.random.default_rng(0x6C77D4A).permutation(list(SET_UPS)).tolist()
HELD_OUT = HELD_OUT_SET_UPS
TEXTBOOK = {name: SET_UPS[name] for name in sorted(_LOTS[:10])} | FURTHER_SET_UPS
DEVELOPMENT = {name: SET_UPS[name] for name in sorted(_LOTS[10:])} | {
    "engulfing": engulfing,
    "run of four": run_of_four,
    "breakout": breakout,
    "narrow range": narrow_range,
    "volume surge": volume_surge,
    "volatility regime": volatility_regime,
    "pullback": pullback,
    "far apart": far_apart,
    "old wick": old_wick,
    "size": lambda p: 0.25 * (abs(p.z[-1]) - 0.72),
    "shock": lambda p: -0.5 * np.sign(p.z[-2]) * (abs(p.z[-2]) > 1.5),
    "many lags": lambda p: 0.045 * p.z[-60::5] @ np.resize([1, -1, -1, 1], 12),
    "one hour": lambda p: 0.7 * np.sign(p.z[-6:].sum()) * (p.hour == 9),
    "three signs": lambda p: 0.16 * np.sign(p.z[-1] * p.z[-2] * p.z[-4]),
    "two products": lambda p: 0.12 * (p.z[-1] * p.z[-6] + np.sign(p.z[-3]) * np.sign(p.lower[-1] - p.upper[-1])),
}
# From 0.03 to 0.05 deviations a bar, where a round trip costs about 0.15.
SLOW = {
    "trend of 60 bars": lambda p: 0.004 * p.z[-60:].sum(),
    "trend of 100 bars": lambda p: 0.003 * p.z.sum(),
    "trend of 100 bars, stronger": lambda p: 0.004 * p.z.sum(),
    "return to the mean": lambda p: 0.007 * p.close.mean(),
}
# Each pattern, and whether it is traded with costs.
FAINT = {
    "product, free": (lambda p: 0.022 * np.sign(p.z[-2]) * p.z[-3], False),
    "trend, with costs": (lambda p: 0.0024 * p.z.sum(), True),
}


def rout(p):
    """A large move goes on, but one time in eight it turns into a rout, which a stop cuts short."""
    is_rout = int(p.price * 1e9) % 8 == 0  # digits that the bars do not show
    return np.sign(p.z[-1]) * (abs(p.z[-1]) > 0.8) * (-4 if is_rout else 0.9)


def with_spikes(bars, oracle, seed=0):
    """Half the bars with an edge overshoot its way by two typical moves and come back, which a target keeps."""
    spikes = 2.5 * bars["close"].diff().abs().rolling(PAST).mean().shift().fillna(0)
    spikes *= np.sign(oracle) * (np.random.default_rng([seed, 1]).random(len(bars)) < 0.5)
    return bars.assign(high=bars["high"] + spikes.clip(lower=0), low=bars["low"] + spikes.clip(upper=0)).round(5)


# Patterns that reward an exit inside the bar, and whether they get spikes.
EXITS = {"rout": (rout, False), "overshoot": (lambda p: 0.25 * np.sign(p.z[-1]) * (abs(p.z[-1]) > 0.8), True)}
PATTERNS = PROBES | HELD_OUT | TEXTBOOK | DEVELOPMENT | SLOW | {"none": lambda p: 0.0}


def planted(real, pattern, seed=0, growth=1.0):
    """The bars, and the oracle's position during each. With `growth`, the price level rises that many times."""
    opens, highs, lows, closes = (np.log(real[name].to_numpy()) for name in ("open", "high", "low", "close"))
    flip = np.random.default_rng(seed).random(len(real)) < 0.5
    move = np.where(flip, opens - closes, closes - opens)
    above = highs - np.maximum(opens, closes)
    below = np.minimum(opens, closes) - lows
    above, below = np.where(flip, below, above), np.where(flip, above, below)
    deviation = pd.Series(move**2).ewm(halflife=60).mean().shift().bfill().to_numpy() ** 0.5 + 1e-5
    volume = (real["volume"] / real["volume"].rolling(PAST, min_periods=1).mean()).to_numpy()
    lower = below / deviation
    upper = above / deviation
    hours = real.index.hour.to_numpy()

    z = move / deviation
    close = np.cumsum(move)
    level = np.log(1.2) + np.linspace(0, np.log(growth), len(real))
    edge = np.zeros(len(real))
    for t in range(PAST, len(real)):
        rows = slice(t - PAST, t)
        path = (close[rows] - close[t - 1] + (level[rows] - level[t - 1])) / deviation[t]
        opened = path - (z[rows] * deviation[rows] + (level[1] - level[0])) / deviation[t]
        high = np.maximum(opened, path) + above[rows] / deviation[t]
        low = np.minimum(opened, path) - below[rows] / deviation[t]
        candles = (z[rows].clip(-3, 3), volume[rows], lower[rows], upper[rows])
        edge[t] = pattern(Past(*candles, path, high, low, hours[t - 1], np.exp(close[t - 1] + level[t - 1])))
        z[t] += edge[t]
        close[t] = close[t - 1] + z[t] * deviation[t]

    close = close + level
    opening = np.r_[close[0], close[:-1]]
    prices = {
        "open": opening,
        "high": np.maximum(opening, close) + above,
        "low": np.minimum(opening, close) - below,
        "close": close,
    }
    return np.exp(pd.DataFrame(prices, real.index)).round(5).assign(volume=real["volume"]), edge / deviation
