"""Passes that make a recording's launches fewer, and leave every bit of its results as it was.

pruning.py       drops what nothing reads or is there already, and runs once what depends on nothing
maps.py          elementwise launches in a form that can be joined
joining.py       joins them to each other, and to the kernels before and after them
hosts.py         which kernels can take which
side_by_side.py  lets independent launches, and runs of tiny ones, share a launch
memory.py        finds the temporaries room again, in the new order
graph.py         which launch must follow which
pipeline.py      runs them in turn, and compiles the new kernels
"""

from .pipeline import optimize

__all__ = ["optimize"]
