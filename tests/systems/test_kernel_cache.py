"""No state of a cache folder stops a program. PoCL stands in for drivers that keep no binaries."""

import os
import sys

import pyopencl as cl
import pyopencl.characterize
import pytest

import rmat_cl as rc

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the folder as Linux does")

SOURCE = "kernel void answer(global int *x) { x[0] = 42; }"
PROGRAM = f"""
    import pyopencl.characterize
    pyopencl.characterize.has_src_build_cache = lambda device: None
    x = rc.tensor([0], rc.int32)
    rc.kernel_from_source({SOURCE!r}, "answer", group=1)(1, x)
    print(x.item())
"""


@pytest.fixture
def cache(monkeypatch, tmp_path):
    """The user's cache folder. PoCL's own stays where it is."""
    monkeypatch.setenv("POCL_CACHE_DIR", os.environ.get("POCL_CACHE_DIR", str(tmp_path / "pocl")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_unusable_folder(python, cache):
    cache.touch()
    assert python(PROGRAM) == "42\n"


def test_templates_from_an_empty_a_filled_and_a_damaged_folder(python, cache):
    code = "print((rc.tensor([1.0, 2.0]) * 3).tolist())"
    assert python(code) == "[3.0, 6.0]\n"
    assert python(f"import mako.lexer; mako.lexer.Lexer.parse = None; {code}") == "[3.0, 6.0]\n"
    for file in (cache / "rmat-cl" / "templates").iterdir():
        file.write_bytes(file.read_bytes()[:-9])
    assert python(code) == "[3.0, 6.0]\n"


def test_a_lock_that_a_killed_program_left_in_pyopencls_folder(python, cache):
    folder = cache / "pyopencl" / f"pyopencl-compiler-cache-v2-py{'.'.join(map(str, sys.version_info))}"
    folder.mkdir(parents=True)
    (folder / "lock").touch()
    assert python(PROGRAM) == "42\n"


@pytest.mark.parametrize("damage", [lambda stored: b"", lambda stored: stored[:-99] + b"x" * 99])
def test_a_binary_is_reused_unless_it_is_damaged(cache, monkeypatch, damage):
    handle = rc.current_device().handle
    monkeypatch.setattr(pyopencl.characterize, "has_src_build_cache", lambda device: None)
    made, make = [], cl.Program.__init__
    monkeypatch.setattr(cl.Program, "__init__", lambda *args: made.append(args[2]) or make(*args))

    def compiles_source():
        device = rc.Device(handle)
        x = rc.tensor([0], rc.int32, device)
        made.clear()
        rc.kernel_from_source(SOURCE, "answer", group=1, device=device)(1, x)
        assert x.item() == 42
        return [isinstance(argument, str) for argument in made]

    assert compiles_source() == [True]
    assert compiles_source() == [False]
    (file,) = (cache / "rmat-cl" / "kernels").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert compiles_source() == [True]
    assert compiles_source() == [False]
