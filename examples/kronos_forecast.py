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

# Paths answer what bands cannot, such as how often a stop is touched on the way.
stop = 0.997 * forecast.last_close
lowest = forecast.to_frame()["low"].groupby("path").min()
print(f"{(lowest <= stop).mean():.0%} of the model's raw paths touch {stop:.5f}")

forecast.plot("forecast.png", title="Synthetic bars")
