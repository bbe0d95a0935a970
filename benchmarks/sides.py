"""What models.py and ops.py share: the same code runs on rmat-cl and on eager float32 PyTorch, in turns."""

import argparse
import statistics
import time
from types import SimpleNamespace

import numpy as np

import rmat_cl as rc

ROUNDS = 5


def start(description):
    """Parse the command line. Gives the options, our side, and PyTorch's side unless --ours leaves it out."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names hold one of these texts")
    parser.add_argument("--seconds", type=float, default=0.3, help="to spend on each figure")
    parser.add_argument("--ours", action="store_true", help="no PyTorch")
    parser.add_argument("--profile", action="store_true", help="also our time per kernel")
    options = parser.parse_args()
    device = rc.set_device(options.device) if options.device else rc.current_device()
    ours = SimpleNamespace(lib=rc, nn=rc.nn, F=rc.nn.functional, device=device, wait=rc.synchronize)
    print(f"{device.name}, {device.driver}")
    if options.ours:
        return options, ours, None
    import torch

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    name, wait = ("cuda", torch.cuda.synchronize) if device.kind == "gpu" else ("cpu", lambda: None)
    print(f"PyTorch {torch.__version__} on {name}\n")
    return options, ours, SimpleNamespace(lib=torch, nn=torch.nn, F=torch.nn.functional, device=name, wait=wait)


def copy_weights(ours, theirs, torch):
    theirs.load_state_dict({name: torch.tensor(value.numpy()) for name, value in ours.state_dict().items()})


def cuda_graph(function):
    """`function` as one CUDA graph. Nothing is copied in or out."""
    import torch

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        function()
    return lambda function=function: graph.replay()  # the default keeps the model alive under its graph


def relative_error(found, expected):
    """Over all the elements of a small tensor, and an even sample of a large one."""
    step = 101 if found.numel() > 1 << 20 else 1
    found, expected = (np.asarray(x.detach().flatten()[::step].cpu().numpy(), float) for x in (found, expected))
    return np.linalg.norm(found - expected) / max(np.linalg.norm(expected), 1e-30)


def race(contenders, seconds):
    """Median seconds per call of each (function, wait). Calls are queued in bursts, as a training loop queues them."""

    def burst(function, wait, calls):
        begin = time.perf_counter()
        for _ in range(calls):
            function()
        wait()
        return (time.perf_counter() - begin) / calls

    calls = [max(1, int(seconds / ROUNDS / min(burst(*one, 2), burst(*one, 2)))) for one in contenders]
    rounds = [[burst(*one, count) for one, count in zip(contenders, calls, strict=True)] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def profile(function):
    with rc.profile() as found:
        function()
    return found
