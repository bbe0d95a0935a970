"""Charts: the fan of a forecast after recent candles, and models' scores by horizon."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

import rmat_cl as rc

from ..runs.outputs import save_figure
from .history import Floats

RISE = "#1a936f"
FALL = "#d1495b"
FAN = "#2b6cb0"
MODEL = "#c05621"
DPI = 130
CAPTION_COLUMNS = 140
# A band's two levels, and the strength of its colour.
BANDS = {"90%": (0.05, 0.95, 0.13), "80%": (0.1, 0.9, 0.24), "50%": (0.25, 0.75, 0.42)}
SHOWN_PATHS = 5
# Matplotlib's own font has no Chinese, so a name falls back on those of Windows, macOS and Linux.
NAME_FONTS = ["Microsoft YaHei", "Arial Unicode MS", "Noto Sans CJK SC", "Noto Sans CJK JP"]
# The panels of an evaluation: the metric, its title, and whether it is shown over the baseline's.
PANELS = [
    ("pinball", "Pinball loss over the seasonal walk's", True),
    ("range", "Error of the range over the seasonal walk's", True),
    ("coverage", "Coverage of the 80% band", False),
]


@dataclass(frozen=True)
class Fan:
    """What the chart shows of one forecast."""

    recent: pd.DataFrame  # the candles before it
    quantiles: pd.DataFrame  # of the close: a row for each time, a column for each level
    model_median: Floats
    model_closes: Floats | None  # [paths, horizon]
    caption: str


def draw_fans(fans: Mapping[str, Fan], path: str | PathLike[str] | None = None) -> Figure:
    """One chart for each named fan, saved to `path` if there is one."""
    figure = _figure((10, 4.5 * len(fans)), path)
    charts = figure.subplots(len(fans), squeeze=False).flat
    for axes, (name, fan) in zip(charts, fans.items(), strict=True):
        # Bars are numbered, with 0 for the last known one, so that closed hours leave no gaps.
        _draw_candles(axes, fan.recent)
        _draw_fan(axes, fan)
        _label_times(axes, [*fan.recent.index, *fan.quantiles.index], first=1 - len(fan.recent))
        lines = textwrap.wrap(fan.caption, CAPTION_COLUMNS, break_on_hyphens=False)
        axes.set_title(name, loc="left", pad=10 + 12 * len(lines), **_plain_text())
        caption = "\n".join(lines)
        axes.text(0, 1.02, caption, transform=axes.transAxes, fontsize="small", color="0.35")
        axes.ticklabel_format(axis="y", useOffset=False)
        _tidy(axes)
        axes.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, -0.12),
            ncols=6,
            frameon=False,
            fontsize="small",
        )
    if path is not None:
        save_figure(figure, path, DPI)
    return figure


def draw_scores(
    tables: Mapping[str, Mapping[str, pd.DataFrame]], path: str | PathLike[str] | None = None
) -> Figure:
    """A row of panels for each series, with each model's default and raw scores by horizon.

    Args:
        tables: For each series' name, each model's `Evaluation.table` under its own name.
        path: Where to save the chart, if anywhere.
    """
    figure = _figure((13, 4.2 * len(tables)), path)
    parts = figure.subfigures(len(tables), squeeze=False).flat
    for part, (name, by_model) in zip(parts, tables.items(), strict=True):
        part.suptitle(name, x=0.005, ha="left", **_plain_text())
        for axes, (metric, title, relative) in zip(part.subplots(1, 3), PANELS, strict=True):
            for number, table in enumerate(by_model.values()):
                for shown, style in ((metric, "-"), (f"raw_{metric}", "--")):
                    rows = table.xs(shown, level="metric")
                    scores = rows["model"] / (rows["baseline"] if relative else 1)
                    axes.plot(scores, style, color=f"C{number}", marker=".", markersize=3)
            axes.axhline(1 if relative else 0.8, color="0.3", linewidth=0.8, linestyle="dotted")
            axes.set_title(title, loc="left", fontsize="medium")
            axes.set_xlabel("horizon, in bars")
            axes.locator_params(axis="x", integer=True)
            _tidy(axes)
        labels = [f"{model}, {kind}" for model in by_model for kind in ("default", "raw")]
        legend = part.legend(
            axes.lines[:-1], labels, loc="outside lower center", ncols=len(by_model), frameon=False
        )
        for text in legend.get_texts():
            text.set(**_plain_text())
    if path is not None:
        save_figure(figure, path, DPI)
    return figure


def _figure(size: tuple[float, float], path: str | PathLike[str] | None) -> Figure:
    """One that is not to be saved belongs to pyplot, which can show it."""
    if path is not None:
        return Figure(figsize=size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def _plain_text() -> dict[str, Any]:
    """How to draw a user's name: in any script, and never as a formula."""
    fonts = ["sans-serif", *(font for font in NAME_FONTS if font in get_font_names())]
    return {"fontfamily": fonts, "parse_math": False}


def _tidy(axes: Axes) -> None:
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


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
    if fan.model_closes is not None:
        for number, path in enumerate(fan.model_closes[:SHOWN_PATHS]):
            label = "" if number else "the model's paths"
            axes.plot(x, from_last_close(path), color="0.25", alpha=0.5, linewidth=0.6, label=label)
    axes.plot(x, from_last_close(fan.model_median), "--", color=MODEL, label="the model's median")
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
