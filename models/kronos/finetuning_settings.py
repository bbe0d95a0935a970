"""The settings of a fine-tuning run, and finetune.json, which holds them."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from ..forecasting.inputs import check_count
from ..runs.folder import RunDescription
from ..runs.validation import within

TOKENIZER_LR = 2e-4
MAX_STEPS = 10_000_000
MAX_BATCH_SIZE = 1_000_000


def _count(name: str, least: int = 1) -> BeforeValidator:
    def check(value: Any) -> int:
        check_count(name, value, least)
        return int(value)

    return BeforeValidator(check)


def _rate(name: str) -> AfterValidator:
    def check(lr: float) -> float:
        if not 0 < lr < math.inf:
            raise ValueError(f"{name} must be above 0, not {lr}")
        return lr

    return AfterValidator(check)


def _check_losses(losses: dict[int, float]) -> dict[int, float]:
    if 0 not in losses:
        raise ValueError("its losses lack that of step 0")
    return losses


class FinetuneSettings(BaseModel):
    """The arguments of `finetune` that settle its result."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    steps: Annotated[int, _count("steps"), within(1, MAX_STEPS)]
    batch_size: Annotated[int, _count("the batch size"), within(1, MAX_BATCH_SIZE)]
    horizon: Annotated[int, _count("the horizon")]
    lookback: Annotated[int, _count("the lookback", least=2)]
    seed: Annotated[int, _count("the seed", least=0)]
    lr: Annotated[float, _rate("the learning rate")]
    tokenizer_steps: Annotated[int, _count("the tokenizer's steps", least=0), within(0, MAX_STEPS)]
    tokenizer_lr: Annotated[float, _rate("the tokenizer's learning rate")]


class StoredSettings(FinetuneSettings):
    """With the fingerprints of the bars, of the weights that the run began with, and of the times.

    Format 1 did not store `times` and `clip`; its `bars` cover each time but for year and second.
    """

    bars: str
    model: str
    times: str | None
    clip: float | None
    rounded_bars: str | None = None  # in float32: releases of pandas read a 17th digit differently


class FinetuneDescription(RunDescription):
    """The losses map steps to the loss on held-out bars, once the run has finished."""

    FILE = "finetune.json"
    FORMAT = 2

    settings: StoredSettings
    losses: Annotated[dict[int, FiniteFloat], AfterValidator(_check_losses)] | None = None
    tokenizer_losses: dict[int, FiniteFloat] = Field(default_factory=dict)

    @classmethod
    def upgrade(cls, values: dict[str, Any], found: int) -> dict[str, Any]:
        added = {"tokenizer_steps": 0, "tokenizer_lr": TOKENIZER_LR, "times": None, "clip": None}
        return values | {"settings": values["settings"] | added}

    def check_resumes(self, stored: Self, folder: Path) -> None:
        is_alike = stored.settings.rounded_bars == self.settings.rounded_bars
        for name, value in self.settings:
            if name == "bars" and is_alike:
                continue
            if (earlier := getattr(stored.settings, name)) not in (value, None):
                raise ValueError(
                    f"cannot resume {folder}: it began with {name} {earlier}, not {value}; "
                    "repeat its settings"
                )
