"""Time whole processes: `rmat-cl forecast` beside the same upstream script, and the first run with no kernels cached.

python benchmarks/startup.py    # Kronos-small's shapes, 400 bars, one path of 24, no bands

It also times a forecast with default settings, bands included, after 5,000 bars.
"""

import os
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

UPSTREAM = """
import sys, pandas as pd
from model import Kronos, KronosPredictor, KronosTokenizer
folder, file, device = sys.argv[1:]
model, tokenizer = Kronos.from_pretrained(f"{folder}/model"), KronosTokenizer.from_pretrained(f"{folder}/tokenizer")
bars = pd.read_csv(file, parse_dates=["time"])
future = pd.Series(pd.date_range(bars["time"].iloc[-1], periods=25, freq="h")[1:])
print(KronosPredictor(model.eval(), tokenizer.eval(), device=device).predict(bars, bars["time"], future, 24))
"""


def seconds(*arguments, **variables):
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - start


def long_step_megabytes():
    """The device memory of an R-MAT step on 8,192 tokens at batch 4, weights and optimiser included."""
    device = rc.current_device()
    before = device.memory_stats(reset_peak=True).used
    RmatRow(4, tokens=8192).our_step()[1]()
    return (device.memory_stats().peak - before) / 1e6


def main():
    device, folder = rc.current_device(), checkpoint("small").name
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "bars.csv")
        synthetic_bars(400).to_csv(file, index_label="time")
        ours = ["-m", "rmat_models.cli", "forecast", file, "--model", folder, "--no-calibrate", "--horizon"]
        empty_cache = dict.fromkeys(["XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"], scratch)
        print(device.name, device.driver)
        print(f"--help: {seconds('-m', 'rmat_models.cli', '--help'):.2f} s")
        print(f"first run ever: {seconds(*ours, 24, '--paths', 1, **empty_cache):.2f} s")
        print(
            f"later runs: {statistics.median(seconds(*ours, 24, '--paths', 1, **empty_cache) for _ in range(3)):.2f} s"
        )
        print(f"new lookback and horizon: {seconds(*ours, 17, '--paths', 1, '--lookback', 333, **empty_cache):.2f} s")
        synthetic_bars(5000).to_csv(long_file := Path(scratch, "long.csv"))
        default = "-m", "rmat_models.cli", "forecast", long_file, "--model", folder
        print(f"default settings: {statistics.median(seconds(*default, **empty_cache) for _ in range(3)):.2f} s")
        theirs = "-c", UPSTREAM, folder, file, "cuda:0" if device.kind == "gpu" else "cpu"
        print(f"upstream: {min(seconds(*theirs) for _ in range(2)):.2f} s")
    print(f"R-MAT step on 8,192 tokens at batch 4: {long_step_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
