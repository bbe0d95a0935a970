"""The sizes of a forecast, and how its tokens are drawn."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rmat_cl import Tensor
from rmat_cl.nn import functional as F

Progress = Callable[[int, int], None]

S2_COUNTER = 1 << 30  # keeps s2's random numbers apart from s1's


class Request(NamedTuple):
    """Everything that a recording of a forecast depends on, besides the networks."""

    series: int
    lookback: int
    horizon: int
    paths: int
    temperature: float
    top_k: int
    top_p: float

    def draw(self, logits: Tensor, seeds: Tensor, half: int, done: int, **options: Any) -> Tensor:
        """s1 (`half` 0) or s2 (1) of the bar after `done` others. `options` go to `F.sample`."""
        return F.sample(
            logits,
            seeds,
            done + half * S2_COUNTER,
            temperature=self.temperature,
            top_k=self.top_k,
            top_p=self.top_p,
            **options,
        )
