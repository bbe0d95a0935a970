"""Measuring host memory between steps. tracemalloc would make the steps themselves three times slower."""

import gc
import sys

import numpy as np

SMALLEST_BLOCK = 16


def python_bytes():
    """The size of every object that Python can reach, arrays' data included.

    Any other object, such as one that an extension failed to release, counts by its block.
    """
    gc.unfreeze()
    while gc.collect():  # a cycle behind an extension's object is found only once that has gone
        pass
    blocks = sys.getallocatedblocks()
    waiting, seen, total = gc.get_objects(), set(), 0
    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen.add(id(value))
            total += sys.getsizeof(value)
            waiting += [value.base] if type(value) is np.ndarray else gc.get_referents(value)
    return total + SMALLEST_BLOCK * blocks
