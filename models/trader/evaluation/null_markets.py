"""Invented markets in which nothing can be foreseen, and a careless backtest finds an edge."""

import numpy as np
import pandas as pd

STEP = pd.Timedelta(minutes=5)
POINT = 1e-5
# Minutes from the rollover, and how much of its extra spread is there then.
WIDENING = {-30: 0, -5: 0.2, 0: 1, 60: 0.6, 100: 0}


def bid_bars(
    weeks: int,
    seed: int = 0,
    *,
    noise: float = 100,
    drift: float = 0,
    spread: int = 10,
    widening: float = 180,
    length: str = "1h",
    timezone: str | None = None,
) -> pd.DataFrame:
    """Bids near 1.10 under a random mid price, with a spread that widens at 17:00 in New York.

    As in MetaTrader's files, a bar's `spread` is its lowest. Distances are in points of 0.00001.

    Args:
        weeks: From the first of 2020 on.
        seed: Of the mid price, the volumes and each day's widening.
        noise: The mid price's standard deviation over an hour.
        drift: Its mean change over an hour.
        spread: The usual one.
        widening: What the rollover adds to it on an average day.
        length: Of a bar, as pandas writes it.
        timezone: The bars' clock. By default a broker's, on which the rollover is at midnight.
    """
    generator = np.random.default_rng(seed)
    steps_a_day = pd.Timedelta(days=1) // STEP
    times = pd.date_range("2020-01-06", periods=weeks * 7 * steps_a_day, freq=STEP)
    times = times[times.day_of_week < 5]

    # Each of these has a value for each step's start, and one for the last one's end.
    deviation = noise * np.sqrt(STEP / pd.Timedelta(hours=1))
    changes = generator.normal(drift * (STEP / pd.Timedelta(hours=1)), deviation, len(times))
    mid = 1.1 / POINT + np.cumsum(np.insert(changes, 0, 0))
    day, step = np.divmod(np.arange(len(mid)) + steps_a_day // 2, steps_a_day)
    minutes = (step - steps_a_day // 2) * (STEP / pd.Timedelta(minutes=1))
    extra = widening * generator.uniform(0.5, 1.5, day[-1] + 1)[day]
    spreads = spread + np.rint(extra * np.interp(minutes, [*WIDENING], [*WIDENING.values()]))
    bid = mid - spreads / 2

    # The extremes of a Brownian bridge. Shorter wicks would flatter every stop.
    middle = (bid[:-1] + bid[1:]) / 2
    excess = 2 * deviation**2 * generator.exponential(size=(2, len(times)))
    up, down = np.sqrt(np.diff(bid) ** 2 + excess) / 2
    prices = {"open": bid[:-1], "high": middle + up, "low": middle - down, "close": bid[1:]}
    steps = pd.DataFrame({name: np.rint(points) * POINT for name, points in prices.items()})
    steps["volume"] = generator.integers(50, 300, len(times)).astype(float)
    steps["spread"] = np.minimum(spreads[:-1], spreads[1:])

    if timezone:
        in_new_york = (times - pd.Timedelta(hours=7)).tz_localize("America/New_York")
        times = in_new_york.tz_convert(timezone).tz_localize(None)
    grouped = steps.groupby(times.floor(length).rename("time"))
    rules = {"open": "first", "high": "max", "low": "min", "close": "last"}
    return grouped.agg(rules | {"volume": "sum", "spread": "min"}).round(5)
