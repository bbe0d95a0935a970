"""Time the portable GPU kernels beside float32 PyTorch (cuBLAS, cuDNN and fused attention, with TF32 off).

    python benchmarks/portable.py [--device gpu] [--only 4096 attention] [--profile]

They are the kernels that AMD, Intel and Apple GPUs run, held to 256 work-items and 32 KB of local memory. Neither side
replays, so rows of a few microseconds time Python as much as kernels. Ratios are PyTorch's time over ours.
"""

import functools

import numpy as np

import rmat_cl as rc
import sides

TOLERANCE = 1e-5


def product(rows, columns, depth, layout="NT", batch=()):
    """`layout` says which operands are transposed, as in BLAS."""

    def make(side, normal):
        a = normal(*batch, depth, rows).mT if layout[0] == "T" else normal(*batch, rows, depth)
        b = normal(*batch, columns, depth).mT if layout[1] == "T" else normal(*batch, depth, columns)
        return lambda: a @ b

    sizes = " x ".join(map(str, (*batch, rows, columns, depth)))
    return f"product {sizes}, {layout}", 2 * np.prod([*batch, rows, columns, depth]), make


def drawn_products(count):
    """Of random sizes, with 2 to 30 billion multiply-adds."""
    random = np.random.default_rng(7)
    drawn = 4 * np.exp(random.uniform(np.log([50, 50, 100]), np.log([900, 900, 3000]), (20 * count, 3))).astype(int)
    sizes = [one for one in drawn.tolist() if 2e9 < np.prod(one) < 3e10][:count]
    products = (product(*one, random.choice(["NT", "NN", "TN"])) for one in sizes)
    return [(f"drawn {name}", *rest) for name, *rest in products]


def both_ways(function, inputs, normal):
    """A function that runs both passes, and gives the first input's gradient."""
    g = normal(*function(*inputs).shape)

    def run():
        leaves = [x.detach().requires_grad_() for x in inputs]
        function(*leaves).backward(g)
        return leaves[0].grad

    return run


def attention(batch, heads, tokens, dim, backward):
    def make(side, normal):
        inputs = [normal(batch, tokens, heads, dim) for _ in "qkv"]

        def attend(*qkv):
            by_head = (x.transpose(1, 2) for x in qkv)
            return side.F.scaled_dot_product_attention(*by_head, is_causal=True).transpose(1, 2)

        return both_ways(attend, inputs, normal) if backward else functools.partial(attend, *inputs)

    name = f"causal attention {batch} x {heads} x {tokens} x {dim}{', both passes' * backward}"
    return name, (7 if backward else 2) * batch * heads * tokens**2 * dim, make


def convolution(batch, channels, length, taps):
    def make(side, normal):
        inputs = normal(batch, channels, length), normal(channels, channels, taps)
        return both_ways(functools.partial(side.F.conv1d, padding=taps // 2), inputs, normal)

    name = f"convolution {batch} x {channels} x {length}, {taps} taps, both passes"
    return name, 6 * batch * channels**2 * length * taps, make


ROWS = [
    *(product(4096, 4096, 4096, layout) for layout in ("NT", "NN", "TN", "TT")),
    product(4095, 4093, 4091),
    product(3000, 2500, 1800),
    product(1024, 1024, 1024),
    product(512, 512, 512, batch=(64,)),
    product(16384, 1536, 512),
    product(512, 512, 16384, "TN"),
    product(768, 768, 4096, "TN"),
    product(1536, 512, 10000, "TN"),
    product(640, 640, 2048, "TN"),
    product(700, 900, 700, "NN"),
    product(1 << 20, 16, 64),
    *drawn_products(30),
    *(attention(16, 8, 1024, 64, backward) for backward in (False, True)),
    *(attention(8, 12, 1500, 32, backward) for backward in (False, True)),
    *(attention(32, 16, 512, 52, backward) for backward in (False, True)),
    convolution(256, 256, 512, 3),
]


def contender(side, make):
    random = np.random.default_rng(0)
    return make(side, lambda *shape: side.lib.tensor(random.standard_normal(shape, np.float32), device=side.device))


def main():
    options, ours, theirs = sides.start(__doc__)
    ours.device = rc.set_device(ours.device, "gpu")
    print("| | ms | TFLOP/s | PyTorch's ms | ratio |\n|---|--:|--:|--:|--:|")
    for name, operations, make in ROWS:
        if not any(text in name for text in options.only):
            continue
        present = list(filter(None, (ours, theirs)))
        functions = [contender(side, make) for side in present]
        if theirs:
            error = sides.relative_error(*(function() for function in functions))
            assert error < TOLERANCE, f"{name}: the results differ by {error:.0e}"
        waits = [side.wait for side in present]
        own, peer, *_ = *sides.race(list(zip(functions, waits, strict=True)), options.seconds), np.nan
        print(f"| {name} | {1e3 * own:.3f} | {operations / own / 1e12:.1f} | {1e3 * peer:.3f} | {peer / own:.2f} |")
        if options.profile:
            print(f"\n{sides.profile(functions[0])}\n")


if __name__ == "__main__":
    main()
