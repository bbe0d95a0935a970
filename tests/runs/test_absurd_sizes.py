"""Every number of every command, far too large: each is refused at once, or does no harm."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "format-1"
TINY = Path(__file__).parent.parent / "kronos/fixtures/tiny"
BARS = STORED / "bars.csv"
MAX_BYTES = 4 * 2**30  # the cap on the process's heap and mappings, where the system has one
MAX_CPU_SECONDS = 200  # for all cases together, compiling included
MAX_PEAK_BYTES = 2**30

UNDER_CAPS = f"""
import contextlib, io, json, os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MAX_BYTES}, {MAX_BYTES}))
resource.setrlimit(resource.RLIMIT_CPU, ({MAX_CPU_SECONDS}, {MAX_CPU_SECONDS}))
from rmat_models.cli import main

for command in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        status = main(command)
    with open("/proc/self/status") as own:  # getrusage would count the parent's peak too
        peak = next(int(line.split()[1]) * 1024 for line in own if line.startswith("VmHWM"))
    print(json.dumps([status, said.getvalue(), peak, os.listdir()]), flush=True)
"""

KRONOS = [BARS, "--model", TINY, "--lookback=24", "--horizon=2"]
TRAIN = ["train", BARS, "--out=run"]
WALK = ["walk-forward", BARS, "--out=run", "--train-months=1"]
LARGEST = [f"--set={each}" for each in ("model=article", "batch=8192", "layers=32", "heads=16", "key_dim=128")]
COUNTS = {
    "finetune": (
        ["finetune", *KRONOS, "--out=run"],
        ["--batch-size", "--steps", "--tokenizer-steps", "--horizon", "--lookback"],
    ),
    "forecast": (["forecast", *KRONOS], ["--paths", "--horizon"]),
    "evaluate": (["evaluate", *KRONOS], ["--paths", "--horizon", "--lookback"]),
    "train": (TRAIN, ["--steps", *(f"--set={name}" for name in ("batch", "passes", "window"))]),
    "walk-forward": (WALK, ["--seeds", "--test-months", "--steps", "--set=batch"]),
}
CASES = [
    *(
        [*command, f"{option}={value}"]
        for command, options in COUNTS.values()
        for option in options
        for value in (10**9, 10**400)
    ),
    # Each number is within its limits, but no device has the memory.
    ["finetune", BARS, "--model", TINY, "--out=run", "--batch-size=1000000"],
    [*TRAIN, *LARGEST, "--set=window=256"],
    [*WALK, *LARGEST, "--set=window=32"],
]


@pytest.mark.slow_on_cpu
@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_absurd_sizes_are_refused_in_one_line_and_leave_no_folder(tmp_path):
    commands = [list(map(str, case)) for case in CASES]
    child = subprocess.run(
        [sys.executable, "-c", UNDER_CAPS],
        input=json.dumps(commands),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    results = [json.loads(line) for line in child.stdout.splitlines()]
    assert child.returncode == 0, (commands[len(results)], child.stderr[-2000:])
    for command, (status, said, peak, made) in zip(commands, results, strict=True):
        last = said.splitlines()[-1]
        assert status == 1 and last.startswith("error: "), command
        assert not any(words in last for words in ("allocate", "out of memory")), (command, last)
        assert peak < MAX_PEAK_BYTES, command
        assert not made or command[0] == "walk-forward", command
