"""`KronosPredictor`: upstream's calls, and our richer ones on the same engine."""

import sys
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rmat_cl as rc

from ..bars import future_times
from ..runs.pieces import Job
from ..runs.progress import progress as progress_bar
from . import calibration, hub
from .embeddings import embed_history
from .forecast import CHART_BARS, Forecast
from .generation import Generator
from .hub import Source
from .inputs import as_portfolio, checked_future, naming_series, times_for_each, upstream_windows
from .model import Kronos
from .sampler import Progress, Sampler, check_count, fresh_seed, part_of, window_seeds
from .shared_work import sample_together
from .tokenizer import KronosTokenizer
from .windows import COLUMNS, Bars, History, Scaling, Times, time_stamps, wall_clock

_COLUMN_INDEX = pd.Index(COLUMNS)


class KronosPredictor:
    """A predictor and its tokenizer, ready to forecast. `max_context` defaults to the model's own."""

    def __init__(
        self,
        model: Kronos,
        tokenizer: KronosTokenizer,
        device: rc.Device | str | int | None = None,
        max_context: int | None = None,
        clip: float = 5,
    ) -> None:
        if not isinstance(model, Kronos) or not isinstance(tokenizer, KronosTokenizer):
            found = f"{type(model).__name__} and {type(tokenizer).__name__}"
            raise ValueError(
                f"expected a Kronos and a KronosTokenizer, in that order, found {found}"
            )
        if (model.s1_bits, model.s2_bits) != (tokenizer.s1_bits, tokenizer.s2_bits):
            raise ValueError(
                f"the model expects tokens of {model.s1_bits} + {model.s2_bits} bits, but this tokenizer makes "
                f"{tokenizer.s1_bits} + {tokenizer.s2_bits}; use the tokenizer that the model was trained with"
            )
        if tokenizer.d_in != len(COLUMNS):
            raise ValueError(
                f"expected a tokenizer of {len(COLUMNS)} columns, found one of {tokenizer.d_in}"
            )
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
        """Load a folder or a hub name. A published model brings its own tokenizer, and so does a fine-tuned one."""
        network = Kronos.from_pretrained(hub.model_in(model))
        return cls(network, KronosTokenizer.from_pretrained(tokenizer or hub.tokenizer_of(model)))

    def sampler(
        self, horizon: int, paths: int, temperature: float, top_k: int, top_p: float
    ) -> Sampler:
        return Sampler(
            self._generator, self.max_context, self.clip, horizon, paths, temperature, top_k, top_p
        )

    @overload
    def forecast(
        self,
        bars: Bars,
        horizon: int,
        paths: int = ...,
        lookback: int | None = ...,
        seed: int | None = ...,
        **options: Any,
    ) -> Forecast: ...

    @overload
    def forecast(
        self,
        bars: Sequence[Bars],
        horizon: int,
        paths: int = ...,
        lookback: int | None = ...,
        seed: int | None = ...,
        **options: Any,
    ) -> list[Forecast]: ...

    def forecast(  # type: ignore[misc]
        self,
        bars: Bars | Sequence[Bars],
        horizon: int,
        paths: int = 32,
        lookback: int | None = None,
        seed: int | None = None,
        *,
        times: Times | Sequence[Times] | None = None,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 0.9,
        calibrate: bool = True,
        progress: Progress | None = None,
        job: Job | None = None,
    ) -> Forecast | list[Forecast]:
        """Sample `paths` futures of `horizon` bars. A list of series, of any lengths, gives a list of forecasts.

        The model reads the last `lookback` bars, or all there are; earlier ones calibrate the bands. Future `times`
        follow the bars' own calendar unless given, once for all series or as a list with an entry for each.
        A `job` shares the series among MPI ranks.
        """
        sampler = self.sampler(horizon, paths, temperature, top_k, top_p)
        longest = sampler.lookback(lookback)
        kept = max(longest + calibration.WINDOWS * calibration.spacing(horizon), CHART_BARS)
        seed = fresh_seed() if seed is None else seed
        portfolio = as_portfolio(bars)

        histories: list[History] = []
        futures: list[pd.DatetimeIndex] = []
        by_length = defaultdict(list)
        previous_index = None
        for number, (series, given) in enumerate(
            zip(portfolio, times_for_each(times, len(portfolio)), strict=True)
        ):
            with naming_series(number, len(portfolio)):
                history = History.of(series)
                if len(history) < 2:
                    raise ValueError(f"a forecast needs at least 2 bars, found {len(history)}")
                if given is not None:
                    futures.append(checked_future(given, history, horizon))
                elif history.index.equals(previous_index):
                    futures.append(futures[-1])
                else:
                    futures.append(future_times(history.index, horizon))
                    previous_index = history.index
            histories.append(history.tail(kept))
            by_length[min(longest, len(history))].append(number)

        forecasts: dict[int, Forecast] = {}
        sample = partial(sample_together, job, sampler) if job else sampler.candles
        for length, numbers in by_length.items():
            report = part_of(progress, len(forecasts) * horizon, len(portfolio) * horizon)
            windows = np.stack([histories[number].values[:, -length:] for number in numbers])
            clock = np.stack(
                [
                    np.concatenate([histories[n].clock[-length:], wall_clock(futures[n])])
                    for n in numbers
                ]
            )
            candles = sample(windows, clock, seed, report)
            for number, own in zip(numbers, candles, strict=True):
                forecasts[number] = Forecast(
                    own, futures[number], histories[number], sampler, longest, seed, calibrate
                )
        ordered = [forecasts[number] for number in range(len(portfolio))]
        return ordered if isinstance(bars, Sequence) else ordered[0]

    def embeddings(self, bars: Bars, stride: int = 32) -> NDArray[np.float32]:
        """The predictor's last hidden state at each bar, [bars, d_model]. No row depends on a later bar.

        Window statistics are renewed every `stride` bars, and the work falls as `stride` grows.
        """
        return embed_history(
            self.tokenizer, self.model, History.of(bars), self.max_context, self.clip, stride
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
        """Upstream's call, with upstream's raw numbers: the mean of `sample_count` paths."""
        arguments = pred_len, T, top_k, top_p, sample_count, verbose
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
        """`predict` for several series of one length. As upstream has it, `top_k > 0` turns `top_p` off."""
        sampler = self.sampler(pred_len, sample_count, T, top_k, 1.0 if top_k else top_p)
        windows, clock = upstream_windows(df_list, x_timestamp_list, y_timestamp_list, pred_len)
        stamps = time_stamps(clock)
        if seed is None:  # each series draws anew, even one that is listed twice
            seeds = np.random.default_rng(fresh_seed()).integers(
                2**64, size=len(windows), dtype=np.uint64
            )
        else:
            seeds = window_seeds(seed, windows, stamps)
        with (
            progress_bar("Forecasting")
            if verbose and sys.stderr.isatty()
            else nullcontext() as report
        ):
            paths = sampler.generate(windows, Scaling.upstream(windows), stamps, seeds, report)
        return [
            pd.DataFrame(mean, index=pd.Index(times), columns=_COLUMN_INDEX, copy=False)
            for mean, times in zip(
                paths.mean(1, dtype=np.float64).astype(np.float32), y_timestamp_list, strict=True
            )
        ]


def _move(model: Kronos, device: rc.Device | str | int) -> None:
    try:
        model.to(device)
    except rc.DeviceError:
        if str(device) not in ("cuda", "cuda:0", "mps"):
            raise
        # Upstream's examples name a GPU, whatever the machine.
        warnings.warn(f"there is no device {device}; using {model.device.name}", stacklevel=3)
