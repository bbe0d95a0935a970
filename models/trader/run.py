"""The run folder: run.json says what is trained, and checkpoint.safetensors how far it has come."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rmat_cl import load_arrays, write_atomically

from ..runs.folder import check_empty
from .learning.features import Scaler
from .market.instrument import Instrument
from .settings import Settings

FORMAT = 1
DESCRIPTION = "run.json"
CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that is settled before the first step."""

    settings: Settings
    instrument: Instrument
    scaler: Scaler
    first_bar: str  # of the training period, validation included
    last_bar: str
    first_validation_bar: str
    last_price: float
    bar_seconds: float
    real_trades: int
    own_encoder: bool
    own_features: bool
    fingerprint: str  # of the bars, features and trades
    ridge: list[list[float]]  # the baseline's weights

    def save(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / DESCRIPTION
        if not path.is_file():
            raise FileNotFoundError(
                f"{folder} is not a run: it has no {DESCRIPTION}; make one with `rmat-cl train`"
            )
        with damage_named(path):
            values = read_json(path)
            values["settings"] = Settings.from_mapping(values["settings"])
            values["instrument"] = Instrument(**values["instrument"])
            values["scaler"] = Scaler(**values["scaler"])
            description = cls(**values)
            description._check()
            return description

    def stamp(self) -> NDArray[np.int64]:
        """What a checkpoint carries to show which run it belongs to."""
        return np.array([int(self.fingerprint[:15], 16), self.settings.seed], np.int64)

    def check_owns(self, stamp: NDArray[np.int64]) -> None:
        if not np.array_equal(stamp, self.stamp()):
            raise ValueError(f"it belongs to another run than the {DESCRIPTION} beside it")

    def _check(self) -> None:
        width = len(self.scaler.names)
        numbers = np.array([self.scaler.mean, self.scaler.deviation, *self.ridge], dtype=np.float64)
        if not (
            1 <= width <= 256
            and 1 <= len(self.ridge) <= self.settings.window
            and numbers.shape[1:] == (width,)
        ):
            raise ValueError(
                "the features' names, statistics and ridge weights do not fit together"
            )
        if not np.isfinite([*numbers.ravel(), self.last_price, self.bar_seconds]).all():
            raise ValueError("a statistic is not a number")
        np.array([self.first_bar, self.last_bar, self.first_validation_bar], dtype="M8[us]")


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    """Turn whatever a damaged or mismatched file causes into one error that names the file."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} cannot be used: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} cannot be used: {error}") from None


def read_checkpoint(folder: Path) -> dict[str, NDArray[Any]]:
    if not (folder / CHECKPOINT).is_file():
        raise FileNotFoundError(
            f"{folder} has no {CHECKPOINT} yet; go on with `rmat-cl train --resume`"
        )
    return load_arrays(folder / CHECKPOINT)


def check_vacant(folder: Path) -> None:
    if (folder / DESCRIPTION).exists():
        raise FileExistsError(
            f"{folder} already holds a run; go on with --resume, or choose another folder"
        )
    check_empty(folder)


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_atomically(
        path, json.dumps({"format": FORMAT, **values}, indent=1, allow_nan=False).encode()
    )


def read_json(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
    if (found := values.pop("format")) != FORMAT:
        raise ValueError(
            f"it has format {found!r}, and this release reads format {FORMAT}; upgrade rmat-cl"
        )
    return values
