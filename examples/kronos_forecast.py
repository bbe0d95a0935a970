"""Forecast a day of synthetic hourly bars with Kronos, and draw the bands.

python examples/kronos_forecast.py NeoQuasar/Kronos-small    # or a checkpoint folder
"""

import sys

from rmat_models.bars import synthetic_bars
from rmat_models.kronos import KronosPredictor

predictor = KronosPredictor.from_pretrained(sys.argv[1])
bars = synthetic_bars(800)  # or read_bars("EURUSD_H1.csv")

forecast = predictor.forecast(bars, horizon=24, paths=32, seed=0)
print(forecast.quantiles([0.1, 0.5, 0.9]).tail())
print(f"Probability of closing higher in a day: {forecast.probability_up().iloc[-1]:.0%} ({forecast.bands})")

stop = 0.997 * forecast.last_close
print(f"Probability of touching {stop:.5f} on the way: {forecast.probability_touch(stop).iloc[-1]:.0%}")

forecast.plot("forecast.png", title="Synthetic bars")
