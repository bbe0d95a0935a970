"""Time one fine-tuning step, and its peak memory, beside upstream's model in eager float32 PyTorch.

    python benchmarks/kronos_finetune.py --device gpu
    python benchmarks/kronos_finetune.py --device cpu --batch-size 4

Both sides start from the same normalised bars on the host and the same seeded random weights. They tokenise, run the
predictor without dropout, clip the gradient, take an AdamW step and read the loss. As in upstream's own fine-tuning,
the loss counts every bar; `--horizon 64` counts the last 64, as `rmat-cl finetune` does. The first losses
should nearly agree: upstream trains with RoPE in its s2 head, where its generation and our training have none.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import model as upstream
import numpy as np
import torch

import rmat_cl as rc
from kronos_parity import save_random
from rmat_models.kronos import KronosPredictor, hub
from rmat_models.kronos.trainer import BETAS, MAX_GRADIENT_NORM, WEIGHT_DECAY, Trainer

LR = 1e-4


def upstream_step(folder, device, horizon):
    tokenizer = upstream.KronosTokenizer.from_pretrained(folder / "tokenizer").to(device).eval()
    model = upstream.Kronos.from_pretrained(folder / "model").to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), LR, BETAS, weight_decay=WEIGHT_DECAY, fused=True)

    def step(bars, stamps):
        bars, stamps = torch.from_numpy(bars).to(device), torch.from_numpy(stamps).to(device)
        with torch.no_grad():
            s1, s2 = tokenizer.encode(bars, half=True)
        optimizer.zero_grad()
        logits = model(s1[:, :-1], s2[:, :-1], stamps[:, :-1], use_teacher_forcing=True, s1_targets=s1[:, 1:])
        loss, _, _ = model.head.compute_loss(*(x[:, -horizon:] for x in (*logits, s1, s2)))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        return loss

    return step


def measure(step, batch, repeats):
    """The first loss, and the median time of a warm step in milliseconds."""
    losses, times = [], []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        losses.append(step(*batch).item())
        times.append(1e3 * (time.perf_counter() - start))
    return losses[0], statistics.median(times[2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--model", choices=hub.PUBLISHED, default=hub.DEFAULT_MODEL, help="whose shapes to use")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--bars", type=int, default=512, help="bars that the predictor reads")
    parser.add_argument("--horizon", type=int, help="bars that the loss counts; all by default")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--profile", action="store_true", help="also list our time by kernel")
    options = parser.parse_args()
    device = rc.set_device(options.device) if options.device else rc.current_device()
    on_gpu, horizon = device.kind == "gpu", options.horizon or options.bars
    torch.backends.cuda.matmul.allow_tf32 = False
    random, shape = np.random.default_rng(0), (options.batch_size, options.bars + 1)
    batch = random.normal(size=(*shape, 6)).astype(np.float32), random.integers(1, 7, (*shape, 5), np.int32)

    with tempfile.TemporaryDirectory() as scratch:
        save_random(options.model, Path(scratch))
        predictor = KronosPredictor.from_pretrained(scratch)
        theirs = upstream_step(Path(scratch), "cuda" if on_gpu else "cpu", horizon)
    ours = Trainer(predictor.tokenizer, predictor.model, horizon, LR).step
    their_loss, their_time = measure(theirs, batch, options.repeats)
    our_loss, our_time = measure(ours, batch, options.repeats)

    memory = device.memory_stats()
    their_memory = "memory not measured on a CPU"
    if on_gpu:
        their_memory = _memory(torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved())
    print(f"{device.name}: {options.model}, batch {options.batch_size}, {options.bars} bars, loss on {horizon}")
    print(f"PyTorch {their_time:9.1f} ms   first loss {their_loss:.4f}   {their_memory}")
    print(f"rmat-cl {our_time:9.1f} ms   first loss {our_loss:.4f}   {_memory(memory.peak, memory.reserved)}")
    print(f"{their_time / our_time:.2f}× the speed")
    if options.profile:
        with rc.profile() as profile:
            ours(*batch).item()
        print(profile)


def _memory(peak, reserved):
    return f"peak {peak / 2**20:,.0f} MiB, reserved {reserved / 2**20:,.0f} MiB"


if __name__ == "__main__":
    main()
