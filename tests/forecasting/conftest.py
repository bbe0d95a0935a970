import numpy as np
import pytest
from scipy.special import ndtri

from rmat_models.forecasting import Forecaster
from rmat_models.forecasting.history import CLOSE, HIGH, LOW
from rmat_models.forecasting.predictions import Prediction

LEVELS = np.linspace(0.05, 0.95, 19)
NOISE = 0.001  # of `synthetic_bars`


class Rule(Forecaster):
    """A model without a network: each move is `lag` times the one before, plus the synthetic bars' noise.

    With `sizes`, it takes the size of the coming bars from the last volume.
    """

    has_paths = False
    reads_related = True
    trained_until = None

    def __init__(self, lag=0.0, sizes=False, cost=1.0):
        self.lag, self.sizes, self.each = lag, sizes, cost
        self.read = []

    def identity(self):
        yield [self.lag, self.sizes]

    def default_lookback(self, horizon):
        return 20

    def cost(self, settings, related):
        return self.each

    def predict_windows(self, windows, settings, seed, progress=None):
        self.read.append(windows)
        closes = windows.values[:, CLOSE]
        echoes = np.cumsum(self.lag ** np.arange(settings.horizon + 1))
        medians = closes[:, -1:] + np.diff(closes[:, -2:]) * (echoes[1:] - 1)
        size = NOISE * (windows.values[:, 4, -1:] if self.sizes else np.ones((len(closes), 1)))
        deviations = size * np.sqrt(np.cumsum(echoes[:-1] ** 2))
        values = np.repeat((medians[:, None] + ndtri(LEVELS)[:, None] * deviations[:, None])[..., None], 6, -1)
        values[..., HIGH] += size[..., None]
        values[..., LOW] -= size[..., None]
        return Prediction(values, LEVELS, 1.5 * size * np.ones(settings.horizon))


@pytest.fixture(scope="session")
def rule():
    return Rule
