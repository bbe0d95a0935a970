"""Tests run on the default device. Those that take `schedule` run once for each family of kernels that it can run."""

import collections
import gc
import inspect
import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin while they wait, on cores that other workers need
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child process would compile the packages anew

import hypothesis
import numpy as np
import pytest

import rmat_cl as rc

os.environ["RMAT_CL_TUNING"] = os.devnull  # the tests run untuned, whatever `rmat-cl tune` has kept on this machine
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--portable", action="store_true", help="run every test with the portable GPU kernels")


def pytest_configure(config):
    if config.getoption("--portable"):
        rc.set_device(rc.current_device(), "gpu")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test files import lives to the end, so the garbage collector need not keep visiting it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow_on_cpu") and rc.current_device().kind == "cpu":
            item.add_marker("slow")


@pytest.fixture(params=["native", pytest.param("portable-gpu", marks=pytest.mark.slow_on_cpu)])
def schedule(request):
    """The device's own kernels, then the portable GPU ones within the limits of the smallest GPUs."""
    native = rc.current_device()
    yield rc.set_device(native, "gpu" if request.param == "portable-gpu" else None)
    rc.set_device(native)


@pytest.fixture(autouse=True)
def seeded():
    rc.manual_seed(0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def python_runs():
    """Gives how often a function's Python has run. A counter inside it would keep it from being replayed."""
    counts = collections.Counter()

    def count(frame, event, argument):
        if event == "call":
            counts[frame.f_code] += 1

    outer = sys.getprofile()
    sys.setprofile(count)
    yield lambda function: counts[inspect.unwrap(function).__code__]
    sys.setprofile(outer)


@pytest.fixture(autouse=True)
def models_keep_their_replay(request, caplog):
    """A model's step that falls back to plain calls gives the right numbers, so nothing else would notice."""
    yield
    if request.path.parent.name != "framework":
        assert [
            record.getMessage() for record in caplog.get_records("call") if "without replay" in str(record.msg)
        ] == []
