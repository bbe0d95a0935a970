"""Time whole commands as processes: the first run ever, which compiles its kernels, and later runs.

    python benchmarks/commands.py [--only forecast train] [--upstream]

Kronos has Kronos-small's shapes, and the bars are synthetic. --upstream adds the smallest forecast as a script on
upstream's code. The last line is the device memory of an R-MAT step on 8,192 tokens at batch 4.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from speed_kronos import checkpoint
from speed_rmat import RmatRow

SIZES = 400, 700, 1400, 3000, 3500, 5000, 28_000, 128_000  # each N.csv is the start of one series
ROWS = {
    "--help": "--help",
    "forecast, one path after 400 bars": "forecast 400.csv --model {kronos} --paths 1 --no-calibrate",
    "forecast, defaults after 5,000 bars": "forecast 5000.csv --model {kronos}",
    "evaluate, 4 paths over 700 bars": "evaluate 700.csv --model {kronos} --paths 4",
    "evaluate, defaults over 1,400 bars": "evaluate 1400.csv --model {kronos}",
    "train, 3,000 bars for 200 steps": "train 3000.csv --out new-run --steps 200",
    "train, defaults on 28,000 bars": "train 28000.csv --out new-run",
    "backtest, 500 bars": "backtest run 3500.csv",
    "backtest, 125,000 bars": "backtest run 128000.csv",
}
LATER_RUNS, SLOW_SECONDS = 3, 5
UPSTREAM = """
import sys, pandas as pd
from model import Kronos, KronosPredictor, KronosTokenizer
folder, device = sys.argv[1:]
model, tokenizer = Kronos.from_pretrained(f"{folder}/model"), KronosTokenizer.from_pretrained(f"{folder}/tokenizer")
bars = pd.read_csv("400.csv", parse_dates=["time"])
future = pd.Series(pd.date_range(bars["time"].iloc[-1], periods=25, freq="h")[1:])
print(KronosPredictor(model.eval(), tokenizer.eval(), device=device).predict(bars, bars["time"], future, 24))
"""


def seconds(arguments, folder, cache):
    variables = dict.fromkeys(["XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"], cache)
    shutil.rmtree(folder / "new-run", ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=os.environ | variables, capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return time.perf_counter() - start


def first_and_later(arguments, folder):
    with tempfile.TemporaryDirectory() as cache:
        first = seconds(arguments, folder, cache)
        later = [seconds(arguments, folder, cache)]
        while len(later) < LATER_RUNS and later[0] < SLOW_SECONDS:
            later.append(seconds(arguments, folder, cache))
    return f"{first:.1f} | {statistics.median(later):.1f}"


def long_step_megabytes():
    """Weights and optimiser included."""
    device = rc.current_device()
    before = device.memory_stats(reset_peak=True).used
    RmatRow(4, tokens=8192).our_step()[1]()
    return (device.memory_stats().peak - before) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names hold one of these texts")
    parser.add_argument("--upstream", action="store_true")
    options = parser.parse_args()
    device, kronos = rc.current_device(), checkpoint("small").name
    print(f"{device.name}, {device.driver}\n\n| Seconds | First run ever | Later |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        bars = synthetic_bars(max(SIZES), lags={1: 0.3})
        for size in SIZES:
            bars[:size].to_csv(folder / f"{size}.csv", index_label="time")
        for name, command in ROWS.items():
            if not any(text in name for text in options.only):
                continue
            if command.startswith("backtest") and not (folder / "run").exists():
                seconds(
                    ["-m", "rmat_models.cli", "train", "3000.csv", "--out", "run", "--steps", "200"], folder, scratch
                )
            arguments = [word.format(kronos=kronos) for word in command.split()]
            print(f"| {name} | {first_and_later(['-m', 'rmat_models.cli', *arguments], folder)} |", flush=True)
        if options.upstream:
            script = ["-c", UPSTREAM, kronos, "cuda:0" if device.kind == "gpu" else "cpu"]
            print(f"| upstream, one path after 400 bars | {first_and_later(script, folder)} |")
    if options.only == [""]:
        print(f"\nR-MAT step on 8,192 tokens at batch 4: {long_step_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
