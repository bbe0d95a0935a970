"""rmat_cl.distributed, on two real ranks of this machine."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from reference import assert_close
from rmat_cl import distributed as dist
from systems import data_parallel

PREAMBLE = "import os, sys, time, rmat_cl as rc; from rmat_cl import distributed as dist; dist.init(); "


@pytest.fixture
def two_ranks(mpiexec):
    def run(code):
        return subprocess.run([*mpiexec(2), "-c", PREAMBLE + code], capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(("batch", "mode"), [("8", "eager"), ("8", "replayed"), ("5", "replayed")])
def test_two_ranks_train_as_one(mpiexec, batch, mode, tmp_path):
    data_parallel.main(batch, mode, tmp_path)
    subprocess.run([*mpiexec(2), data_parallel.__file__, batch, mode, tmp_path], check=True, timeout=300)
    whole, first, second = (np.load(tmp_path / f"{name}.npz") for name in ("0-of-1", "0-of-2", "1-of-2"))
    assert_close(first["gradients"][0], whole["gradients"][0], 1e-4)
    assert_close(first["weights"], whole["weights"], 1e-2)
    np.testing.assert_array_equal(first["gradients"], second["gradients"])
    np.testing.assert_array_equal(first["weights"], second["weights"])


def test_without_a_launcher_nothing_of_mpi_is_imported(python):
    code = "dist.barrier(); print(dist.get_world_size(), dist.all_gather(7), dist.shard(3), 'mpi4py' in sys.modules)"
    assert python(PREAMBLE + code) == "1 [7] slice(0, 3, None) False\n"


def test_a_rank_can_work_alone(two_ranks):
    code = """
with dist.alone():
    inside = dist.all_gather(dist.get_world_size()) if os.environ["PMI_RANK"] == "1" else None
outside = dist.all_gather((inside, dist.shard(5)))
dist.get_rank() or print(outside)"""
    assert two_ranks("pass" + code).stdout == "[(None, slice(0, 2, None)), ([1], slice(2, 5, None))]\n"


def test_a_replay_from_alone_and_gradients_with_gaps_reach_both_ranks(two_ranks):
    code = """
count = rc.replay(lambda: len(dist.all_gather(0)))
with dist.alone():
    count.repeat(3)
a, b = rc.zeros(2), rc.zeros(2)
a.grad, b.grad = rc.tensor([[1.0, 2.0], [3.0, 4.0]]).add(2 * dist.get_rank()).unbind(1)
dist.average_gradients([a, b])
found = count(), a.grad.tolist(), b.grad.tolist()
dist.get_rank() or print(*found)"""
    assert two_ranks("pass" + code).stdout == "2 [2.0, 4.0] [3.0, 5.0]\n"


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("sys.exit()", "rank 0 waits at a barrier, rank 1 has finished"),
        ("dist.all_gather(1)", "rank 0 waits at a barrier, rank 1 gathers values"),
        ("dist.shard(1)", "a batch of 1 cannot be shared among 2 ranks"),
        ("os.kill(os.getpid(), 9)", ""),
    ],
)
def test_a_failure_on_one_rank_ends_both(two_ranks, failure, message):
    job = two_ranks(f"dist.get_rank() and {failure}; dist.barrier(); print('went on')")
    assert job.returncode != 0
    assert message in job.stderr
    assert "went on" not in job.stdout


def test_an_error_ends_a_rank_that_is_busy(two_ranks):
    assert "rank 1: Traceback" in two_ranks("1 / 0 if dist.get_rank() else time.sleep(600)").stderr


def test_gradients_of_different_shapes_are_refused(two_ranks):
    job = two_ranks("x = rc.empty(2 + dist.get_rank()); x.grad = x.detach(); dist.average_gradients([x])")
    assert "tensors of the same shapes" in job.stderr


@pytest.mark.parametrize(
    ("variable", "setup", "message"),
    [
        ("OMPI_COMM_WORLD_SIZE", "sys.modules['mpi4py'] = None", "pip install mpi4py"),
        ("SLURM_STEP_NUM_TASKS", "", "the launcher started 2 processes, but MPI sees 1"),
    ],
)
def test_copies_that_cannot_reach_each_other_are_refused(mpiexec, variable, setup, message):
    code = f"import sys; {setup or 'pass'}; {PREAMBLE}"
    job = subprocess.run([sys.executable, "-c", code], env=os.environ | {variable: "2"}, capture_output=True, text=True)
    assert message in job.stderr


def test_ranks_take_turns_among_devices_of_one_model_and_driver(monkeypatch):
    names = [("H100", "NVIDIA"), ("H100", "NVIDIA"), ("H100", "PoCL"), ("T4", "NVIDIA"), ("H100", "NVIDIA")]
    devices = [SimpleNamespace(name=name, driver=driver, handle=index) for index, (name, driver) in enumerate(names)]
    monkeypatch.setattr(dist, "devices", lambda: devices)
    assert [dist._own_device(devices[0], rank).handle for rank in range(4)] == [0, 1, 4, 0]
    assert [dist._own_device(devices[1], rank).handle for rank in range(2)] == [1, 4]
