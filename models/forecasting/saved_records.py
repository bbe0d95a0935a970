"""Track records in a file: `evaluate` saves them, and `forecast` takes the one that is its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat

from ..runs.records import Record, damage_named
from .history import History
from .settings import Settings
from .track_record import MARK_BARS, MAX_MOVE, MAX_WINDOWS, TrackRecord, marks_at, microseconds

MARK_TOLERANCE = 0.02  # allows for prices that were adjusted and rounded since
MIN_AGREEMENT = 0.8  # of the windows that the bars hold
MIN_MARKS = 3  # for each series; one agrees by chance about one time in thirty


@dataclass(frozen=True)
class ModelRecord:
    """A track record, and whose it is."""

    model: str  # the forecaster's fingerprint
    settings: Settings
    stride: int
    windows: TrackRecord


class _Entry(Record):
    model: str
    settings: dict[str, Any]
    stride: Annotated[int, Field(ge=1)]
    times: dict[str, list[Annotated[int, Field(ge=-(2**63), lt=2**63)]]]
    values: dict[str, list[list[Annotated[FiniteFloat, Field(ge=-MAX_MOVE, le=MAX_MOVE)]]]]

    @classmethod
    def of(cls, record: ModelRecord) -> Self:
        lists = {
            name: array.tolist() for name, array in record.windows[-MAX_WINDOWS:].arrays().items()
        }
        return cls(
            model=record.model,
            settings=record.settings.model_dump(),
            stride=record.stride,
            times={name: lists.pop(name) for name in ("start", "end")},
            values=lists,
        )

    def checked(self) -> ModelRecord:
        settings = Settings(**self.settings)
        arrays: dict[str, Any] = {name: np.array(rows) for name, rows in self.values.items()}
        arrays |= {name: np.array(times, np.int64) for name, times in self.times.items()}
        windows = TrackRecord(**arrays)
        for name, array in arrays.items():
            has_horizon = name in ("start", "end", "marks") or array.shape[-1] == settings.horizon
            if len(array) != len(windows) or (len(array) and not has_horizon):
                raise ValueError(f"its {name} has the shape {array.shape}")
        return ModelRecord(self.model, settings, self.stride, windows)


class _File(Record):
    track_records: list[_Entry]


def save_records(records: Sequence[ModelRecord], path: str | PathLike[str]) -> None:
    """Write the latest windows of each record as JSON, atomically."""
    _File(track_records=[_Entry.of(record) for record in records]).write(Path(path))


@dataclass(frozen=True)
class SavedRecords:
    """The records of one model and its settings in a file."""

    path: Path
    records: list[ModelRecord]

    @classmethod
    def read(cls, path: str | PathLike[str], model: str, settings: Settings) -> Self:
        """Read a file that `save_records` wrote, and refuse it if it holds no such record.

        Args:
            path: The file.
            model: The forecaster's fingerprint.
            settings: Those of the forecast.
        """
        path = Path(path)
        entries = _File.read(path).track_records
        with damage_named(path):
            records = [entry.checked() for entry in entries if entry.model == model]
        if not records:
            raise ValueError(f"{path} is the record of another model; evaluate this one")
        alike = [record for record in records if record.settings == settings]
        if not alike:
            saved = records[0].settings
            name = next(name for name, value in saved if value != getattr(settings, name))
            raise ValueError(
                f"{path} was made with {name} {getattr(saved, name)}, not "
                f"{getattr(settings, name)}; repeat its settings, or evaluate with these"
            )
        return cls(path, alike)

    def known_at_end_of(self, history: History) -> tuple[TrackRecord, int]:
        """The windows of this series' record that ended within `history`, and their stride."""
        for record in self.records:
            known = _known_windows(record.windows, history, record.settings.horizon)
            if known is not None:
                return known, record.stride
        raise ValueError(
            f"{self.path} holds no record that agrees with these bars. It must be of the same "
            "series and related symbols, and the bars must hold some of its windows, which lie "
            "after the model's training period; export further back, or evaluate again"
        )


def _known_windows(record: TrackRecord, history: History, horizon: int) -> TrackRecord | None:
    """None unless the record agrees with the bars where they overlap."""
    if not len(record) or record.marks.shape[1:] != (1 + len(history.related),):
        return None
    times = np.maximum.accumulate(microseconds(history.clock))
    origins = np.searchsorted(times, record.start, side="right")
    held = (origins > MARK_BARS) & (record.start <= times[-1])
    marks = marks_at(history, origins)
    tells = held[:, None] & (marks != 0) & (record.marks != 0)
    differs = tells & (np.abs(marks - record.marks) > MARK_TOLERANCE)
    agrees = ~differs.any(1) & (times[origins - 1] == record.start)
    needed = np.clip(np.count_nonzero(record.start <= times[-1]), 1, MIN_MARKS)
    for own, telling in zip(marks.T, tells.T, strict=True):
        if len(set(own[telling & agrees])) < needed or agrees[telling].mean() < MIN_AGREEMENT:
            return None
    # Rows are counted too, since a clock that is put back shows some times twice.
    ended = (record.end <= times[-1]) & (~held | (agrees & (origins + horizon <= len(history))))
    return record[ended]
