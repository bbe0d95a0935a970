"""Room for a recording's temporaries, once its launches have another order.

A set of launches is an integer with a bit for each.
"""

from collections import defaultdict

from ...runtime.launches import Allocation, Launch
from ...runtime.memory import PrivatePool
from ...runtime.pool import Block

ALWAYS = -1  # every bit is set


def place(
    launches: list[Launch], constants: set[Allocation], first_host_step: int, pool: PrivatePool
) -> dict[Allocation, Block]:
    """A block for each allocation that may move. Most keep their own, so few new ones are taken.

    Args:
        launches: All of the recording's.
        constants: Allocations whose values must last from one replay to the next.
        first_host_step: The number of launches before any host step.
        pool: The recording's.
    """
    lives = dict.fromkeys(constants, ALWAYS) | _lives(launches, constants, first_host_step)
    busy: defaultdict[Block, int] = defaultdict(int)
    for allocation, life in lives.items():
        if allocation.is_pinned:
            busy[allocation.block] |= life
    for block in pool.lent() - {x.block for x in lives if x.is_shared}:  # only host steps use it
        busy[block] = ALWAYS
    blocks: dict[Allocation, Block] = {}
    movable = [x for x in lives if not (x.is_pinned or x.is_port)]
    movable.sort(key=constants.__contains__)  # these would push many others out of their block
    for allocation in movable:
        if not busy[allocation.block] & lives[allocation]:
            busy[allocation.block] |= lives[allocation]
            blocks[allocation] = allocation.block
    for allocation in movable:
        if allocation not in blocks:
            size = allocation.block[2]
            life = lives[allocation]
            fitting = (x for x in pool.blocks() if size <= x[2] <= 2 * size and not busy[x] & life)
            blocks[allocation] = next(fitting, None) or pool.grow(size)
            busy[blocks[allocation]] |= life
    return blocks


def _lives(
    launches: list[Launch], constants: set[Allocation], first_host_step: int
) -> dict[Allocation, int]:
    """The launches during which each of the recording's own allocations holds something."""
    firsts: dict[Allocation, int] = {}
    lasts: dict[Allocation, int] = {}
    for number, launch in enumerate(launches):
        for x in (pointer.allocation for pointer in launch.accesses()):
            if x.storage and x not in constants:
                firsts.setdefault(x, 0 if x.is_argument else number)
                lasts[x] = number
    # What others can reach lives to the end, and from the first host step, which may use it.
    return {
        x: ALWAYS << min(first, first_host_step) if x.is_shared else (2 << lasts[x]) - (1 << first)
        for x, first in firsts.items()
    }
