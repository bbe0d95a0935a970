"""What kernels declare for merging, and how the profile shows a fused path that does not apply."""

import re
from importlib import resources
from pathlib import Path

import pytest

import rmat_cl as rc
from rmat_cl import nn
from stalls import stall_persistent_kernels

KERNELS = Path(str(resources.files("rmat_kernels")))


def with_includes(path):
    yield path
    for included in re.findall(r'<%namespace [^>]*file="/([^"]+)"', path.read_text()):
        yield from with_includes(KERNELS / included)


MERGEABLE = [path for path in KERNELS.rglob("*.cl") if "merging.allow(" in path.read_text()]
FILES = sorted({file for path in MERGEABLE for file in with_includes(path)})


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_file_that_is_merged_declares_its_names_and_local_arrays(path):
    """The text holds every branch, NVIDIA's too."""
    text = path.read_text()

    def declared(kind):
        return set(" ".join(re.findall(rf'\b{kind}="([^"]*)"', text)).split())

    assert set(re.findall(r"^\s*#define (\w+)", text, re.M)) <= declared("macros")
    assert set(re.findall(r"^INLINE [^(]*?(\w+)\(", text, re.M)) <= declared("functions")
    assert not re.findall(r"^\s*local [^*=(;]*\[", text, re.M)


def test_the_profile_says_why_a_chain_ran_op_by_op_at_every_replay():
    def mix_tokens(x):
        return x.cumsum(0)

    run = rc.replay(lambda x: rc.fuse(mix_tokens, x))
    x = rc.ones(3, 4)
    run(x)
    with rc.profile() as profile:
        for _ in range(3):
            run(x)
        rc.fuse(rc.tanh, x)
    ((note, count),) = profile.unfused.items()
    assert note.startswith("fused_mix_tokens: ")
    assert count == 3
    assert note in str(profile)


def test_the_profile_names_a_layer_that_keeps_a_block_from_fusing():
    block = rc.no_grad()(layers := nn.TransformerBlock(16, 2, 16))
    x = rc.ones(1, 3, 16)
    with rc.profile() as stock:
        block(x)
    layers.ffn.w2 = nn.Sequential(layers.ffn.w2)
    with rc.profile() as wrapped:
        block(x)
    assert not stock.unfused
    assert list(wrapped.unfused) == ["projection and residual: a Sequential stands for a plain Linear"]


def test_a_kernel_that_does_not_allow_merging_keeps_its_launch(schedule):
    run = rc.replay(lambda x: (x + 1).cumsum(0), persistent=True)
    run(rc.ones(5))
    with rc.profile() as profile:
        assert run(rc.ones(5)).tolist() == [2, 4, 6, 8, 10]
    expected = [] if schedule.is_cpu else ["persistent kernel: the kernel cumsum does not allow it"]
    assert list(profile.unfused) == expected


def test_after_a_stall_a_function_runs_as_plain_launches(schedule, monkeypatch):
    if schedule.is_cpu:
        pytest.skip("only the GPU schedule has persistent kernels")
    made = stall_persistent_kernels(schedule, monkeypatch)
    run = rc.replay(lambda x: (x + 1) * x, persistent=True)
    x = rc.tensor([1.0, 2.0, 3.0] * 3000)  # a lone work-group would wait for no other
    for _ in range(2):  # a trial, then the recording
        run(x)
    with pytest.raises(rc.DeviceError, match=r"stalled.*run again"):
        run(2 * x).numpy()
    for _ in range(3):
        with rc.profile() as profile:
            assert run(2 * x).tolist() == [6, 20, 42] * 3000
        assert "persistent" not in profile.kernels
    assert len(made) == 1
