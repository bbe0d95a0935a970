"""Set-ups from the chapters of any book on technical analysis, as patterns for trader_patterns.py.

Each gives a direction. Its strength is set by how often it occurs, so that all are about equally worth finding.
"""

import numpy as np


def both_ways(is_bullish):
    """1 for the set-up, and -1 for its mirror image."""

    def direction(p):
        mirrored = p._replace(z=-p.z, lower=p.upper, upper=p.lower, close=-p.close, high=-p.low, low=-p.high)
        return int(is_bullish(p)) - int(is_bullish(mirrored))

    return direction


@both_ways
def inside_bar_break(p):
    """A bar lies within the one before, and the next closes above it."""
    return p.high[-2] < p.high[-3] and p.low[-2] > p.low[-3] and p.high[-2] < 0


@both_ways
def morning_star(p):
    """A falling bar, a small one, and a rising one."""
    return p.z[-3] < -0.4 and abs(p.z[-2]) < 0.5 and p.z[-1] > 0.4


@both_ways
def outside_bar(p):
    """A bar passes both ends of the one before, and rises."""
    return p.high[-1] > p.high[-2] and p.low[-1] < p.low[-2] and p.z[-1] > 0


@both_ways
def marubozu(p):
    """A rising bar is nearly all body."""
    return p.z[-1] > 2.5 * (p.lower[-1] + p.upper[-1])


@both_ways
def higher_highs_and_lows(p):
    return (np.diff(p.high[-3:]) > 0).all() and (np.diff(p.low[-3:]) > 0).all()


@both_ways
def fair_value_gap(p):
    """The latest low is above the high of two bars before, and the gap draws the price back."""
    return p.high[-1] < p.low[-3]


@both_ways
def average_cross(p):
    """The mean of 10 closes has passed that of 30 within three bars."""
    return p.close[-10:].mean() > p.close[-30:].mean() and p.close[-13:-3].mean() < p.close[-33:-3].mean()


@both_ways
def false_break(p):
    """The low undercuts those of 12 bars, and the close is back above them."""
    return p.low[-1] < p.low[-13:-1].min() < 0


@both_ways
def double_bottom(p):
    """The lows of the last 5 bars test those of the 35 before, and the price has left them."""
    return abs(p.low[-5:].min() - p.low[-40:-5].min()) < 0.7 and p.low[-5:].min() < -0.7


@both_ways
def retracement(p):
    """A rise within 50 bars has given back between 38% and 62%."""
    high = p.high[-50:]
    low = p.low[-50:]
    return high.argmax() > low.argmin() and 0.38 < high.max() / (high.max() - low.min()) < 0.62


@both_ways
def flag(p):
    """A sharp rise, and then five bars that go nowhere."""
    return p.close[-6] - p.close[-12] > 2 and abs(p.close[-6]) < 1.2


@both_ways
def bollinger_band(p):
    """A close two deviations under the mean of 20 returns."""
    return p.close[-20:].mean() > 2 * p.close[-20:].std()


@both_ways
def squeeze(p):
    """Ten bars span under 22% of what sixty do, and the close is above their mean."""
    return np.ptp(p.close[-10:]) < 0.22 * np.ptp(p.close[-60:]) and p.close[-10:].mean() < 0


@both_ways
def stochastic_turn(p):
    """The close was in the lowest fifth of 14 bars' range, and has risen."""
    lowest = p.low[-15:-1].min()
    return p.close[-2] - lowest < 0.2 * (p.high[-15:-1].max() - lowest) and p.z[-1] > 0


@both_ways
def momentum_divergence(p):
    """The price falls to lower closes, but more slowly than before."""
    return p.close[-21] - p.close[-11] > p.close[-11] > 0


@both_ways
def volume_divergence(p):
    """The price has fallen over 12 bars, while on-balance volume has risen."""
    return p.close[-13] > 0 and np.sign(p.z[-12:]) @ p.volume[-12:] > 0


@both_ways
def selling_climax(p):
    """Five bars fall, and the last has the highest volume of ten."""
    return p.close[-6] > 1 and p.volume[-10:].argmax() == 9


@both_ways
def asian_range_break(p):
    """In the European day, the close is above the highs from midnight to 8:00."""
    return 8 <= p.hour < 16 and p.high[-p.hour - 1 : 7 - p.hour].max() < 0


@both_ways
def daily_pivot(p):
    """The price is just above the mean of yesterday's high, low and close."""
    yesterday = slice(-p.hour - 25, -p.hour - 1)
    return -1.5 < (p.high[yesterday].max() + p.low[yesterday].min() + p.close[yesterday][-1]) / 3 < 0


def round_number(p):
    """Within ten pips of a whole cent, the price is turned back."""
    beyond = (p.price + 0.005) % 0.01 - 0.005
    return np.sign(beyond) * (abs(beyond) < 0.001)


def scaled(direction, strength):
    return lambda p: strength * direction(p)


# 0.15 over the root of the share of shuffled bars on which the set-up occurs.
_STRENGTHS = {
    "inside bar break": (inside_bar_break, 0.55),
    "morning star": (morning_star, 0.56),
    "outside bar": (outside_bar, 0.45),
    "marubozu": (marubozu, 0.35),
    "higher highs and lows": (higher_highs_and_lows, 0.26),
    "fair value gap": (fair_value_gap, 0.34),
    "average cross": (average_cross, 0.47),
    "false break": (false_break, 0.37),
    "double bottom": (double_bottom, 0.32),
    "retracement": (retracement, 0.34),
    "flag": (flag, 0.38),
    "bollinger band": (bollinger_band, 0.41),
    "squeeze": (squeeze, 0.27),
    "stochastic turn": (stochastic_turn, 0.31),
    "momentum divergence": (momentum_divergence, 0.31),
    "volume divergence": (volume_divergence, 0.33),
    "selling climax": (selling_climax, 0.50),
    "asian range break": (asian_range_break, 0.36),
    "daily pivot": (daily_pivot, 0.24),
    "round number": (round_number, 0.33),
}
SET_UPS = {name: scaled(*set_up) for name, set_up in _STRENGTHS.items()}


# One set-up of each of six kinds, which may have shaped the trader.


@both_ways
def harami(p):
    """Candles: a long falling bar, and a rising one of under half its size."""
    return p.z[-2] < -0.8 and 0 < p.z[-1] < -p.z[-2] / 2


@both_ways
def exhaustion_count(p):
    """Runs: each of six closes is under the close four bars before it."""
    return (p.close[-6:] < p.close[-10:-4]).all()


@both_ways
def ichimoku(p):
    """Ranges: the close is above the middle of 9 bars, and that above the middle of 26."""
    return 0 > p.high[-9:].max() + p.low[-9:].min() > p.high[-26:].max() + p.low[-26:].min()


@both_ways
def stretch_from_vwap(p):
    """Volume: the close is two deviations under the volume-weighted mean of 24."""
    return p.close[-24:] @ p.volume[-24:] > 2 * p.volume[-24:].sum()


@both_ways
def efficient_trend(p):
    """Regimes: 14 bars have risen by over 40% of the way that they went."""
    return p.z[-14:].sum() > 0.4 * np.abs(p.z[-14:]).sum()


@both_ways
def head_and_shoulders(p):
    """Bars far apart: of three troughs of 12 bars the middle is the lowest, and the others are alike."""
    left, head, right = p.low[-36:].reshape(3, 12).min(axis=1)
    return head < min(left, right) and abs(left - right) < 1.5


_FURTHER_STRENGTHS = {
    "efficient trend": (efficient_trend, 0.28),
    "exhaustion count": (exhaustion_count, 0.30),
    "harami": (harami, 0.53),
    "head and shoulders": (head_and_shoulders, 0.35),
    "ichimoku": (ichimoku, 0.20),
    "stretch from vwap": (stretch_from_vwap, 0.23),
}
FURTHER_SET_UPS = {name: scaled(*set_up) for name, set_up in _FURTHER_STRENGTHS.items()}


# The held-out set-ups: one more of each kind. Never tune on them.


@both_ways
def tweezers(p):
    """Candles: a falling bar and a rising one have nearly the same low."""
    return p.z[-2] < 0 < p.z[-1] and abs(p.low[-1] - p.low[-2]) < 0.2


@both_ways
def psychological_line(p):
    """Runs: at least nine of twelve bars have fallen."""
    return (p.z[-12:] < 0).sum() >= 9


@both_ways
def aroon(p):
    """Ranges: of 25 bars, the highest is among the last 7 and the lowest among the first 7."""
    return p.high[-25:].argmax() >= 18 and p.low[-25:].argmin() < 7


@both_ways
def no_supply(p):
    """Volume: a bar falls on less volume than either of the two before it."""
    return p.z[-1] < 0 and p.volume[-1] < p.volume[-3:-1].min()


@both_ways
def range_expansion(p):
    """Regimes: five bars are a quarter wider than fifty are, and have risen."""
    ranges = p.high - p.low
    return ranges[-5:].mean() > 1.25 * ranges[-50:].mean() and p.close[-6] < 0


@both_ways
def same_hour(p):
    """Bars far apart: the coming hour rose on each of the last three days."""
    return (p.z[[-24, -48, -72]] > 0).all()


_HELD_OUT_STRENGTHS = {
    "aroon": (aroon, 0.25),
    "no supply": (no_supply, 0.23),
    "psychological line": (psychological_line, 0.42),
    "range expansion": (range_expansion, 0.30),
    "same hour": (same_hour, 0.30),
    "tweezers": (tweezers, 0.31),
}
HELD_OUT_SET_UPS = {name: scaled(*set_up) for name, set_up in _HELD_OUT_STRENGTHS.items()}
