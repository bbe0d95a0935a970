"""The settings of a forecast."""

import math
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, field_validator

from ..runs.validation import one_line_errors
from .inputs import check_count

MAX_COUNT = 2**31 - 1  # what a kernel's int holds


def _count(name: str, least: int = 1) -> BeforeValidator:
    return BeforeValidator(partial(check_count, name, least=least, most=MAX_COUNT))


class Settings(BaseModel):
    """What a model's forecast depends on, besides its weights, the bars and the seed.

    Args:
        horizon: Bars to forecast.
        paths: Futures to sample.
        lookback: Past bars that the model reads, or all if there are fewer.
        temperature: Divides the logits. Above 1, paths vary more.
        top_k: Sample among this many likeliest tokens; 0 for all.
        top_p: Sample among the likeliest tokens that make up this probability.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    horizon: Annotated[int, _count("the horizon")]
    paths: Annotated[int, _count("the number of paths")] = 32
    lookback: Annotated[int, _count("the lookback", least=2)]
    temperature: float = 1.0
    top_k: Annotated[int, _count("top_k", least=0)] = 0
    top_p: float = 0.9

    def __init__(self, **values: Any) -> None:
        with one_line_errors():
            super().__init__(**values)

    @field_validator("temperature")
    @classmethod
    def _check_temperature(cls, value: float) -> float:
        if not 0 < value < math.inf:
            raise ValueError(f"the temperature must be above 0, not {value:g}; top_k=1 is greedy")
        return value

    @field_validator("top_p")
    @classmethod
    def _check_top_p(cls, value: float) -> float:
        if not 0 <= value <= 1:
            raise ValueError(f"top_p must be between 0 and 1, not {value:g}")
        return value
