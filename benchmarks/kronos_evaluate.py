"""Time `evaluate` for each forecast beside a batch of 64 series, or a large portfolio of series of many lengths.

python benchmarks/kronos_evaluate.py CHECKPOINT [--device gpu]
python benchmarks/kronos_evaluate.py CHECKPOINT --portfolio 1000
"""

import argparse
import statistics
import time

import numpy as np

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.forecasting.seasonality import spacing
from rmat_models.kronos import KronosPredictor, evaluate

LOOKBACK, HORIZON, PATHS, SERIES = 256, 24, 8, 64


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(predictor, windows):
    portfolio = [synthetic_bars(LOOKBACK, seed) for seed in range(SERIES)]
    bars = synthetic_bars(LOOKBACK + spacing(HORIZON) * windows)
    batched, walked = [], []
    for _ in range(4):
        batched.append(seconds(lambda: predictor.forecast(portfolio, HORIZON, PATHS, LOOKBACK, seed=0)) / SERIES)
        walked.append(seconds(lambda: evaluate(predictor, bars, HORIZON, PATHS, LOOKBACK)) / windows)
    batch, walk = (1e3 * statistics.median(times[1:]) for times in (batched, walked))
    print(f"Per forecast: {batch:.3f} ms in a batch, {walk:.3f} ms in evaluate, {walk / batch:.2f}× the time")


def large_portfolio(predictor, count):
    lengths = np.random.default_rng(0).integers(100, 3000, count).tolist()
    portfolio = [synthetic_bars(length, seed) for seed, length in enumerate(lengths)]
    taken = seconds(lambda: predictor.forecast(portfolio, HORIZON, seed=0))
    reserved = rc.current_device().memory_stats().reserved
    print(f"{count:,} series of 100 to 3,000 bars, 32 paths each: {taken:.1f} s, {reserved >> 20:,} MiB on the device")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", help="a predictor's folder with its tokenizer, or a published name")
    parser.add_argument("--device")
    parser.add_argument("--windows", type=int, default=512, help="forecasts in the evaluation")
    parser.add_argument("--portfolio", type=int, metavar="SERIES")
    options = parser.parse_args()
    device = rc.set_device(options.device) if options.device else rc.current_device()
    print(device.name)
    predictor = KronosPredictor.from_pretrained(options.checkpoint)
    if options.portfolio:
        large_portfolio(predictor, options.portfolio)
    else:
        compare(predictor, options.windows)


if __name__ == "__main__":
    main()
