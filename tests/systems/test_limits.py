"""Kernels keep within a device's limits, and take smaller tiles where its driver refuses them."""

import numpy as np
import pyopencl as cl
import pytest

import rmat_cl as rc
from reference import assert_close
from rmat_cl import nn
from rmat_cl.fusion.merging import make_persistent
from rmat_cl.nn import functional as F
from rmat_cl.replay.passes import optimize
from rmat_cl.runtime.drivers import binaries
from rmat_cl.runtime.recording import Recording, recording_into
from systems.kernel_cases import both_ways, normal

HOARDER = """kernel void hoard(global float *x) {
    local float held[%d];
    for (int i = get_local_id(0); i < %d; i += get_local_size(0)) held[i] = x[i %% 64] + i;
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_local_id(0)] = held[(int)x[get_local_id(0)]];
}"""


@pytest.fixture
def gpu():
    """The portable GPU schedules on a Device of its own, which has compiled nothing yet."""
    native = rc.current_device()
    device = rc.Device(native.handle, "gpu")
    device.kind = "gpu"
    yield rc.set_device(device)
    rc.set_device(native)


def driver_error(kind, code, message=""):
    return kind(cl._cl._ErrorRecord(routine="driver", code=code, msg=message))


@pytest.fixture(params=["build", "launch"])
def refuse(request, monkeypatch):
    """refuse(name, count) makes the driver refuse the first `count` variants of a kernel.

    It gives a list of the variants that were offered.
    """

    def install(name, count):
        offered = []
        build, enqueue = binaries.built_program, cl.enqueue_nd_range_kernel

        def is_refused(variant):
            if variant not in offered:
                offered.append(variant)
            return offered.index(variant) < count

        def refusing_build(context, text, is_template):
            if f"void {name}_kernel(" in text and is_refused(text):
                log = "ptxas error   : Entry function uses too much shared data (0xc080 bytes)"
                raise driver_error(cl.RuntimeError, cl.status_code.BUILD_PROGRAM_FAILURE, log)
            return build(context, text, is_template)

        def refusing_launch(queue, kernel, *grid):
            if kernel.function_name == f"{name}_kernel" and is_refused(kernel):
                raise driver_error(cl.LogicError, cl.status_code.INVALID_WORK_GROUP_SIZE)
            return enqueue(queue, kernel, *grid)

        if request.param == "build":
            monkeypatch.setattr(binaries, "built_program", refusing_build)
        else:
            monkeypatch.setattr(cl, "enqueue_nd_range_kernel", refusing_launch)
        return offered

    return install


def test_too_much_local_memory_is_refused_with_both_sizes(gpu):
    floats = 9000
    with pytest.raises(rc.CompileError, match=r"hoard needs 36,\d+ bytes of local .* allows 32,"):
        rc.kernel_from_source(HOARDER % (floats, floats), "hoard")


def test_too_large_a_work_group_is_refused(gpu):
    with pytest.raises(rc.CompileError, match=r"needs work-groups of 512, and .* allows 256"):
        rc.kernel_from_source(HOARDER % (64, 64), "hoard", group=512)


def test_the_environment_lowers_the_limit(monkeypatch):
    monkeypatch.setenv("RMAT_CL_LOCAL_BYTES", "16384")
    assert rc.Device(rc.current_device().handle).limits.max_local_bytes == 16384
    monkeypatch.setenv("RMAT_CL_LOCAL_BYTES", "48K")
    with pytest.raises(rc.DeviceError, match="must be a number of bytes"):
        rc.Device(rc.current_device().handle)


def gru():
    layer = nn.GRU(3, 8, batch_first=True)
    return both_ways(lambda x: layer(x)[0], (8 * rc.current_device().units, 2, 3))


def chain():
    return both_ways(nn.ResidualConv(9, 9), (2, 37, 9))


def cached():
    cache = F.Cache.empty(1, 37, 2, 1, 1, 16)
    cache.fill(normal(1, 37, 1, 16), normal(1, 37, 1, 16).tanh())
    q = normal(1, 2, 1, 16)
    return [F.cached_attention(q, cache, rc.tensor(0, rc.int32), (q.sin(), q.cos()))]


def gram():
    return both_ways(lambda x, w, b: F.gram_linear(x, [w], [b])[0], (2, 37, 9), (9, 37), (9,))


def relative():
    return both_ways(F.relative_attention, *[(1, 70, 1, 16)] * 5, *[(70, 1, 16)] * 2)


def convolution():
    return both_ways(F.conv1d, (2, 3, 37), (5, 3, 3), (5,))


def product(rows, depth):
    return lambda: [normal(rows * rc.current_device().units, depth) @ normal(70, depth).T]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "refusals", "case"),
    [
        ("gemm", 1, product(64, 21)),
        ("gemv", 3, lambda: [normal(1, 512) @ normal(37, 512).T]),
        slow("gemv", 4, lambda: [normal(7, 68) @ normal(37, 68).T]),
        slow("MHRelativeAttentionOut", 2, relative),
        slow("MHRelativeAttentionInsideGradients", 2, relative),
        slow("conv1d", 1, convolution),
        slow("conv1d_weight_gradient", 1, convolution),
        slow("gru", 5, gru),
        slow("gru_backward", 2, gru),
        slow("gram_linear", 4, gram),
        slow("gram_linear_backward", 2, gram),
        slow("fused_residual_conv", 4, chain),
        slow("fused_residual_conv_backward", 4, chain),
        slow("cached_attention", 3, cached),
    ],
)
def test_a_refused_kernel_gives_way_to_a_smaller_one(gpu, refuse, name, refusals, case):
    rc.set_device(rc.Device(gpu.handle, "gpu"))
    expected = case()
    offered = refuse(name, refusals)
    rc.set_device(gpu)
    rc.manual_seed(0)
    for found, wanted in zip(case(), expected, strict=True):
        assert_close(found, wanted)
    assert len(offered) == refusals + 1


def test_a_refused_launch_is_not_replayed(gpu, refuse):
    offered = refuse("gemv", 1)
    weight = normal(5, 64)
    project = rc.replay(lambda x: F.linear(x, weight))
    for shift in range(4):
        x = normal(2, 64) + shift
        assert_close(project(x), x.numpy().astype(float) @ weight.numpy().T)
    assert len(offered) == 2


def test_with_nothing_smaller_the_error_names_the_kernel(gpu, refuse):
    refuse("gemm", 99)
    with pytest.raises(rc.DeviceError, match="kernel gemm"):
        normal(5, 9) @ normal(9, 5)


@pytest.mark.parametrize(
    ("name", "merge", "depth"), [("merged_gemm", optimize, 9), ("persistent", make_persistent, 64)]
)
def test_a_refused_merge_leaves_the_launches_apart(gpu, refuse, name, merge, depth):
    offered = refuse(name, 99)
    a, b = normal(5, depth), normal(6, depth)
    with recording_into(recording := Recording()):
        products = F.linear(a, b), F.linear(b, a)
    with rc.profile() as profile:
        merge(recording)
    assert len(offered) == 1
    assert name in "".join(profile.unfused)
    a.add_(1)
    recording.run()
    expected = a.numpy().astype(np.float64) @ b.numpy().T
    assert_close(products[0], expected)
    assert_close(products[1], expected.T)
