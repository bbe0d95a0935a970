"""The longest single launch of each main job, with the portable GPU kernels and at large sizes.

    python benchmarks/longest_launch.py [--device gpu] [--only forecast train]

A display's watchdog allows about two seconds. For a card fifty times slower to be safe, an H100 must stay under 40 ms.
The models have the published shapes and random weights. The largest job takes about 40 GB.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.chronos import Chronos2
from rmat_models.kronos import KronosPredictor, evaluate
from rmat_models.kronos.trainer import Trainer
from rmat_models.trader import Settings, backtest, train
from speed_kronos import checkpoint


def kronos(size):
    return KronosPredictor.from_pretrained(Path(checkpoint(size).name))


def forecast(size, series, lookback, paths):
    predictor, portfolio = kronos(size), [synthetic_bars(lookback, seed) for seed in range(series)]
    return lambda: predictor.forecast(portfolio, 3, paths, lookback, seed=0)


def chronos():
    series = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
    series |= {"context_length": 8192, "max_output_patches": 64, "use_arcsinh": True, "use_reg_token": True}
    series["quantiles"] = np.linspace(0.01, 0.99, 21).tolist()
    model = Chronos2(d_model=768, d_kv=64, d_ff=3072, num_layers=1, num_heads=12, chronos_config=series)
    groups = np.random.default_rng(0).random((32, 4, 8192))
    return lambda: model.predict_quantiles(groups, 24)


def evaluation():
    predictor, bars = kronos("small"), synthetic_bars(4000)
    return lambda: evaluate(predictor, bars, 4, 32, 400)


def fine_tuning():
    predictor = kronos("base")
    trainer = Trainer(predictor.tokenizer, predictor.model, horizon=24, lr=1e-5)
    bars = np.random.default_rng(0).standard_normal((48, 512, 6), np.float32)
    return lambda: trainer.step(bars, np.ones((48, 512, 5), np.int32)).item()


def trained(bars, **settings):
    with tempfile.TemporaryDirectory() as folder:
        return train(bars, folder, Settings(steps=4, rounds=1, **settings))


def training(**settings):
    bars = synthetic_bars(12_000, lags={1: 0.3})
    return lambda: trained(bars, **settings)


def backtesting():
    bars = synthetic_bars(14_000, lags={1: 0.3})
    trader = trained(bars.iloc[:2000])
    return lambda: backtest(trader, bars)


JOBS = {
    "backtest, 12,000 bars": backtesting,
    "train": training,
    "forecast, Kronos-base, 48 series of 500 bars, 32 paths": lambda: forecast("base", 48, 500, 32),
    "forecast, Kronos-base, 512 bars, 1,000 paths": lambda: forecast("base", 1, 512, 1000),
    "forecast, Kronos-mini, 128 series of 2,040 bars, 32 paths": lambda: forecast("mini", 128, 2040, 32),
    "evaluate, Kronos-small, 4,000 bars, 32 paths": evaluation,
    "finetune, Kronos-base, batch 48": fine_tuning,
    "forecast, a layer of Chronos-2, 128 series of 8,192 bars": chronos,
    "train, the article's model, batch 1,024": lambda: training(model="article", batch=1024),
}


def longest(job):
    """The milliseconds and the name of the job's longest launch."""
    with rc.profile() as profile:
        job()
    return max(((event.profile.end - event.profile.start) / 1e6, name) for name, event in profile.events)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--only", nargs="+", default=[""], help="the jobs whose names hold one of these texts")
    options = parser.parse_args()
    print(rc.set_device(options.device, "gpu").name, "\n\n| Job | Longest launch, ms | Kernel |\n|---|--:|---|")
    for name, make in JOBS.items():
        if any(text in name for text in options.only):
            milliseconds, kernel = longest(make())
            print(f"| {name} | {milliseconds:.1f} | {kernel} |", flush=True)


if __name__ == "__main__":
    main()
