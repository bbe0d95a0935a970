"""Time whole commands, start-up included, on one rank and on several, with one CPU core for each rank. Linux only.

    python benchmarks/ranks.py [evaluate] [forecast] [finetune] [train] [--ranks 2]

Run it twice, since the first run also compiles kernels.
The Kronos commands use the tests' tiny checkpoint unless --checkpoint names a folder with `model` and `tokenizer`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rmat_models.bars import synthetic_bars

TINY = Path(__file__).parent.parent / "tests" / "kronos" / "fixtures" / "tiny"
ONE_THREAD = {"POCL_MAX_PTHREAD_COUNT": "1", "POCL_CPU_MAX_CU_COUNT": "1", "RMAT_CL_DEVICE": "cpu"}
WORK = {
    "evaluate": "a year of hourly bars",
    "forecast": "32 files, each with 16 earlier windows",
    "finetune": "100 steps",
    "train": "400 steps at the default sizes",
}
RMAT_CL = [sys.executable, "-m", "rmat_models.cli"]


def commands(folder, checkpoint):
    year, files = folder / "year.csv", [folder / f"S{number}.csv" for number in range(32)]
    synthetic_bars(6200, lags={1: 0.3}).to_csv(year)
    for number, file in enumerate(files):
        synthetic_bars(1000, number).to_csv(file)
    kronos = ["--model", checkpoint / "model", "--tokenizer", checkpoint / "tokenizer", "--lookback", 256]
    return {
        "evaluate": ["evaluate", year, *kronos, "--stride", 16],
        "forecast": ["forecast", *files, *kronos, "--windows", 16],
        "finetune": ["finetune", year, *kronos, "--steps", 100, "--out", "run"],
        "train": ["train", year, "--steps", 400, "--set", "rounds=2", "--out", "run"],
    }


def seconds(arguments, ranks):
    launch = ["mpiexec"]
    for core in sorted(os.sched_getaffinity(0))[:ranks]:
        launch += ["-n", 1, "taskset", "--cpu-list", core, *RMAT_CL, *arguments, ":"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            list(map(str, launch[:-1])), env=os.environ | ONE_THREAD, cwd=folder, stdout=subprocess.DEVNULL, check=True
        )
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--checkpoint", type=Path, default=TINY)
    options = parser.parse_args()
    if options.ranks > len(os.sched_getaffinity(0)):
        parser.error("each rank needs a core")
    with tempfile.TemporaryDirectory() as folder:
        known = commands(Path(folder), options.checkpoint.resolve())
        print(f"| Work | One rank | {options.ranks} ranks | Gain |\n|---|---|---|---|")
        for name in options.names or known:
            one, several = (seconds(known[name], ranks) for ranks in (1, options.ranks))
            print(f"| `{name}`, {WORK[name]} | {one:.1f} s | {several:.1f} s | {one / several:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
