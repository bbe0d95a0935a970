"""Making a persistent kernel stall, as it does when other work shares the GPU."""

import numpy as np

from rmat_cl.fusion import merging
from rmat_cl.runtime.device import STALLED


def report_stall(device):
    device.write(device.faults, 0, np.array([STALLED], np.int32))
    device.may_have_fault = True


def stall_persistent_kernels(device, monkeypatch):
    """Each one that is made from now on stalls. Gives the list of them."""
    made = []
    make = merging._persistent_launch

    def make_stalling(*arguments):
        made.append(make(*arguments))
        if device.has_ptx:  # it waits for arrivals that never come, until its bound runs out
            counters = made[-1].values[2]
            device.write(counters, 0, np.array([0, 1 << 20], np.uint32))
        else:  # a lone work-group never waits, so report what a waiting one would
            report_stall(device)
        return made[-1]

    monkeypatch.setattr(merging, "_persistent_launch", make_stalling)
    monkeypatch.setattr(device, "has_stalled", False)  # and again after the test
    return made
