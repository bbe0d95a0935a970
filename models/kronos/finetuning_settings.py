"""The settings of a fine-tuning run, and finetune.json, which holds them."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from ..forecasting.inputs import check_count
from ..runs.folder import RunDescription


def _count(name: str, least: int = 1) -> BeforeValidator:
    def check(value: Any) -> int:
        check_count(name, value, least)
        return int(value)

    return BeforeValidator(check)


def _check_rate(lr: float) -> float:
    if not 0 < lr < math.inf:
        raise ValueError(f"the learning rate must be above 0, not {lr}")
    return lr


class FinetuneSettings(BaseModel):
    """The arguments of `finetune` that settle its result."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    steps: Annotated[int, _count("steps")]
    batch_size: Annotated[int, _count("the batch size")]
    horizon: Annotated[int, _count("the horizon")]
    lookback: Annotated[int, _count("the lookback", least=2)]
    seed: Annotated[int, _count("the seed", least=0)]
    lr: Annotated[float, AfterValidator(_check_rate)]


class StoredSettings(FinetuneSettings):
    """With the fingerprints of the bars, and of the weights that the run began with."""

    bars: str
    model: str


class FinetuneDescription(RunDescription):
    """`losses` maps steps to the loss on held-out bars, once the run has finished."""

    FILE = "finetune.json"

    settings: StoredSettings
    losses: dict[int, float] | None = None

    def check_resumes(self, stored: Self, folder: Path) -> None:
        for name, value in self.settings:
            if (earlier := getattr(stored.settings, name)) != value:
                raise ValueError(
                    f"cannot resume {folder}: it began with {name} {earlier}, not {value}; "
                    "repeat its settings"
                )
