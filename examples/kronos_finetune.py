"""Teach Kronos a pattern that it has never seen, and test the result on later bars.

python examples/kronos_finetune.py NeoQuasar/Kronos-small    # or a checkpoint folder
"""

import sys
import tempfile

from rmat_models.bars import synthetic_bars
from rmat_models.kronos import KronosPredictor, evaluate, finetune

untuned = KronosPredictor.from_pretrained(sys.argv[1])
bars = synthetic_bars(2400, lags={1: -0.9}, start="2025-01-06")  # a zigzag: each bar tends to undo the last
earlier, later = bars[:2000], bars[2000:]

with tempfile.TemporaryDirectory() as folder:
    result = finetune(untuned, earlier, folder, steps=60, batch_size=8, lr=1e-3, lookback=32, horizon=16)
    tuned = KronosPredictor.from_pretrained(folder)
print(f"Held-out loss: {result.losses[0]:.3f} untuned, {result.losses[result.best_step]:.3f} tuned")

for name, predictor in {"untuned": untuned, "tuned": tuned}.items():
    direction = evaluate(predictor, later, horizon=1, paths=16, lookback=32).table.loc[1, "direction"]
    print(f"Next bar's direction, {name}: {direction['model']:.0%} ({direction['low']:.0%} to {direction['high']:.0%})")
