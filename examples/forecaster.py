"""Forecast the next bar's return as three quantiles, with a Conv1d and R-MAT, on synthetic bars with a planted pattern.

The whole series stays on the device, and each step gathers its own random windows from it.
"""

import numpy as np

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F
from rmat_models.bars import synthetic_bars

LOOKBACK, TRAINING_BARS, STEPS, QUANTILES = 32, 8000, 300, [0.1, 0.5, 0.9]

bars = synthetic_bars(10_000, lags={1: 0.4, 3: -0.3})  # or read_bars("EURUSD_H1.csv")
features = np.stack([bars.close - bars.open, bars.high - bars.low], 1)
series = rc.tensor(features / features[:TRAINING_BARS].std(0))  # scaled by the training period alone

rc.manual_seed(0)
model = nn.Sequential(
    nn.Transpose(),  # [batch, bars, features] to [batch, features, bars]
    nn.Conv1d(2, 12, kernel_size=4, stride=4),  # 12 filters; each window of 4 bars becomes a token
    nn.Transpose(),
    nn.RMAT(width=12, key_dim=8, tokens=LOOKBACK // 4, heads=2, layers=1),
    nn.Flatten(),
    nn.Linear(12 * LOOKBACK // 4, len(QUANTILES)),
)
adam = optim.AdamW(model.parameters())
schedule = optim.lr_scheduler.OneCycleLR(adam, max_lr=5e-3, total_steps=STEPS)


def examples(starts):
    """The lookback from each start, and the return of the bar after it."""
    windows = rc.windows(series, starts, LOOKBACK + 1)
    return windows[:, :-1], windows[:, -1, 0]


@rc.replay
def step():
    x, y = examples(rc.randint(TRAINING_BARS - LOOKBACK, (128,)))
    adam.zero_grad()
    F.quantile_loss(model(x), y, QUANTILES).backward()
    adam.step()
    schedule.step()


for _ in range(STEPS):
    step()

with rc.no_grad():
    x, y = examples(rc.arange(TRAINING_BARS, len(series) - LOOKBACK))
    low, median, high = model(x).unbind(1)
coverage = ((low <= y) & (y <= high)).float().mean().item()
direction = (median.sign() == y.sign()).float().mean().item()
print(
    f"On unseen synthetic bars the 80% band holds {coverage:.0%} of returns; the direction is right in {direction:.0%}"
)
