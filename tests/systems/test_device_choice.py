"""Choosing among devices, on stand-ins for a machine with several."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pyopencl as cl
import pytest

import rmat_cl as rc
from rmat_cl.runtime import device as runtime
from rmat_cl.runtime.drivers import pocl_wheel


@dataclass(eq=False)
class Handle:
    name: str
    type: int
    max_compute_units: int
    host_unified_memory: bool = True
    available: bool = True
    platform: SimpleNamespace = field(default_factory=lambda: SimpleNamespace(name="Vendor", version="OpenCL 3.0"))
    driver_version, extensions, max_work_item_sizes = "1.0", "", (256, 256, 256)
    global_mem_size = local_mem_size = max_parameter_size = max_clock_frequency = 1024


def broken():
    raise cl.LogicError("clGetDeviceIDs failed")


@pytest.fixture
def machine(monkeypatch):
    gpu, cpu = cl.device_type.GPU, cl.device_type.CPU
    handles = [
        Handle("Wheel", cpu, 64, platform=SimpleNamespace(name="PoCL", version=pocl_wheel.VERSION)),
        Handle("Processor", cpu, 16),
        Handle("Integrated", gpu, 96),
        Handle("Small Card", gpu, 20, host_unified_memory=False),
        Handle("Large Card", gpu, 80, host_unified_memory=False),
        Handle("llvmpipe (LLVM 15.0.6, 256 bits)", gpu, 999, host_unified_memory=False),
        Handle("Unplugged", gpu, 99, available=False),
    ]
    platforms = [SimpleNamespace(name="Broken", get_devices=broken)]
    platforms += [SimpleNamespace(name=x.name, get_devices=[x].copy) for x in handles]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    monkeypatch.setattr(runtime, "_current", None)
    monkeypatch.delenv("RMAT_CL_DEVICE", raising=False)
    return platforms


def test_devices_are_listed_best_first_despite_a_broken_driver(machine):
    names = [device.name.partition(" (")[0] for device in rc.devices()]
    assert names == ["Large Card", "Small Card", "Integrated", "Processor", "Wheel", "llvmpipe"]
    assert rc.current_device().name == "Large Card"


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("gpu", "Large Card"),
        ("cuda:1", "Small Card"),
        (" GPU:2 ", "Integrated"),
        ("cpu", "Processor"),
        (4, "Wheel"),
        ("1", "Small Card"),
        ("small c", "Small Card"),
        ("pocl", "Wheel"),
    ],
)
def test_ways_to_name_a_device(machine, spec, name):
    assert rc.set_device(spec) is rc.current_device()
    assert rc.current_device().name == name


def test_the_environment_chooses_until_the_program_does(machine, monkeypatch):
    monkeypatch.setenv("RMAT_CL_DEVICE", "cpu")
    assert rc.current_device().name == "Processor"
    rc.set_device("gpu")
    assert rc.current_device().name == "Large Card"


@pytest.mark.parametrize("spec", [6, -1, "gpu:3", "cpu:2", "Unplugged", "tpu"])
def test_an_unknown_device_gets_the_list(machine, spec):
    with pytest.raises(rc.DeviceError, match=r"no device matches .* 0: Large Card \(gpu\); 1: Small Card"):
        rc.set_device(spec)


def test_a_rasteriser_is_not_the_default_even_when_it_is_alone(machine):
    machine[:] = [platform for platform in machine if "llvmpipe" in platform.name]
    with pytest.raises(rc.DeviceError, match=r"only OpenCL device is llvmpipe.*install"):
        rc.current_device()
    assert not rc.set_device("llvmpipe").is_cpu  # it runs the GPU schedules


def test_drivers_without_a_device_are_named(machine):
    faults = rc.driver_faults()
    assert "Broken failed to list its devices: clGetDeviceIDs failed" in faults
    assert "Unplugged offers no device" in faults


def test_importing_opens_no_device(python):
    assert python("print(rc.runtime.drivers.fork._driver_process)") == "None\n"
