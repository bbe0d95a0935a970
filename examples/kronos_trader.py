"""A trader that sees Kronos's embeddings in place of indicators, on synthetic bars with a planted momentum.

python examples/kronos_trader.py NeoQuasar/Kronos-small    # or a checkpoint folder
"""

import sys
import tempfile

import numpy as np
import pandas as pd

from rmat_cl import nn
from rmat_models.bars import synthetic_bars
from rmat_models.kronos import KronosPredictor
from rmat_models.trader import Settings, backtest, train

loaded = KronosPredictor.from_pretrained(sys.argv[1])
kronos = KronosPredictor(loaded.model, loaded.tokenizer, max_context=32)  # a short context resolves small moves
bars = synthetic_bars(4000, lags={1: 0.5}, start="2025-01-06")
earlier = bars[:3000]

# Keep the embeddings' 32 main directions. They come from the first bars alone, so nothing leaks from the test.
directions = np.linalg.eigh(np.cov(kronos.embeddings(bars[:2000], stride=8).T)).eigenvectors[:, -32:]


def features(bars):
    return pd.DataFrame(kronos.embeddings(bars, stride=8) @ directions, index=bars.index)


def encoder(window, width):
    return nn.Sequential(nn.Flatten(), nn.Linear(window * width, 32))


with tempfile.TemporaryDirectory() as folder:
    trader = train(earlier, folder, Settings(window=2, steps=800, rounds=4), features=features, encoder=encoder)
print(trader.verdict)
result = backtest(trader, bars).summary
print(f"On {result['bars']} unseen synthetic bars: {result['trades']} trades, a return of {result['return']:.1%}")
