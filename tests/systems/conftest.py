import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap

import pytest

import rmat_cl as rc


@pytest.fixture
def python():
    """Run code in a new process, after `import rmat_cl as rc`. Gives its output, which a DeviceError's message ends."""

    def run(code, **environment):
        body = textwrap.indent(textwrap.dedent(code), "    ")
        script = f"import os, sys, rmat_cl as rc\ntry:\n{body}\nexcept rc.DeviceError as error:\n    print(error)"
        environment = os.environ | {name: str(value) for name, value in environment.items()}
        child = subprocess.run(
            [sys.executable, "-u", "-c", script], env=environment, capture_output=True, text=True, timeout=120
        )
        assert child.returncode == 0, child.stderr
        return child.stdout

    return run


@pytest.fixture
def wheel():
    """The index of the CPU device that pip installs."""
    for index, device in enumerate(rc.devices()):
        if device.driver.endswith("3.0-rc2"):
            return index
    pytest.skip("the PoCL wheel is not installed")


@pytest.fixture(scope="session")
def mpiexec():
    """The start of a command that runs Python on that many local ranks."""
    launcher = shutil.which("mpiexec", path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    if not launcher or not importlib.util.find_spec("mpi4py"):
        pytest.skip("MPI is not installed")
    return lambda ranks: [launcher, "-n", str(ranks), sys.executable]
