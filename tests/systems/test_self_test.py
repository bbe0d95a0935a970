"""`rmat-cl devices` passes a sound driver, and names what is wrong with another."""

import pytest

import rmat_cl as rc
from rmat_cl.runtime import device as runtime
from rmat_cl.runtime import program
from rmat_models import self_test
from rmat_models.cli import main


@pytest.fixture
def miscompile(monkeypatch):
    """miscompile(kernel, old, new) gives a new Device, whose driver gets that kernel wrong."""
    native, build = rc.current_device(), program.build

    def install(kernel, old, new):
        def wrong_build(device, text, name, is_template):
            if name == kernel:
                assert old in text
                text = text.replace(old, new)
            return build(device, text, name, is_template)

        monkeypatch.setattr(program, "build", wrong_build)
        return rc.set_device(rc.Device(native.handle))

    yield install
    rc.set_device(native)


@pytest.mark.slow
def test_the_command_tests_every_device(capsys):
    assert main(["devices"]) == 0
    output = capsys.readouterr().out
    assert output.count("self-test: passed") == len(rc.devices())
    assert f"* {rc.devices().index(rc.current_device())}  {rc.current_device().name}" in output


def test_shorts_that_never_exit_are_seen(miscompile):
    self_test.check("the simulator")
    always_long = "long side_of(long steps) { return 1; }\nlong unused(long steps)"
    miscompile("simulate", "long side_of(long steps)", always_long)
    with pytest.raises(rc.DeviceError, match="wrong numbers in the simulator"):
        self_test.check("the simulator")


def test_a_fault_that_only_large_products_meet_is_seen(miscompile):
    if not rc.current_device().is_cpu:
        pytest.skip("the fault is in the CPU's schedule")
    miscompile("gemm", "first_row = get_group_id(1) * block_rows", "first_row = 0")
    self_test.check("matrix products")
    with pytest.raises(rc.DeviceError, match="a large product is off"):
        self_test.check("large matrix products")


def test_a_wrong_gradient_is_seen(monkeypatch):
    attention = rc.nn.functional.attention

    def slightly_wrong(q, k, v, causal):
        return attention(q, k, v + 0.01 * (v - v.detach()), causal)

    monkeypatch.setattr(rc.nn.functional, "attention", slightly_wrong)
    with pytest.raises(rc.DeviceError, match="a gradient of causal attention is off"):
        self_test.check("attention")


def test_the_command_names_a_fault_and_fails(wheel, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(runtime, "_current", None)
    monkeypatch.setattr(self_test, "fault_of", lambda index, test=self_test.fault_of: index == wheel and test(index))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["devices", "--device", str(wheel)]) == 1
    output, errors = capsys.readouterr()
    assert "FAILED: the default CPU driver needs the linker" in output
    assert "failed its self-test" in errors


def test_the_command_names_a_driver_that_failed_to_load(monkeypatch, tmp_path, capsys):
    rc.current_device()  # the loader reads its variables once
    monkeypatch.setattr(self_test, "fault_of", lambda index: None)
    monkeypatch.setenv("OCL_ICD_FILENAMES", str(tmp_path / "libmissing.so"))
    assert main(["devices"]) == 0
    assert "libmissing.so failed to load" in capsys.readouterr().out


def test_a_crash_is_reported(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(139)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "crashed with status 139" in self_test.fault_of(0)
