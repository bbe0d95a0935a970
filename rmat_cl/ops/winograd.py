"""Winograd's minimal filtering down the rows of a 2-D convolution (Lavin and Gray, 1509.09308).

Four rows of output under a filter of r rows take r + 3 convolutions along a row, where they would
take 4r. The rounding error is a few times that of the plain sum. It is made of ordinary ops, which
give its gradients.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..launch.grid import ceil_div
from ..launch.resampling import Taps
from ..launch.tuning import tuning
from ..tensor import Tensor
from .arranging import pad
from .convolution import conv1d
from .registry import tracing
from .resampling import resample

TILE = 4  # rows of output
_POINTS = 0, 1, -1, 2, -0.5, -2, 0.5  # at which the polynomials are evaluated, besides infinity


def suits_winograd(x: Tensor, weight: Tensor, sides: list[tuple[int, int]]) -> bool:
    """Whether to use it on a CPU, for a convolution without strides, dilation or groups.

    A tile's rows share their rounding errors, so it is only for centred filters, which look ahead
    anyway. A tracer gets the plain form.
    """
    least = tuning(x.device).cpu_gemm.min_winograd_channels
    if not x.device.is_cpu or min(weight.shape[:2]) < least or tracing.tracer or not x.numel():
        return False
    windows = zip(weight.shape[2:], sides, strict=True)
    return all(taps in (3, 5) and ends == (taps // 2,) * 2 for taps, ends in windows)


def _powers(points: int, terms: int) -> NDArray[Any]:
    """The matrix that evaluates a polynomial of so many terms at so many points."""
    finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


@functools.cache
def _evaluation(points: int, terms: int, transposed: bool = False) -> Taps:
    """The filter's transform; transposed, the output's."""
    matrix = _powers(points, terms).T if transposed else _powers(points, terms)
    size = matrix.shape[1]
    return Taps(size, np.where(matrix, np.arange(size), -1), matrix)


@functools.lru_cache(maxsize=256)
def _input_transform(height: int, taps: int) -> Taps:
    """From a padded image's rows to [points, tiles] of them."""
    points = TILE + taps - 1
    matrix = np.linalg.inv(_powers(points, points)).T[:, None]
    rows = np.arange(0, height, TILE)[:, None] + np.arange(points) - taps // 2
    sources = np.where(abs(matrix) > 1e-9, rows, -1)
    weights = np.broadcast_to(matrix, sources.shape)
    return Taps(height, sources.reshape(-1, points), weights.reshape(-1, points))


def _work(height: int, width: int, down: int, across: int) -> int:
    return (TILE + down - 1) * ceil_div(height, TILE) * (width + across // 2) * across


def winograd_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`conv2d` that keeps the image's size, as a view. All rows form one sequence."""
    batch, channels, height, width = x.shape
    for dim in (2, 3):  # in a narrow image, the outermost taps meet only zeros
        if idle := max(0, weight.shape[dim] // 2 + 1 - x.shape[dim]):
            weight = weight.narrow(dim, idle, weight.shape[dim] - 2 * idle)
    filters, _, down, across = weight.shape
    if _work(width, height, across, down) < _work(height, width, down, across):
        return winograd_conv2d(x.mT, weight.mT, bias).mT
    points = TILE + down - 1
    tiles = ceil_div(height, TILE)
    rows = pad(x.permute(1, 2, 0, 3), (0, across // 2))  # [channels, height, batch, pitch]
    rows = resample(rows, 1, _input_transform(height, down)).reshape(channels, points, -1)
    sequence = rows.transpose(0, 1).reshape(1, points * channels, -1)
    taps = resample(weight.movedim(2, 0), 0, _evaluation(points, down)).flatten(0, 1)
    y = conv1d(sequence, taps, padding=across // 2, groups=points)
    y = resample(y.reshape(points, -1), 0, _evaluation(points, TILE, transposed=True))
    y = y.reshape(TILE, filters, tiles, batch, -1)[..., :width].permute(3, 1, 2, 0, 4)
    y = y.flatten(2, 3)[:, :, :height]
    return y if bias is None else y + bias.reshape(-1, 1, 1)
