"""Each fault of a device or its driver gets a message with the remedy, never an abort, a hang or a wrong number."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F
from rmat_cl.runtime.drivers import pocl_wheel
from rmat_cl.tensor import MAX_ELEMENTS

COMPUTE = "print((rc.tensor([1.0, 2.0]) * 3).tolist())"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@on_linux
def test_no_driver(python, tmp_path):
    hide_the_wheel = "os.environ['PYOPENCL_HOME'] = os.environ['OCL_ICD_VENDORS']"
    output = python(f"{hide_the_wheel}; {COMPUTE}", OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="")
    assert output.startswith("no OpenCL driver was found: install")


def test_a_driver_that_cannot_write_its_cache(python, wheel, tmp_path):
    (tmp_path / "file").touch()
    leave_quickly = "import atexit; atexit.register(os._exit, 0)"  # the half-started wheel may crash at unloading
    only_the_wheel = {"OCL_ICD_VENDORS": tmp_path, "OCL_ICD_FILENAMES": ""}
    output = python(f"{leave_quickly}; {COMPUTE}", POCL_CACHE_DIR=tmp_path / "file" / "cache", **only_the_wheel)
    assert "offer no device" in output
    assert "POCL_CACHE_DIR" in output


@pytest.mark.parametrize("tools", [[], ["ld"], ["ld", "gcc"]])
def test_no_linker_or_no_libraries_for_the_wheel(python, wheel, tools, tmp_path):
    for tool in tools:  # this gcc finds no C library
        (tmp_path / tool).write_text("#!/bin/sh\necho libc.so")
        (tmp_path / tool).chmod(0o755)
    assert "apt install gcc libc6-dev" in python(COMPUTE, RMAT_CL_DEVICE=wheel, PATH=tmp_path, POCL_CACHE_DIR=tmp_path)


@on_linux
def test_no_driver_gives_wrong_numbers_for_want_of_a_linker(python, tmp_path):
    output = python(COMPUTE, PATH=tmp_path, POCL_CACHE_DIR=tmp_path)
    assert output == "[3.0, 6.0]\n" or "needs the linker" in output


def test_the_wheel_runs_on_this_processor(python, wheel):
    assert python(COMPUTE, RMAT_CL_DEVICE=wheel) == "[3.0, 6.0]\n"


@on_linux
@pytest.mark.skipif(not shutil.which("gcc"), reason="the wheel would stop earlier")
def test_a_processor_that_the_wheel_does_not_know(monkeypatch):
    monkeypatch.setattr(pocl_wheel, "_TARGETS", {"a_feature_that_it_lacks": b"skx"})
    platform = SimpleNamespace(version=pocl_wheel.VERSION)
    with pytest.raises(rc.DeviceError, match=r"does not know this processor \(Future\): install a newer PoCL"):
        pocl_wheel.prepare(SimpleNamespace(platform=platform, version="OpenCL 1.2 generic", name="Future"))


def test_running_out_of_memory_and_carrying_on(python):
    code = """
        rc.current_device().memory = 256 << 20
        held = []
        held.append(held)  # a cycle, as dead models often are
        try:
            while True:
                held.append(rc.empty(1 << 18))
        except rc.DeviceError as error:
            print(error)
        del held
        print(rc.tensor(rc.empty(48 << 20).numel()).item())
    """
    message, count = python(code).splitlines()
    assert "out of memory" in message
    assert "256 of 256 MB taken" in message
    assert int(count) == 48 << 20


@on_linux
def test_running_out_of_address_space_and_carrying_on(python, wheel):
    code = """
        import psutil, resource
        rc.ones(1).item()
        limit = psutil.Process().memory_info().vms + (1 << 30)
        resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
        held = []
        try:
            for _ in range(8):
                held.append(rc.ones(50_000_000))
            rc.synchronize()
        except rc.DeviceError as error:
            print(error)
        held.clear()
        print(rc.ones(150_000_000)[-2:].sum().item())
    """
    message, total = python(code, RMAT_CL_DEVICE=wheel).splitlines()
    assert message.startswith("out of memory")
    assert total == "2.0"


def test_one_thread_waits_for_memory_while_another_frees_a_tensor_inside_a_read(python, wheel):
    code = """
        import faulthandler, threading
        from rmat_cl.runtime.drivers import host_memory
        device = rc.current_device()
        garbage = [rc.ones(4) for _ in range(4)]  # the last launch has a plan, and is in the backlog
        submit, is_waiting = device.submit, threading.Event()
        device.submit = lambda: (is_waiting.set(), submit())
        host_memory.has_room = lambda size: is_waiting.is_set()
        faulthandler.dump_traceback_later(20, exit=True)
        thread = threading.Thread(target=lambda: print(rc.empty(2_000_000).numel()))
        with device.lock:  # as in a read, where the garbage collector may run
            thread.start()
            is_waiting.wait()
            garbage.clear()
        thread.join()
    """
    assert int(python(code, RMAT_CL_DEVICE=wheel)) == 2_000_000


@on_linux
def test_drivers_that_fail_to_load_are_named(python, wheel, tmp_path):
    (tmp_path / "amd.icd").write_text("libamdocl-missing.so\n")
    (tmp_path / "other.icd").write_text("libm.so.6\n")
    (tmp_path / "void.icd").touch()
    code = "print(*rc.driver_faults(), sep='\\n')"
    amd, other, void = python(code, OCL_ICD_VENDORS=tmp_path, OCL_ICD_FILENAMES="").splitlines()
    assert "amd.icd failed to load: libamdocl-missing.so: cannot open" in amd
    assert "other.icd failed to load" in other
    assert "void.icd failed to load: the file is unreadable or empty" in void


@on_linux
def test_intels_runtime_from_pip_is_offered_to_the_loader(python, tmp_path, monkeypatch):
    record = tmp_path / "lib/site-packages/intel_opencl_rt-2026.2.1.dist-info/RECORD"
    record.parent.mkdir(parents=True)
    record.write_text("../libintelocl.so,,\n")
    (tmp_path / "lib/libintelocl.so").touch()
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(record.parent.parent), prepend=os.pathsep)
    code = "print(*rc.driver_faults())"
    assert python(code, OCL_ICD_VENDORS=tmp_path).startswith(f"{tmp_path}/lib/libintelocl.so failed to load")
    (tmp_path / "intel.icd").write_text("/opt/missing/libintelocl.so")  # the system's own copy stands alone
    assert f"{tmp_path}/lib" not in python(code, OCL_ICD_VENDORS=tmp_path)


def test_releasing_idle_memory_spares_what_is_in_use():
    kept = [rc.tensor([number] * 1000) for number in range(99)][::7]
    rc.empty(8 << 20)
    before = rc.current_device().memory_stats()
    rc.current_device().pool.release_idle()
    assert rc.current_device().memory_stats().reserved <= before.reserved - (32 << 20)
    fresh = [rc.tensor([-1] * 1000) for _ in range(99)]
    assert [set(x.tolist()) for x in kept + fresh] == [{number} for number in [*range(0, 99, 7), *[-1] * 99]]


@pytest.mark.parametrize("call", ["enqueue_nd_range_kernel", "enqueue_copy"])
def test_a_driver_that_runs_out_of_memory_late(call, monkeypatch):
    def refuse(*arguments, **options):
        code = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
        raise cl.MemoryError(cl._cl._ErrorRecord(routine=call, code=code, msg="failed"))

    x = rc.ones(3)
    monkeypatch.setattr(cl, call, refuse)
    with pytest.raises(rc.DeviceError, match=r"out of memory .* use a smaller batch"):
        (x + x).numpy()


@pytest.mark.slow_on_cpu
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("use", ["x.numpy()", "x + x", "rc.tensor([1])", "step()", "rc.synchronize()", "rc.devices()"])
def test_use_after_fork(python, use):
    code = f"""
        step = rc.replay(lambda: x.mul_(2))
        x = rc.tensor([1.0])
        step()
        pending = [rc.tensor([1.0] * 10_000) for _ in range(100)]
        if os.fork() == 0:
            {use}
        else:
            print(os.wait()[1], x.item())
    """
    assert python(code).endswith("with multiprocessing's 'spawn' method\n0 2.0\n")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_before_the_first_use_is_fine(python):
    assert python(f"os.fork() and os.wait(); {COMPUTE}") == "[3.0, 6.0]\n" * 2


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_give_the_same_bits_as_one(eager_switching):
    shared = nn.Sequential(nn.Linear(9, 9), nn.Tanh())
    features = rc.replay(rc.no_grad()(shared))

    def work(number):
        rng, head = np.random.default_rng(number), nn.Linear(9, 1)
        head.load_state_dict({"weight": rng.random((1, 9), np.float32), "bias": np.zeros(1, np.float32)})
        adam = optim.Adam(head.parameters(), lr=0.01)

        def step(x, y):
            adam.zero_grad()
            F.mse_loss(head(x), y).backward()
            adam.step()

        step = rc.replay(step) if number % 2 else step
        for _ in range(100):
            step(features(rng.random((20, 9), np.float32)), rc.tensor(rng.random((20, 1))))
        return head.weight.numpy()

    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(work, range(6)))
    np.testing.assert_array_equal(together, list(map(work, range(6))))


def test_threads_share_one_opening_of_the_device(python):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        print(list(ThreadPoolExecutor(8).map(lambda number: (rc.tensor([1.0]) * number).item(), range(8))))
    """
    assert python(code) == f"{[float(number) for number in range(8)]}\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda: rc.zeros(2**31),
        lambda: rc.tensor(np.broadcast_to(np.float32(0), (2**16, 2**16))),
        lambda: rc.empty(2**16, 1) + rc.empty(2**16),
        lambda: rc.empty(2**16, 1) @ rc.empty(1, 2**16),
        lambda: rc.empty(1).expand(2**32),
        lambda: F.embedding(rc.zeros(2**16, dtype=rc.int64), rc.empty(1, 2**16)),
    ],
)
def test_tensors_past_the_index_range_are_refused(make):
    with pytest.raises(ValueError, match="at most 2,146,435,072 elements"):
        make()


@pytest.mark.slow
def test_the_largest_tensor_works_to_its_last_element():
    if rc.current_device().handle.max_mem_alloc_size < 2**31:
        pytest.skip("the device has too little memory")
    flags = rc.zeros(MAX_ELEMENTS, dtype=rc.bool)
    flags[-2] = True
    inverted = ~flags
    assert inverted[-3:].tolist() == [True, False, True]
    assert inverted[rc.tensor([2**30, MAX_ELEMENTS - 2])].tolist() == [True, False]
    del flags, inverted
    rc.current_device().pool.release_idle()
