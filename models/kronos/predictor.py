"""`KronosPredictor`: Kronos as a `Forecaster`, and upstream's calls on the same engine."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

import rmat_cl as rc

from ..forecasting.forecaster import Forecaster, Progress, fresh_seed
from ..forecasting.history import COLUMNS, Bars, History, Times, Windows
from ..forecasting.inputs import check_count
from ..forecasting.predictions import Prediction
from ..forecasting.settings import Settings
from ..runs.progress import progress as progress_bar
from . import hub
from .embeddings import embed_history
from .generation import Generator
from .hub import Source
from .inputs import upstream_windows
from .model import Kronos
from .sampler import Sampler, window_seeds
from .tokenizer import KronosTokenizer
from .training_period import latest_on_clock
from .windows import Scaling, time_stamps

ALTERNATIVE = (
    "Or choose another model: --model amazon/chronos-2 (478 MB; Chronos2Predictor in Python) "
    "gives quantiles and no paths"
)
_COLUMN_INDEX = pd.Index(COLUMNS)


class KronosPredictor(Forecaster):
    """A predictor and its tokenizer, ready to forecast.

    Args:
        model: The transformer that samples tokens.
        tokenizer: The one that the model was trained with.
        device: Where to move both. By default the tokenizer joins the model.
        max_context: The most bars that the model reads at once. By default the model's own.
        clip: The largest z-score that the tokenizer reads.
    """

    def __init__(
        self,
        model: Kronos,
        tokenizer: KronosTokenizer,
        device: rc.Device | str | int | None = None,
        max_context: int | None = None,
        clip: float = 5,
    ) -> None:
        _check_pair(model, tokenizer)
        if device is not None:
            _move(model, device)
        tokenizer.to(model.device)
        self.model = model
        self.tokenizer = tokenizer
        self.max_context = model.max_context if max_context is None else max_context
        check_count("max_context", self.max_context, least=4)
        self.clip = clip
        self._generator = Generator(tokenizer, model, self.max_context)

    @classmethod
    def from_pretrained(
        cls, model: Source = hub.DEFAULT_MODEL, tokenizer: Source | None = None
    ) -> Self:
        """Load a predictor and its tokenizer.

        Args:
            model: A folder or a hub name.
            tokenizer: Likewise. A published model brings its own, and so does a fine-tuned one.
        """
        try:
            network = Kronos.from_pretrained(hub.model_in(model))
        except OSError as error:
            if model not in hub.PUBLISHED:
                raise
            raise OSError(f"{error}. {ALTERNATIVE}") from error
        return cls(network, KronosTokenizer.from_pretrained(tokenizer or hub.tokenizer_of(model)))

    @property
    def trained_until(self) -> datetime | None:
        return self.model.trained_until

    @property
    def fitted_until(self) -> datetime | None:
        return self.model.fitted_until

    def on_clock_of(self, history: History, until: datetime) -> datetime:
        is_tuned = "trained_until" in self.model.notes
        return latest_on_clock(history, until, self.model.notes) if is_tuned else until

    def identity(self) -> Iterator[ArrayLike]:
        yield [self.max_context, float(self.clip)]
        for network in (self.model, self.tokenizer):
            yield from network.state_dict().values()

    def default_lookback(self, horizon: int) -> int:
        """The longest lookback whose window never slides, but at least half the context."""
        if horizon > self.max_context:
            raise ValueError(
                f"a horizon of {horizon} bars is past the limit, the context of {self.max_context}"
            )
        return max(self.max_context - horizon + 1, self.max_context // 2)

    def cost(self, settings: Settings, related: int) -> float:
        history = min(settings.lookback, self.max_context)
        sampled = settings.paths * settings.horizon
        # Each step past the context runs a whole window again.
        slides = max(0, history + settings.horizon - 1 - self.max_context)
        weights = sum(tensor.numel() for tensor in self.model.parameters())
        return float(weights * (history + sampled + slides * (history + sampled / 2)))

    def predict_windows(
        self, windows: Windows, settings: Settings, seed: int, progress: Progress | None = None
    ) -> Prediction:
        sampler = Sampler(self._generator, self.clip, settings)
        return Prediction(sampler.candles(windows, seed, progress))

    def embeddings(self, bars: Bars, stride: int = 32) -> NDArray[np.float32]:
        """The last hidden state at each bar, [bars, d_model]. No row depends on a later bar.

        Args:
            bars: One series.
            stride: Bars between renewals of the window statistics. The work falls as it grows.
        """
        history = History.of(bars)
        return embed_history(
            self.tokenizer, self.model, history, self.max_context, self.clip, stride
        )

    def predict(
        self,
        df: pd.DataFrame,
        x_timestamp: Times,
        y_timestamp: Times,
        pred_len: int,
        T: float = 1.0,
        top_k: int = 0,
        top_p: float = 0.9,
        sample_count: int = 1,
        verbose: bool = True,
        *,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Upstream's call, with upstream's raw numbers: the mean of `sample_count` paths.

        Args:
            df: The bars to read, with the columns open, high, low and close at least.
            x_timestamp: Their times.
            y_timestamp: The times to forecast.
            pred_len: How many those are.
            T: The temperature.
            top_k: Sample among this many likeliest tokens. Above 0, it turns `top_p` off.
            top_p: Sample among the likeliest tokens that make up this probability.
            sample_count: Paths to average.
            verbose: Whether to draw a progress bar on a terminal.
            seed: Fixes the result on a device.
        """
        arguments = (pred_len, T, top_k, top_p, sample_count, verbose)
        return self.predict_batch([df], [x_timestamp], [y_timestamp], *arguments, seed=seed)[0]

    def predict_batch(
        self,
        df_list: Sequence[pd.DataFrame],
        x_timestamp_list: Sequence[Times],
        y_timestamp_list: Sequence[Times],
        pred_len: int,
        T: float = 1.0,
        top_k: int = 0,
        top_p: float = 0.9,
        sample_count: int = 1,
        verbose: bool = True,
        *,
        seed: int | None = None,
    ) -> list[pd.DataFrame]:
        """`predict` for several series of one length, with lists for its first three arguments."""
        settings = self.settings(
            pred_len, paths=sample_count, temperature=T, top_k=top_k, top_p=1.0 if top_k else top_p
        )
        windows, clock = upstream_windows(df_list, x_timestamp_list, y_timestamp_list, pred_len)
        stamps = time_stamps(clock)
        if seed is None:  # each series draws anew, even one that is listed twice
            random = np.random.default_rng(fresh_seed())
            seeds = random.integers(2**64, size=len(windows), dtype=np.uint64)
        else:
            seeds = window_seeds(seed, windows, stamps)

        sampler = Sampler(self._generator, self.clip, settings)
        scaling = Scaling.upstream(windows)
        shown = verbose and sys.stderr.isatty()
        with progress_bar("Forecasting") if shown else nullcontext() as report:
            paths = sampler.generate(windows, scaling, stamps, seeds, report)
        means = paths.mean(1, dtype=np.float64).astype(np.float32)
        return [
            pd.DataFrame(mean, index=pd.Index(times), columns=_COLUMN_INDEX, copy=False)
            for mean, times in zip(means, y_timestamp_list, strict=True)
        ]


def _check_pair(model: Kronos, tokenizer: KronosTokenizer) -> None:
    if not isinstance(model, Kronos) or not isinstance(tokenizer, KronosTokenizer):
        found = f"{type(model).__name__} and {type(tokenizer).__name__}"
        raise ValueError(f"expected a Kronos and a KronosTokenizer, in that order, found {found}")
    if (model.s1_bits, model.s2_bits) != (tokenizer.s1_bits, tokenizer.s2_bits):
        raise ValueError(
            f"the model expects tokens of {model.s1_bits} + {model.s2_bits} bits, "
            f"but this tokenizer makes {tokenizer.s1_bits} + {tokenizer.s2_bits}; "
            "use the tokenizer that the model was trained with"
        )
    if "tokenizer" in model.notes and model.notes["tokenizer"] != tokenizer.fingerprint():
        raise ValueError(
            "the model was tuned together with another tokenizer; use the one in its folder, "
            "and if its fine-tuning was cut short, finish that with --resume"
        )
    if tokenizer.d_in != len(COLUMNS):
        raise ValueError(
            f"expected a tokenizer of {len(COLUMNS)} columns, found one of {tokenizer.d_in}"
        )


def _move(model: Kronos, device: rc.Device | str | int) -> None:
    try:
        model.to(device)
    except rc.DeviceError:
        if str(device) not in ("cuda", "cuda:0", "mps"):
            raise
        # Upstream's examples name a GPU, whatever the machine.
        warnings.warn(f"there is no device {device}; using {model.device.name}", stacklevel=3)
