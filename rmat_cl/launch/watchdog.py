"""Cutting long launches into parts.

A display driver resets a card that stays in one launch for about two seconds. Most kernels pass
over their tensors once, so the size of memory bounds them. Those whose work grows faster than
their tensors launch through here. The parts give the same bits as the whole.
"""

import math
from typing import Any

from ..runtime.kernel import Kernel, kernel
from .grid import ceil_div
from .tuning import tuning


def launch_in_parts(run: Kernel, grid: tuple[int, ...], work: int, /, **arguments: Any) -> None:
    """run(grid, **arguments), in as many launches as keep each short.

    Args:
        run: A kernel whose work-groups do not wait for each other.
        grid: Its work-groups.
        work: Their multiply-adds in all, padding included.
        arguments: The kernel's.
    """
    device = run.device
    max_work = tuning(device).watchdog.max_work
    if work <= max_work:
        run(grid, **arguments)
        return
    groups = math.prod(grid)
    each = max(ceil_div(groups, ceil_div(work, max_work)), device.units)  # fewer take as long
    across, down, deep = (*grid, 1, 1)[:3]
    part = kernel("fusion/part.cl", run.name, device=device, group=run.group, kernel=run)
    for first in range(0, groups, each):
        count = min(each, groups - first)
        part(count, first_group_=first, across_=across, down_=down, deep_=deep, **arguments)
