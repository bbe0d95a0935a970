"""Launching the cross-entropy of rows of logits against class numbers."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..tensor import C_NAMES, Tensor, allocate
from .copies import dense
from .rows import launch_rows


class CrossEntropy(NamedTuple):
    """The dense arguments that both kernels of generic/cross_entropy.cl take."""

    x: Tensor
    targets: Tensor
    weight: Tensor | None
    ignored: int
    smoothing: float

    def forward(self) -> tuple[Tensor, Tensor]:
        """Each row's loss and weight as [2, rows], and the moments that `backward` needs."""
        rows = self.targets.numel()
        terms = allocate((2, rows), self.x.device)
        moments = allocate((rows, 2), self.x.device)
        self._launch("cross_entropy", backward=False, terms=terms, moments=moments)
        return terms, moments

    def backward(self, g: Tensor, moments: Tensor, divisor: Tensor | None) -> Tensor:
        """The logits' gradient, from each row's `g` or from that of their sum over `divisor`."""
        dx = allocate(self.x.shape, self.x.device)
        self._launch(
            "cross_entropy_backward",
            backward=True,
            dx=dx,
            g=dense(g),
            g_stride=1 if g.shape else 0,
            divisor=divisor,
            moments=moments,
        )
        return dx

    def _launch(self, name: str, backward: bool, **arguments: Any) -> None:
        values: dict[str, Any] = {
            "index": C_NAMES[self.targets.dtype],
            "smoothed": self.smoothing > 0,
            "backward": backward,
        }
        launch_rows("generic/cross_entropy.cl", name, self.x, values, **arguments, **self._asdict())
