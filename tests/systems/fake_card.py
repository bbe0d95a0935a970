"""A stand-in for an NVIDIA card with 48 KB of local memory: `python fake_card.py MAJOR JOB...`.

The jobs plan their launches as they would on the card. Nothing runs, and every read gives zeros.
Each kernel is compiled to PTX by clang, and assembled by ptxas for every architecture that gets
those kernels. A kernel that either tool rejects is printed, and the status is then 1.
"""

import functools
import importlib.metadata
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pyopencl as cl

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.runtime import kernel, program, recording

LOCAL_BYTES = 48 << 10
# By the major compute capability: RTX 20; and A100, RTX 30 (whose code an RTX 40 runs) and RTX 50.
ARCHITECTURES = {7: ["sm_75"], 8: ["sm_80", "sm_86", "sm_120"]}
UNITS = (28, 108)  # of an RTX 3060 and an A100, which take other tiles
LIBCLC = Path("/usr/lib/clc/nvptx64--nvidiacl.bc")
CLANG = next(filter(shutil.which, ["clang-15", "clang-17", "clang-19"]), None)
JOBS = {}


def find_ptxas():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc")
    except importlib.metadata.PackageNotFoundError:
        return shutil.which("ptxas")
    return next(file.locate() for file in files if file.name == "ptxas")


PTXAS = find_ptxas()
HAS_TOOLS = bool(CLANG and PTXAS and LIBCLC.exists())


def card(major, units=UNITS[0]):
    """A Device that reports what such a card does. It uses real memory."""
    real = rc.current_device()
    handle = SimpleNamespace(
        name="48 KB card",
        platform=SimpleNamespace(name="NVIDIA CUDA", version="OpenCL 1.2"),
        version="OpenCL 1.2",
        driver_version="0",
        type=cl.device_type.GPU,
        extensions="cl_nv_device_attribute_query",
        compute_capability_major_nv=major,
        compute_capability_minor_nv=0,
        max_compute_units=units,
        max_work_item_sizes=(1024, 1024, 64),
        global_mem_size=12 << 30,
        local_mem_size=LOCAL_BYTES,
    )
    device = rc.Device(handle)
    device._opened = real._opened
    device.read = lambda buffer, start, array: array.fill(0)
    device.write = device.copy = lambda *arguments: None
    return device


def assembled_bytes(text, architectures, folder):
    """The kernel's local memory, as the driver would count it."""
    source, ptx = Path(folder, "kernel.cl"), Path(folder, "kernel.ptx")
    source.write_text(text, encoding="utf-8")
    target = ["-target", "nvptx64-nvidia-nvcl", f"-march={architectures[0]}", "-cl-std=CL1.2"]
    library = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", LIBCLC]
    spelling = ["-Dasm=__asm__", "-Dnative_exp=exp"]  # where clang and libclc lack the driver's
    options = ["-O2", "-w", "-S", "-fno-crash-diagnostics"]
    run(CLANG, *target, *library, *spelling, *options, "-o", ptx, source)
    sizes = [0]
    for architecture in architectures:
        # The driver reserves the null pointer too, which adds up to 128 bytes.
        flags = ["-v", "-O1", "--reserve-null-pointer", "-arch", architecture]
        log = run(PTXAS, *flags, "-o", Path(folder, "kernel.cubin"), ptx)
        sizes += map(int, re.findall(r"(\d+) bytes smem", log))
    return max(sizes)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


class Compiled:
    """Takes the place of pyopencl's kernel."""

    def __init__(self, local_bytes, symbol):
        self.local_bytes = local_bytes

    def get_work_group_info(self, what, device):
        return self.local_bytes

    def set_scalar_arg_dtypes(self, types):
        pass

    def set_args(self, *values):
        pass


def job(function):
    JOBS[function.__name__] = function
    return function


def train(model, *shape):
    """Enough replayed steps for the launches to be recorded and merged."""
    adam = optim.AdamW(model.parameters())
    x = rc.empty(*shape)

    @rc.replay
    def step():
        adam.zero_grad()
        y = model(x)
        (y[0] if isinstance(y, tuple) else y).square().mean().backward()
        adam.step()

    for _ in range(3):
        step()


def kronos(size):
    from rmat_models.kronos import Kronos, KronosTokenizer, hub

    shared = dict.fromkeys(["ffn_dropout_p", "attn_dropout_p", "resid_dropout_p"], 0.0)
    shared |= {"s1_bits": 10, "s2_bits": 10}
    sizes = {"d_in": 6, "d_model": 256, "n_heads": 4, "ff_dim": 512}
    quantiser = {"beta": 0.05, "gamma0": 1, "gamma": 1.1, "zeta": 0.05, "group_size": 4}
    published = hub.PUBLISHED[f"NeoQuasar/Kronos-{size}"].sizes
    with nn.uninitialized():
        tokenizer = KronosTokenizer(n_enc_layers=4, n_dec_layers=4, **sizes, **quantiser, **shared)
        return tokenizer, Kronos(token_dropout_p=0.0, learn_te=True, **published, **shared)


@job
def forecast():
    from rmat_models.kronos.generation import Generator

    requests = {
        "mini": [(1, 400, 1)],
        "small": [(1, 400, 1), (1, 510, 32), (8, 400, 32)],
        "base": [(1, 400, 8)],
    }
    for size, sizes in requests.items():
        generator = Generator(*kronos(size), 512)
        for series, lookback, paths in sizes:
            bars = np.zeros((series, lookback, 6), np.float32)
            stamps = np.zeros((series, lookback + 5, 5), np.int32)
            for _ in range(2):  # the second takes a persistent kernel
                generator.generate(bars, stamps, np.zeros(series, np.uint64), paths=paths, top_p=0.9)


@job
def finetune():
    from rmat_models.kronos.trainer import Trainer

    trainer = Trainer(*kronos("small"), horizon=24, lr=1e-5)
    for _ in range(3):
        trainer.step(np.zeros((8, 512, 6), np.float32), np.zeros((8, 512, 5), np.int32))


@job
def chronos():
    from rmat_models.chronos import Chronos2

    series = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
    series |= {"context_length": 8192, "max_output_patches": 64, "use_arcsinh": True, "use_reg_token": True}
    series["quantiles"] = np.linspace(0.01, 0.99, 21).tolist()
    with nn.uninitialized():
        model = Chronos2(d_model=768, d_kv=64, d_ff=3072, num_layers=1, num_heads=12, chronos_config=series)
    model.predict_quantiles(np.random.default_rng(0).random((2, 4, 2048)), 24)


@job
def rmat():
    train(nn.RMAT(9, 16, 120, 4, 1), 256, 120, 9)
    train(nn.RMAT(64, 16, 120, 4, 1), 24, 120, 64)


@job
def trader():
    from rmat_models.bars import synthetic_bars
    from rmat_models.trader import Settings, train

    with tempfile.TemporaryDirectory() as folder:
        train(synthetic_bars(6000), Path(folder, "run"), Settings(steps=8, rounds=2))


@job
def layers():
    train(nn.GRU(16, 384), 4, 256, 16)
    train(nn.GRU(16, 2048), 2, 64, 16)
    train(nn.Sequential(nn.Conv1d(9, 128, 5), nn.Conv1d(128, 128, 3)), 64, 9, 256)
    train(nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True), 8, 256, 768)


def main(major, *jobs):
    real = rc.current_device()
    rejected, accepted = [], {}

    @functools.cache
    def compile_once(text, name):
        try:
            with tempfile.TemporaryDirectory() as folder:
                size = assembled_bytes(text, ARCHITECTURES[int(major)], folder)
        except subprocess.CalledProcessError as error:
            rejected.append(f"{name}: {error.stderr.strip()[:500]}")
            return 0
        accepted.setdefault(name, []).append(size)
        return size

    program.build = lambda device, text, name, is_template: compile_once(text, name)
    cl.Kernel = Compiled
    kernel.PackedLaunch = recording.BoundSequence = mock.Mock()
    cl.enqueue_nd_range_kernel = lambda *arguments: None
    for units in UNITS:
        rc.set_device(real)
        rc.set_device(card(int(major), units))
        for name in jobs:
            JOBS[name]()
    for name, sizes in sorted(accepted.items()):
        print(f"{name}: {len(sizes)} variants, at most {max(sizes):,} bytes")
    print(*rejected, sep="\n", file=sys.stderr)
    return 1 if rejected else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
