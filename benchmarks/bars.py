"""Times the reading of bar files, `as_bars` and `future_times`: python benchmarks/bars.py [--rows N] [--layout NAME]"""

import argparse
import tempfile
import timeit
import tracemalloc
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rmat_models.bars import as_bars, future_times, read_bars, synthetic_bars

# Name: header, row, encoding. A row gets the ISO date's parts, a clock, an epoch and the bar's numbers.
LAYOUTS = {
    "copy_rates": ("time,open,high,low,close,tick_volume,spread\n", "{y}-{m}-{d} {clock},{numbers},7\n", "utf-8"),
    "mt5_export": ("<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<TICKVOL>\n", "{y}.{m}.{d},{clock},{numbers}\n", "utf-8"),
    "mt5_utf16": ("", "{y}.{m}.{d} {clock},{numbers},0\n", "utf-16"),
    "dukascopy": ("Local time,Open,High,Low,Close,Volume\n", "{d}.{m}.{y} {clock}.000 GMT+0200,{numbers}\n", "utf-8"),
    "binance_zip": ("", "{epoch}000,{numbers},{epoch}999,40500000.0,41000,450.1,20250000.0,0\n", "utf-8"),
    "grouped_digits": ("Date,Open,High,Low,Close,Vol.\n", "{m}/{d}/{y} {clock},{grouped}\n", "utf-8"),
}


def write(folder: Path, layout: str, rows: int) -> Path:
    """A file of minute bars. Each day repeats the same numbers, which makes ten million rows quick to write."""
    header, row, encoding = LAYOUTS[layout]
    day = ""
    for minute, (*prices, volume, _) in enumerate(synthetic_bars(1440).to_numpy().tolist()):
        day += row.format(
            **{name: f"{{{name}}}" for name in "ymd"},
            clock=f"{minute // 60:02}:{minute % 60:02}:00",
            epoch=f"{{epochs[{minute}]}}",
            numbers=",".join(f"{price:.5f}" for price in prices) + f",{volume:.0f}",
            grouped=",".join(f'"{price * 1e4:,.1f}"' for price in prices) + f",{volume / 1e3:.2f}K",
        )
    path = folder / f"{layout}.csv"
    with path.open("w", encoding=encoding) as file:
        file.write(header)
        for number, date in enumerate(pd.date_range("2004-01-13", periods=-(-rows // 1440))):
            epochs = range(int(date.timestamp()), int(date.timestamp()) + 86_400, 60)
            lines = day.format(y=date.year, m=f"{date.month:02}", d=f"{date.day:02}", epochs=epochs).splitlines(True)
            file.writelines(lines[: rows - number * 1440])
    if not layout.endswith("_zip"):
        return path
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(path, path.name)
    return path.with_suffix(".zip")


def best(call: Callable[[], object], number: int = 1, repeat: int = 5) -> float:
    return min(timeit.repeat(call, number=number, repeat=repeat)) / number


def time_files(layouts: list[str], rows: int, memory: bool) -> None:
    for layout in layouts:
        with tempfile.TemporaryDirectory() as folder:
            small = best(partial(read_bars, write(Path(folder), layout, 500)))
            path = write(Path(folder), layout, rows)
            large = best(partial(read_bars, path), repeat=1)
            line = f"read_bars {layout:15} 500 bars {small * 1e3:4.1f} ms   {rows:,} bars {large:5.2f} s"
            if memory:
                tracemalloc.start()
                read_bars(path)
                line += f"   peak {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB"
                tracemalloc.stop()
            print(line, flush=True)


def time_calls() -> None:
    bars = synthetic_bars(50_000)
    window = bars.iloc[-512:]
    renamed = window.rename(columns=str.title).astype({"Volume": np.int64})
    minutes = pd.date_range("2022-01-03", periods=1_000_000, freq="min")
    calls = {
        "as_bars, 512 clean bars": partial(as_bars, window),
        "as_bars, 50,000 clean bars": partial(as_bars, bars),
        "as_bars, 512 bars to rename and convert": partial(as_bars, renamed),
    }
    calendars = {
        "hours without a break": pd.date_range("2020", periods=50_000, freq="h"),
        "hours on weekdays, 512 bars": window.index,
        "hours on weekdays, 50,000 bars": bars.index,
        "hours on weekdays, after a holiday": bars.index.delete(range(-200, -176)),
        "hours on weekdays, with a zone": bars.index.tz_localize("America/New_York"),
        "minutes on weekdays": minutes[minutes.day_of_week < 5],
        "weekdays": pd.bdate_range("2000", periods=5_000),
        "months": pd.date_range("2000", periods=200, freq="MS"),
    }
    calls |= {f"future_times, {name}": partial(future_times, index, 24) for name, index in calendars.items()}
    for name, call in calls.items():
        print(f"{name:50} {best(call, number=100) * 1e3:.3f} ms")


def score_calendar(path: Path, origins: int = 2_000) -> None:
    """How often `future_times` names the bar that really came next, at origins spread over a file."""
    times = read_bars(path).index
    ends = np.unique(np.linspace(min(300, len(times) // 2), len(times) - 1, origins).astype(int))
    hits = [future_times(times[:end], 1)[0] == times[end] for end in ends]
    print(f"{path.name:45} next bar right at {np.mean(hits):.1%} of {len(ends):,} origins")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--layout", choices=LAYOUTS, action="append")
    parser.add_argument("--memory", action="store_true", help="also trace the peak of allocated memory")
    parser.add_argument(
        "--calendar", type=Path, nargs="+", default=[], help="score future_times on these files instead"
    )
    options = parser.parse_args()
    for file in options.calendar:
        score_calendar(file)
    if not options.calendar:
        time_calls()
        time_files(options.layout or list(LAYOUTS), options.rows, options.memory)
