"""Templates compile with a short copy of the PoCL wheel's header, and users' sources with the whole one."""

import pytest

import rmat_cl as rc
from rmat_cl.runtime import program
from rmat_cl.runtime.drivers import pocl_header


@pytest.mark.usefixtures("wheel")
def test_only_the_named_functions_are_declared():
    text, _ = pocl_header.with_short_header("kernel void f(global float *x) { x[0] = erfc(x[0]); }")
    assert "erfc(float16" in text
    assert "erf(" not in text


def test_a_mistake_is_reported_with_its_own_line(wheel):
    text = "kernel void f(global float *x) {\n    x[0] = erfc(y);\n}"
    with pytest.raises(rc.CompileError, match=r"line 2: .*'y'\n    x\[0\] = erfc\(y\);"):
        program.build(rc.devices()[wheel], text, "f", is_template=True)


def test_a_users_kernel_may_paste_a_name_together():
    source = """#define LOAD(n) vload##n
    kernel void second(global float *x) { x[0] = LOAD(2)(0, x).y; }"""
    x = rc.tensor([1.0, 2.0])
    rc.kernel_from_source(source, "second", group=1)(1, x)
    assert x.tolist() == [2, 2]
