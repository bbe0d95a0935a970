"""Time the R-MAT step and Kronos forecasts beside PyTorch on one device, after checking that the results agree.

    python benchmarks/speed.py                       # the headline rows
    python benchmarks/speed.py --untuned             # and sizes that nothing was tuned for
    python benchmarks/speed.py --upstream --tinygrad # and the slow baselines
    python benchmarks/speed.py --ours --profile      # no PyTorch; our time per kernel

Kronos rows read lookback, horizon, paths, series. "Plain" is eager PyTorch for R-MAT and upstream's code for Kronos.
On an NVIDIA card, "portable" is ours with the kernels that other makers' GPUs get.
The floor is a row's arithmetic at the rate of our largest matrix product, or its weights and caches at the rate of a
large sum, whichever is longer, stage by stage.
"""

import argparse
import contextlib
import multiprocessing
import statistics
import sys
import time
import traceback

import rmat_cl as rc
from rmat_cl.nn import functional as F
from speed_kronos import KronosRow
from speed_rmat import RmatRow, TinygradRow

ONE_SERIES = [KronosRow(400, 112), KronosRow(400, 120), KronosRow(400, 24, 32)]
ROWS = {
    "gpu": [*map(RmatRow, (1, 32, 256, 1024)), *ONE_SERIES, KronosRow(256, 24, 8, 64), KronosRow(512, 24, 32)],
    "cpu": [
        *map(RmatRow, (1, 24, 256)),
        KronosRow(373, 90),
        KronosRow(400, 120),
        KronosRow(410, 20, 27),
        KronosRow(256, 24, 8, 8),
        KronosRow(512, 24),
    ],
}
UNTUNED = [
    RmatRow(32, tokens=37),
    RmatRow(8, tokens=500),
    RmatRow(2, tokens=2000),
    RmatRow(32, width=64),
    RmatRow(32, heads=8),
    RmatRow(7),
    KronosRow(1777, 31, 5, size="mini"),
    KronosRow(333, 19, 3, size="base"),
]
TINYGRAD = {"gpu": TinygradRow(256), "cpu": TinygradRow(32)}
COLUMNS = ["ours", "portable", "tuned", "plain", "tinygrad", "ours from arrays", "tuned from arrays"]
ROUNDS, SECONDS_PER_ROUND, SLOW_SECONDS = 3, 0.15, 5


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def medians(contenders):
    """Contenders take turns, so that a slow spell of the machine falls on all. Very slow ones run once."""
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, function in contenders.items():
            if not times[name] or times[name][0] < SLOW_SECONDS:
                turn = [seconds(function)]
                while sum(turn) < SECONDS_PER_ROUND:
                    turn.append(seconds(function))
                times[name] += turn
    return {name: statistics.median(found) for name, found in times.items()}


def on_device(device, function):
    def run():
        rc.set_device(device)
        return function()

    return run


def measure(row, options, wait_for_turn=contextlib.nullcontext):
    device = rc.set_device(options.device) if options.device else rc.current_device()
    contenders = row.contenders(options)
    if device.has_ptx:
        portable = rc.set_device(options.device or "gpu", "gpu")
        ours_alone = argparse.Namespace(**vars(options) | {"ours": True})
        contenders = {name: on_device(device, function) for name, function in contenders.items()}
        contenders["portable"] = on_device(portable, row.contenders(ours_alone)["ours"])
    for name, function in contenders.items():
        if name != "plain" or not isinstance(row, KronosRow):  # upstream compiles nothing, and may take minutes
            for _ in range(4):  # a replay compiles its fused launches at the third call
                function()
    with wait_for_turn():
        found = medians(contenders)
        rc.set_device(device)
        with rc.profile() as profile:
            contenders["ours"]()
    return found, str(profile)


def measure_in_worker(row, options, prepared, turn):
    @contextlib.contextmanager
    def wait_for_turn():
        print(f"{row} is ready", file=sys.stderr)
        prepared.wait()
        with turn:
            yield
        prepared.wait()  # leaving frees device memory, which would disturb the others

    try:
        return measure(row, options, wait_for_turn)
    except Exception as error:
        traceback.print_exc()
        with wait_for_turn():
            return {}, f"FAILED: {error!r}"


def measure_all(rows, options):
    """On a GPU, torch.compile takes minutes a row: each row prepares in a process of its own, then they take turns."""
    if options.torch_device == "cpu":
        return (measure(row, options) for row in rows)
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, spawn.Pool(len(rows)) as pool:
        shared = options, manager.Barrier(len(rows)), manager.Lock()
        return pool.starmap(measure_in_worker, [(row, *shared) for row in rows], chunksize=1)


def rates(device):
    """Operations and bytes per second."""
    size = 2048 if device.is_cpu else 8192
    a, weight, large = rc.randn(size, 512), rc.randn(size, 512), rc.ones(8 * size, size)
    runs = {"product": lambda: F.linear(a, weight), "sum": large.sum}
    found = medians({name: lambda run=run: ([run() for _ in range(4)], rc.synchronize()) for name, run in runs.items()})
    return 4 * 2 * size * size * 512 / found["product"], 4 * 4 * large.numel() / found["sum"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--only", nargs="+", help="the rows whose names hold one of these texts")
    for flag in ("--untuned", "--upstream", "--tinygrad", "--ours", "--profile"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    device = rc.set_device(options.device) if options.device else rc.current_device()
    options.torch_device = "cuda" if device.kind == "gpu" else "cpu"
    rows = ROWS[device.kind] + UNTUNED * options.untuned + [TINYGRAD[device.kind]] * options.tinygrad
    rows = [row for row in rows if not options.only or any(text in str(row) for text in options.only)]

    operation_rate, byte_rate = rates(device)
    print(f"{device.name}, {device.driver}: {operation_rate / 1e9:,.0f} GFLOP/s, {byte_rate / 1e9:,.0f} GB/s\n")
    headings = ["ms", *COLUMNS, "× tuned", "portable × tuned", "floor / ours"]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    failed = False
    for row, (found, profile) in zip(rows, measure_all(rows, options), strict=True):
        if not found:
            failed = True
            print(f"| {row} | {profile} |")
            continue
        floor = sum(max(operations / operation_rate, nbytes / byte_rate) for operations, nbytes in row.work())
        best_peer = min(found.get(name, float("inf")) for name in ("tuned", "plain"))
        cells = [f"{1e3 * found[name]:,.2f}" if name in found else "" for name in COLUMNS]
        for name in ("ours", "portable"):
            cells.append(f"{best_peer / found[name]:.2f}" if {"tuned", name} <= found.keys() else "")
        cells.append(f"{floor / found['ours']:.0%}")
        print(f"| {row} | " + " | ".join(cells) + " |", flush=True)
        if options.profile:
            print(f"\n{profile}\n")
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
