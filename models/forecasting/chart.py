"""Recent candles and the fan of a forecast."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

import rmat_cl as rc

from .history import Floats

RISE = "#1a936f"
FALL = "#d1495b"
FAN = "#2b6cb0"
# A band's two levels, and the strength of its colour.
BANDS = {"90%": (0.05, 0.95, 0.13), "80%": (0.1, 0.9, 0.24), "50%": (0.25, 0.75, 0.42)}
SHOWN_PATHS = 5
# Matplotlib's own font has no Chinese, so a name falls back on those of Windows, macOS and Linux.
NAME_FONTS = ["Microsoft YaHei", "Arial Unicode MS", "Noto Sans CJK SC", "Noto Sans CJK JP"]


@dataclass(frozen=True)
class Fan:
    """What the chart shows of one forecast."""

    recent: pd.DataFrame  # the candles before it
    quantiles: pd.DataFrame  # of the close: a row for each time, a column for each level
    closes: Floats  # the model's own, [paths, horizon]
    caption: str


def draw(fans: Mapping[str, Fan], path: str | PathLike[str] | None = None) -> Figure:
    """One chart for each named fan, saved to `path` if there is one."""
    size = (10, 4.5 * len(fans))
    if path is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size, layout="constrained")
    else:
        figure = Figure(figsize=size, layout="constrained")
    fonts = ["sans-serif", *(font for font in NAME_FONTS if font in get_font_names())]
    charts = figure.subplots(len(fans), squeeze=False).flat
    for axes, (name, fan) in zip(charts, fans.items(), strict=True):
        # Bars are numbered, with 0 for the last known one, so that closed hours leave no gaps.
        _draw_candles(axes, fan.recent)
        _draw_fan(axes, fan)
        _label_times(axes, [*fan.recent.index, *fan.quantiles.index], first=1 - len(fan.recent))
        axes.set_title(name, loc="left", fontfamily=fonts, parse_math=False)
        axes.set_title(fan.caption, loc="right", fontsize="small", color="0.35")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.12),
            ncols=5,
            frameon=False,
            fontsize="small",
        )
    if path is not None:
        figure.savefig(path, dpi=130)
    return figure


def _draw_candles(axes: Axes, bars: pd.DataFrame) -> None:
    x = np.arange(1 - len(bars), 1)
    colours = np.where(bars["close"] >= bars["open"], RISE, FALL).tolist()
    axes.vlines(x, bars["low"], bars["high"], colors=colours, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.bar(
        x,
        bars["close"] - bars["open"],
        0.6,
        bars["open"],
        color=colours,
        edgecolor=colours,
        linewidth=0.6,
    )


def _draw_fan(axes: Axes, fan: Fan) -> None:
    x = np.arange(len(fan.quantiles) + 1)
    last_close = fan.recent["close"].iloc[-1]

    def from_last_close(values: np.ndarray) -> np.ndarray:
        return np.concatenate([[last_close], values])

    def quantile(level: float) -> np.ndarray:
        return from_last_close(fan.quantiles[level].to_numpy())

    for label, (low, high, strength) in BANDS.items():
        tint = 1 - strength * (1 - np.array(to_rgb(FAN)))
        axes.fill_between(
            x, quantile(low), quantile(high), color=tuple(tint), linewidth=0, label=f"{label} band"
        )
    for number, path in enumerate(fan.closes[:SHOWN_PATHS]):
        label = "" if number else "sampled closes"
        axes.plot(x, from_last_close(path), color="0.25", alpha=0.5, linewidth=0.6, label=label)
    axes.plot(x, quantile(0.5), color=FAN, linewidth=2, label="median")
    axes.hlines(last_close, 0, x[-1], colors="0.3", linewidth=0.8, linestyles="dotted")


def _label_times(axes: Axes, times: list[pd.Timestamp], first: int) -> None:
    intraday = len({time.date() for time in times}) < len(times)
    every = rc.ceil_div(len(times), 8)
    ticks = [x for x in range(first, first + len(times)) if x % every == 0]
    axes.set_xticks(
        ticks,
        [times[x - first].strftime("%Y-%m-%d\n%H:%M" if intraday else "%Y-%m-%d") for x in ticks],
    )
    axes.tick_params(labelsize="small")
    axes.margins(x=0.01)
