"""What an evaluation finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from .saved_records import ModelRecord, save_records
from .track_record import Weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Evaluation:
    """One model's scores on one series. `table` has a row for each horizon and metric.

    Its columns are the `model`'s mean, the `baseline`'s, and their `difference`, with 95% intervals
    for the model (`low`, `high`) and the difference (`difference_low`, `difference_high`). Errors,
    CRPS and pinball losses are in `unit`. `weights` are those that the whole `record` earns.
    `trained_until` is on these bars' clock: the latest that it can be, if the model's is unknown.
    """

    table: pd.DataFrame
    unit: str
    windows: int
    lookback: int
    stride: int
    first: pd.Timestamp
    last: pd.Timestamp
    trained_until: datetime | None
    in_sample_windows: int | None
    weights: Weights
    record: ModelRecord
    notes: list[str]  # what was adjusted or left out of the bars

    @property
    def caveat(self) -> str:
        """Whether the period is out of sample, in words."""
        if self.trained_until is None:
            return (
                "The checkpoint does not record its training period: "
                "bars that it was trained on will flatter it."
            )
        trained = f"The model may have seen bars up to {self.trained_until:%Y-%m-%d %H:%M}"
        if not self.in_sample_windows:
            return (
                f"{trained}. This period is out of sample, "
                "unless it had other training that it does not record."
            )
        return (
            f"{trained}: {self.in_sample_windows:,} of {self.windows:,} windows lie within its "
            "training period, and may flatter it. Start after that time for an honest test."
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None where there is no number."""
        rows = self.table.reset_index()
        return {
            "unit": self.unit,
            "windows": self.windows,
            "lookback": self.lookback,
            "stride": self.stride,
            "in_sample_windows": self.in_sample_windows,
            "first": self.first.isoformat(),
            "last": self.last.isoformat(),
            "trained_until": self.trained_until and self.trained_until.isoformat(),
            "caveat": self.caveat,
            "notes": self.notes,
            "weights": vars(self.weights) | {"move": self.weights.move.tolist()},
            "scores": rows.astype(object).where(rows.notna(), None).to_dict("records"),
        }

    def save_record(self, path: str | PathLike[str]) -> None:
        """Write the model's track record to a JSON file, for `forecast(record=path)`."""
        save_records([self.record], path)

    def plot(self, path: str | PathLike[str] | None = None, title: str = "") -> "Figure":
        """Scores by horizon, with the arguments of `Forecast.plot`."""
        return Comparison({"model": self}).plot(path, title)


@dataclass(frozen=True)
class Comparison:
    """Several models' `evaluations` on the same windows, by name."""

    evaluations: Mapping[str, Evaluation]

    @property
    def table(self) -> pd.DataFrame:
        """Their tables in one, indexed by horizon, metric and the model's name."""
        tables = {name: result.table for name, result in self.evaluations.items()}
        rows = next(iter(tables.values())).index
        order = [(*row, name) for row in rows for name in tables]
        joined = pd.concat(tables, names=["name"]).reorder_levels(["horizon", "metric", "name"])
        return joined.loc[order]

    def save_record(self, path: str | PathLike[str]) -> None:
        """Write all the models' track records to one JSON file. A forecast takes its own."""
        save_records([result.record for result in self.evaluations.values()], path)

    def plot(self, path: str | PathLike[str] | None = None, title: str = "") -> "Figure":
        """Every model's scores by horizon, with the arguments of `Forecast.plot`."""
        from .chart import draw_scores

        tables = {name: result.table for name, result in self.evaluations.items()}
        return draw_scores({title: tables}, path)
