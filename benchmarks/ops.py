"""Time each op and layer, forward and backward, beside eager float32 PyTorch (TF32 off), after comparing results.

    python benchmarks/ops.py [--device gpu] [--only Conv1d softmax] [--profile]

Neither side replays. A small input is [4, 16, 32] and times Python; a large one is [64, 128, 256] on a CPU and
[256, 256, 512] on a GPU, and times kernels. Ratios are our time over PyTorch's.
"""

import inspect

import numpy as np

import sides

SMALL, LARGE = (4, 16, 32), {"cpu": (64, 128, 256), "gpu": (256, 256, 512)}
TOLERANCE = 1e-3  # a corner such as ReLU's falls on different sides for a few elements

# A row asks for what it needs by name: lib, nn or F of its side, a size, or an input from `inputs` below.
OPS = {
    "add": lambda x, y: x + y,
    "multiply, broadcast": lambda x, row: x * row,
    "divide": lambda x, positive: x / positive,
    "where": lambda lib, x, y: lib.where(x > 0, x, y),
    "masked_fill": lambda x, mask: x.masked_fill(mask, 0.0),
    "clamp": lambda x: x.clamp(-1, 1),
    "exp": lambda x: x.exp(),
    "log": lambda positive: positive.log(),
    "sqrt": lambda positive: positive.sqrt(),
    "pow": lambda positive: positive**1.7,
    "cube": lambda x: x**3,
    "sin": lambda x: x.sin(),
    "erf": lambda x: x.erf(),
    "tanh": lambda x: x.tanh(),
    "sigmoid": lambda x: x.sigmoid(),
    "relu": lambda x: x.relu(),
    "gelu": lambda F, x: F.gelu(x),
    "elu": lambda F, x: F.elu(x),
    "softplus": lambda F, x: F.softplus(x),
    "dropout": lambda F, x: F.dropout(x, 0.1),
    "randn": lambda lib, x: lib.randn_like(x),
    "to float": lambda mask: mask.float(),
    "sum": lambda x: x.sum(),
    "sum, first axis": lambda x: x.sum(0),
    "mean, last axis": lambda x: x.mean(-1),
    "mean of pairs": lambda x: x.view(-1, 2).mean(-1),
    "std": lambda x: x.std(-1),
    "amax": lambda x: x.amax(-1),
    "max, middle axis": lambda x: x.max(1).values,
    "argmax": lambda x: x.argmax(-1),
    "any": lambda mask: mask.any(-1),
    "cumsum": lambda x: x.cumsum(-1),
    "cumsum, one long series": lambda x: x.flatten().cumsum(0),
    "sort": lambda x: x.sort(stable=True).values,
    "sort, all elements": lambda x: x.flatten().sort(stable=True).values,
    "topk": lambda x: x.topk(5).values,
    "topk, long rows": lambda x: x.flatten(1).topk(10).values,
    "median": lambda x: x.median(-1).values,
    "quantile": lambda x: x[::4].quantile(0.9, -1),  # PyTorch refuses more than 16 million elements
    "rfft": lambda lib, x: lib.fft.rfft(x).real,
    "rfft and abs, middle axis": lambda lib, x: lib.fft.rfft(x[:, :96], dim=1).abs(),
    "rfft, short prime length": lambda lib, x: lib.fft.rfft(x[..., :97], 97).real,
    "rfft, long prime length": lambda lib, x: lib.fft.rfft(x.flatten(1)[:, :28_001], 28_001).real,
    "correlation by FFT": lambda lib, x, y: lib.fft.irfft(lib.fft.rfft(x) * lib.fft.rfft(y).conj()),
    "fft, one long series": lambda lib, x: lib.fft.fft(x.flatten()).imag,
    "angle": lambda lib, x, y: lib.complex(x, y).angle(),
    "logsumexp": lambda x: x.logsumexp(-1),
    "softmax": lambda x: x.softmax(-1),
    "softmax, middle axis": lambda x: x.softmax(1),
    "transpose and copy": lambda x: x.transpose(1, 2).contiguous(),
    "multiply, transposed": lambda x, y: x * y.reshape(x.mT.shape).mT,
    "slice": lambda x: x[:, 1:, 2:] * 2,
    "cat": lambda lib, x, y: lib.cat([x, y, x], -1),
    "pad": lambda F, x: F.pad(x, (3, 0)),
    "flip": lambda x: x.flip(-1),
    "index, last axis": lambda x, ids: x[:, :, ids[0]],
    "tril": lambda x: x.tril(),
    "gather": lambda x, ids: x.gather(2, ids.unsqueeze(2)),
    "batched @": lambda x, y: x @ y.transpose(1, 2),
    "matrix @ vector": lambda x, row: x @ row,
    "mse_loss": lambda F, x, y: F.mse_loss(x, y.detach()),
    "l1_loss": lambda F, x, y: F.l1_loss(x, y.detach()),
    "huber_loss": lambda F, x, y: F.huber_loss(x, y.detach()),
    "binary cross-entropy": lambda F, x, positive: F.binary_cross_entropy_with_logits(x, positive.detach()),
    "cross_entropy": lambda F, x, ids: F.cross_entropy(x.flatten(0, 1), ids.flatten()),
    "sinh": lambda x: x.sinh(),
    "asinh": lambda x: x.asinh(),
    "asin": lambda positive: (positive * 0.9).asin(),
    "atanh": lambda positive: (positive * 0.9).atanh(),
    "erfinv": lambda positive: (positive * 0.9).erfinv(),
    "erfc": lambda x: x.erfc(),
    "lgamma": lambda positive: positive.lgamma(),
    "logit": lambda positive: (positive * 0.9).logit(),
    "sinc": lambda x: x.sinc(),
    "atan2": lambda x, y: x.atan2(y),
    "fmod": lambda x, positive: x.fmod(positive),
    "logaddexp": lambda x, y: x.logaddexp(y),
    "xlogy": lambda x, positive: x.xlogy(positive),
    "addcmul": lambda x, y: x.addcmul(x, y),
    "selu": lambda F, x: F.selu(x),
    "mish": lambda F, x: F.mish(x),
    "glu": lambda F, x: F.glu(x),
    "hardsigmoid": lambda F, x: F.hardsigmoid(x),
    "hardswish": lambda F, x: F.hardswish(x),
    "softshrink": lambda F, x: F.softshrink(x),
    "hardshrink": lambda F, x: F.hardshrink(x),
    "dropout1d": lambda F, x: F.dropout1d(x, 0.1),
    "bernoulli": lambda positive: positive.detach().bernoulli(),
    "multinomial": lambda positive: positive.detach().flatten(0, 1).multinomial(1),
    "gumbel_softmax": lambda F, x: F.gumbel_softmax(x),
    "prod": lambda x: (1 + x / 50).prod(-1),
    "cumprod": lambda x: (1 + x / 50).cumprod(-1),
    "cummax": lambda x: x.cummax(-1).values,
    "nanmean": lambda x: x.nanmean(-1),
    "3-norm": lambda x: x.norm(3, -1),
    "cosine_similarity": lambda F, x, y: F.cosine_similarity(x, y, -1),
    "cdist": lambda lib, x, y: lib.cdist(x, y),
    "diagonal": lambda x: x.diagonal(0, 1, 2) * 2,
    "unfold": lambda x: x.unfold(-1, 16, 8) * 2,
    "pad, replicate": lambda F, x: F.pad(x, (12, 12), "replicate"),
    "interpolate, linear": lambda F, x: F.interpolate(x, scale_factor=2, mode="linear"),
    "interpolate, nearest": lambda F, x: F.interpolate(x, scale_factor=2),
    "select by mask": lambda x, mask: x[mask],
    "nonzero": lambda mask: mask.nonzero(),
    "assign rows": lambda x, y, some: assigned(x, some, y[:, : len(some)]),
    "index_add": lambda x, y, some: x.index_add(1, some, y[:, : len(some)]),
    "bucketize": lambda lib, x, levels: lib.bucketize(x.detach(), levels.detach()),
    "unique": lambda x: (x.detach() * 100).round().unique(),
    "unique, all distinct": lambda x: x.detach().unique(),
    "solve": lambda lib, matrices: lib.linalg.solve(matrices, matrices.mT),
    "lstsq": lambda lib, x, y: lib.linalg.lstsq(x[:, :, :8], y[:, :, :8]).solution,
    "solve, one matrix": lambda lib, square: lib.linalg.solve(square, square.detach()[:4].mT),
    "svdvals, one matrix": lambda lib, square: lib.linalg.svdvals(square),
    "cholesky": lambda lib, matrices: lib.linalg.cholesky(matrices @ matrices.mT),
    "solve_triangular": lambda lib, matrices: lib.linalg.solve_triangular(matrices, matrices.mT, upper=False),
    "svdvals": lambda lib, matrices: lib.linalg.svdvals(matrices),
    "acosh": lambda positive: (positive + 1).acosh(),
    "exp2": lambda x: x.exp2(),
    "celu": lambda F, x: F.celu(x, 2.0),
    "softsign": lambda F, x: F.softsign(x),
    "tanhshrink": lambda F, x: F.tanhshrink(x),
    "threshold": lambda F, x: F.threshold(x, 0.5, 0.0),
    "std_mean": lambda lib, x: lib.std_mean(x, -1)[0],
    "corrcoef": lambda x: x.flatten(1).corrcoef(),
    "diag_embed": lambda x: x[:, 0].diag_embed(),
    "mode": lambda ties: ties.detach().mode().values,
    "isnan": lambda x: x.isnan(),
    "isclose": lambda x, y: x.isclose(y),
    "normal_": lambda lib, x: lib.empty_like(x).normal_(1, 2),
    "kl_div": lambda F, x, positive: F.kl_div(x, positive.detach(), reduction="sum"),
    "gaussian_nll_loss": lambda F, x, y, positive: F.gaussian_nll_loss(x, y.detach(), positive),
    "causal attention": lambda F, heads: F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
}
LAYERS = {  # how to build each, and how to call it if not on x
    "Linear": (lambda nn, width: nn.Linear(width, width), None),
    "Linear, 4 features to 1": (lambda nn: nn.Linear(4, 1), lambda layer, x: layer(x.view(-1, 4))),
    "Linear, 1 feature to 4": (lambda nn: nn.Linear(1, 4), lambda layer, x: layer(x[: len(x) // 4].view(-1, 1))),
    "Embedding": (lambda nn, width: nn.Embedding(width, width), lambda layer, ids: layer(ids)),
    "LayerNorm": (lambda nn, width: nn.LayerNorm(width), None),
    "RMSNorm": (lambda nn, width: nn.RMSNorm(width), None),
    "BatchNorm1d": (lambda nn, channels: nn.BatchNorm1d(channels), None),
    "BatchNorm1d, flat": (lambda nn, width: nn.BatchNorm1d(width), lambda layer, x: layer(x.flatten(0, 1))),
    "Conv1d": (lambda nn, channels: nn.Conv1d(channels, channels, 3, padding=2, dilation=2), None),
    "Conv1d, strided": (lambda nn, channels: nn.Conv1d(channels, channels, 4, stride=2), None),
    "Conv1d, depthwise": (lambda nn, channels: nn.Conv1d(channels, channels, 7, groups=channels), None),
    "MaxPool1d": (lambda nn: nn.MaxPool1d(2), None),
    "AvgPool1d": (lambda nn: nn.AvgPool1d(3, 2, 1), None),
    "GRU": (lambda nn, width: nn.GRU(width, width // 2, batch_first=True), lambda layer, x: layer(x)[0]),
    "LSTM": (lambda nn, width: nn.LSTM(width, width // 2, batch_first=True), lambda layer, x: layer(x)[0]),
    "RNN": (lambda nn, width: nn.RNN(width, width // 2, batch_first=True), lambda layer, x: layer(x)[0]),
    "LSTMCell": (
        lambda nn, width: nn.LSTMCell(width, width // 2),
        lambda layer, x, y: layer(x[0], y[0].chunk(2, 1))[0],
    ),
    "Conv2d": (lambda nn: nn.Conv2d(32, 32, 3, padding=1), lambda layer, planes: layer(planes)),
    "Conv2d, depthwise": (lambda nn: nn.Conv2d(32, 32, 3, padding=1, groups=32), lambda layer, planes: layer(planes)),
    "Conv2d, full width": (lambda nn, width: nn.Conv2d(1, 16, (6, width)), lambda layer, x: layer(x[:, None])),
    "ConvTranspose1d": (lambda nn, channels: nn.ConvTranspose1d(channels, channels // 2, 4, 2, 1), None),
    "weight_norm": (lambda nn, channels: nn.utils.parametrizations.weight_norm(nn.Conv1d(channels, channels, 3)), None),
    "GroupNorm": (lambda nn, channels: nn.GroupNorm(8, channels), None),
    "InstanceNorm1d": (lambda nn, channels: nn.InstanceNorm1d(channels, affine=True), None),
    "PReLU": (lambda nn, channels: nn.PReLU(channels), None),
    "MaxPool1d, ceil_mode": (lambda nn: nn.MaxPool1d(3, ceil_mode=True), None),
    "AvgPool1d, ceil_mode": (lambda nn: nn.AvgPool1d(3, ceil_mode=True), None),
    "MaxPool2d": (lambda nn: nn.MaxPool2d(2), lambda layer, planes: layer(planes)),
    "AvgPool2d": (lambda nn: nn.AvgPool2d(2), lambda layer, planes: layer(planes)),
    "ConvTranspose2d": (lambda nn: nn.ConvTranspose2d(32, 8, 4, 2, 1), lambda layer, planes: layer(planes)),
    "MultiheadAttention": (
        lambda nn, width: nn.MultiheadAttention(width, 8, batch_first=True),
        lambda layer, x, y: layer(x, y, y, need_weights=False)[0],
    ),
    "TransformerEncoderLayer": (
        lambda nn, width: nn.TransformerEncoderLayer(width, 8, width, 0.0, batch_first=True),
        None,
    ),
}
RANDOM = ("dropout", "randn", "dropout1d", "bernoulli", "multinomial", "gumbel_softmax", "normal_")


def assigned(x, rows, values):
    x = x.clone()
    x[:, rows] = values
    return x


def inputs(shape):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((2, *shape), np.float32)
    return {
        "x": x,
        "y": y,
        "row": x[0, 0],
        "heads": x.reshape(shape[0], -1, shape[1], 32),
        "planes": x.reshape(shape[0], 32, -1, shape[2] // 8),
        "matrices": x[:, : shape[1] // 4, : shape[1] // 4]
        + shape[1] ** 0.5 * 2 * np.eye(shape[1] // 4, dtype=np.float32),
        "square": random.standard_normal(shape[2:] * 2, np.float32) + shape[2] ** 0.5 * 2 * np.eye(shape[2], dtype="f"),
        "ties": np.where(np.arange(shape[2]) % 2, x, x[..., :1]).round(),  # one mode: on CUDA, any of two may win
        "levels": np.sort(x[0, 0]),
        "some": random.permutation(shape[1])[: shape[1] // 2],
        "positive": 0.1 + 0.9 * random.random(shape, np.float32),
        "mask": x > 1,
        "ids": random.integers(shape[2], size=shape[:2]),
    }


def names_on(side, arrays):
    tensors = {
        name: side.lib.tensor(x, device=side.device, requires_grad=x.dtype.kind == "f") for name, x in arrays.items()
    }
    return vars(side) | tensors | {"channels": arrays["x"].shape[1], "width": arrays["x"].shape[2]}


def arguments_of(function, names):
    return [names[name] for name in inspect.signature(function).parameters]


def prepare(row, names, like=None):
    """A function that runs the row and gives its result and gradients, and the row's layer if it has one."""
    layer, function = None, OPS.get(row)
    if row in LAYERS:
        build, function = LAYERS[row]
        layer, function = (
            build(*arguments_of(build, names)).to(names["device"]),
            function or (lambda layer, x: layer(x)),
        )
        if like is not None:
            sides.copy_weights(like, layer, names["lib"])
    arguments = arguments_of(function, names | {"layer": layer})
    leaves = [x for x in (*arguments, *(layer.parameters() if layer else ())) if getattr(x, "requires_grad", False)]
    result = function(*arguments)
    gradient = (result.detach() + 1).clamp(-2, 2) if result.requires_grad else None

    def run():
        for leaf in leaves:
            leaf.grad = None
        y = function(*arguments)
        if gradient is not None:
            y.backward(gradient)
        return [y, *(leaf.grad for leaf in leaves if leaf.grad is not None)]

    return run, layer


def measure(row, ours, theirs, seconds):
    """Our seconds, PyTorch's, the largest relative difference between the results, and our function."""
    run, layer = prepare(row, ours)
    if not theirs:
        return *sides.race([(run, ours["wait"])], seconds), np.nan, 0, run
    peer, _ = prepare(row, theirs, layer)
    error = 0 if row in RANDOM else max(sides.relative_error(*pair) for pair in zip(run(), peer(), strict=True))
    return *sides.race([(run, ours["wait"]), (peer, theirs["wait"])], seconds), error, run


def main():
    options, *both = sides.start(__doc__)
    sizes = [
        [side and names_on(side, arrays) for side in both]
        for arrays in map(inputs, (SMALL, LARGE[both[0].device.kind]))
    ]
    print("| forward and backward | small, µs | PyTorch | ratio | large, µs | PyTorch | ratio |\n" + "|---" * 7 + "|")
    differing = []
    for row in (row for row in (*OPS, *LAYERS) if any(text in row for text in options.only)):
        cells = []
        for ours, theirs in sizes:
            own, peer, error, run = measure(row, ours, theirs, options.seconds)
            cells += f"{1e6 * own:,.0f}", f"{1e6 * peer:,.0f}", f"{own / peer:.2f}"
            differing += [] if error <= TOLERANCE else [f"{row} ({error:.0e})"]
        print(f"| {row} | {' | '.join(cells)} |", f"\n\n{sides.profile(run)}\n" if options.profile else "", flush=True)
    if differing:
        raise SystemExit(f"These differ from PyTorch: {', '.join(differing)}")


if __name__ == "__main__":
    main()
