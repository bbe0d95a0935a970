"""Programs that run on PyTorch and on rmat-cl. benchmarks/pytorch_references.py stores what PyTorch gives.

A case asks for what it needs by name: `lib`, `nn`, `F`, or a tensor from `INPUTS`. It gives tensors, or layers each
followed by what to call it on.
"""

import inspect

import numpy as np

_random = np.random.default_rng(0)
INPUTS = {
    name: _random.standard_normal(shape).astype(np.float32)
    for name, shape in {
        "x": (2, 4, 7),
        "y": (2, 4, 7),
        "v": (7,),
        "square": (2, 5, 5),
        "image": (2, 4, 5, 6),
        "long": (2, 301),
    }.items()
}
INPUTS |= {
    "unit": _random.uniform(0.02, 0.98, (2, 4, 7)).astype(np.float32),
    "holes": np.where(INPUTS["x"] > 0.5, np.nan, INPUTS["x"]),
    "ties": INPUTS["x"].round(),
    "mask": INPUTS["y"] > 0,
    "rows": np.array([3, 0, -1]),
    "ids": np.array([[6, 1, 2], [0, -3, 5]]),
}


def assigned(x, key, value):
    x = x * 1
    x[key] = value
    return x


def packed(lib, nn, x):
    class Packed(nn.LSTM):
        def forward(self, x):
            y, state = super().forward(nn.utils.rnn.pack_padded_sequence(x, [2, 1, 4, 2], True, False))
            return *nn.utils.rnn.pad_packed_sequence(y, padding_value=2.0, total_length=5), state

    return Packed(7, 3, bidirectional=True), (lib.cat([x, x * 2]),)


def reversed_gradient(lib, x, y):
    class Reversal(lib.autograd.Function):
        @staticmethod
        def forward(ctx, a, b, factor):
            ctx.save_for_backward(b)
            ctx.factor = factor
            return a.view_as(a), a * b, a.argmax()

        @staticmethod
        def backward(ctx, g, h, _):
            return -ctx.factor * g + h * ctx.saved_tensors[0], h, None

    return Reversal.apply(x, y[0], 0.5)


def distributions(lib, x, y, unit):
    D = lib.distributions
    normal, weights = D.Normal(x, unit), D.Categorical(logits=y)
    mixture = D.MixtureSameFamily(weights, normal)
    return [
        *(normal.log_prob(y), normal.cdf(y), normal.icdf(unit), D.Independent(normal, 2).entropy()),
        *(D.StudentT(1 + 5 * unit, x, 2).log_prob(y), D.Laplace(x, unit).log_prob(y)),
        *(D.Bernoulli(unit).log_prob((y > 0).float()), D.Bernoulli(logits=x).entropy()),
        *(weights.log_prob(x.argmax(-1)), weights.entropy(), mixture.log_prob(y[..., 0]), mixture.mean),
        *(D.kl_divergence(normal, D.Normal(0, 2)), D.kl_divergence(weights, D.Categorical(unit))),
    ]


def triangles(lib, square, y):
    solve = lib.linalg.solve_triangular
    a = square + 6 * lib.eye(5)  # not symmetric, so the triangle that is read matters
    b = y[0, :3, :5]
    return [
        *(lib.linalg.cholesky(a), lib.linalg.cholesky(a[0], upper=True)),
        *(solve(a, b.T, upper=True), solve(a, b, upper=False, left=False)),
        solve(a[0], b.T, upper=False, unitriangular=True),
    ]


def multivariate_normal(lib, square, x):
    D = lib.distributions
    matrices = square @ square.mT + lib.eye(5)
    p = D.MultivariateNormal(x[:, 0, :5], matrices)
    q = D.MultivariateNormal(x[0, 1, :5], precision_matrix=matrices[0])
    r = D.MultivariateNormal(x[:, 2, :5], scale_tril=matrices[1].tril())
    values = x[..., 2:].transpose(0, 1)
    return [
        *(one.log_prob(values) for one in (p, q, r)),
        *(p.entropy(), r.entropy(), p.covariance_matrix, q.stddev),
        *(D.kl_divergence(p, q), D.kl.kl_divergence(q, r)),
    ]


def sparse(lib, v, x):
    matrix = lib.sparse_coo_tensor([[2, 0, 2, 1, 0, 2, 2], [3, 1, 0, 1, 1, 3, 2]], v)
    joined = matrix.coalesce()
    return [matrix.to_dense(), joined.indices(), joined.values(), lib.sparse.mm(matrix, x[0])]


def twice_then_in_eval(layer, x):
    layer(x * 2 + 1), layer(x)
    return layer.eval(), x


def causal(nn, size):
    return nn.Transformer.generate_square_subsequent_mask(size)


S = np.s_
QUICK = {
    "tensor indices": lambda x, ids, rows: [x[[0, 1], :, ids[:, 0]], x[None, 1, rows, ids], x[:, rows[0], ids]],
    "masks": lambda x, mask, rows: [x[mask], x[:, mask[0]], x[mask[:, :, 0], rows[:1]], x.masked_select(mask[0])],
    "assignment": lambda x, y, ids, rows: [
        assigned(x, S[:, :, ids], y[0, 0, :3]),
        assigned(x, S[[0, 1], 1:, ids[:, 0]], y[:, 1:, 0]),
        assigned(x.detach(), S[:, rows], 2.0),
    ],
    "assignment under masks": lambda x, y, mask: [assigned(x, mask, y[mask]), assigned(x, S[:, mask[0]], 0)],
    "Conv2d": lambda nn, image: [nn.Conv2d(4, 2, 3, padding=1), image],
    "ConvTranspose1d": lambda nn, x: [nn.ConvTranspose1d(4, 2, 3, 2, 1, 1), x],
    "padding modes": lambda nn, x: [nn.Conv1d(4, 2, 3, padding=1, padding_mode="circular"), x],
    "weight_norm": lambda nn, x: [nn.utils.weight_norm(nn.Conv1d(4, 2, 3)), x],
    "LSTM": lambda nn, x, y: [nn.LSTM(7, 3, 2, bidirectional=True), (x, (y[0, :, :3].expand(4, 4, 3),) * 2)],
    "interpolate": lambda F, x: [
        F.interpolate(x, size, None, *mode)
        for size in (1, 3, 7, 16)
        for mode in [["nearest"], ["nearest-exact"], ["area"], ["linear"], ["linear", True]]
    ],
    "custom function": reversed_gradient,
}
SLOW = {
    "inverse functions": lambda unit: [
        unit.asin(),
        unit.acos(),
        unit.atanh(),
        (2 * unit - 1).erfinv(),
        unit.logit(0.1),
    ],
    "hyperbolic": lambda x: [x.sinh(), x.cosh(), x.asinh(), (x.square() + 1.1).acosh()],
    "special": lambda x, unit: [x.erfc(), x.exp2(), (x * (x > -1)).sinc(), (unit * 30).lgamma(), (x + 0.01).lgamma()],
    "binary": lambda x, y, ties, unit: [x.atan2(y), x.fmod(y), ties.xlogy(unit), x.logaddexp(y), x.addcdiv(y, unit)],
    "rounding": lambda x, ids: [x.round(decimals=1), *(ids.div(2, rounding_mode=way) for way in ("floor", "trunc"))],
    "hard activations": lambda nn, x: [
        part
        for layer in (nn.Hardsigmoid(), nn.Hardswish(), nn.Hardtanh(-2, 3), nn.ReLU6(), nn.Threshold(1, -2))
        for part in (layer, x * 4)
    ],
    "soft activations": lambda nn, x: [
        part
        for layer in (nn.SELU(), nn.CELU(2), nn.Mish(), nn.Softsign(), nn.Softplus(2, 1), nn.LogSigmoid(), nn.GLU(1))
        for part in (layer, x)
    ],
    "shrinking": lambda nn, x: [nn.Softshrink(0.3), x, nn.Hardshrink(), x, nn.Tanhshrink(), x, nn.PReLU(4), x],
    "running products": lambda ties, long, ids: [
        ties.cumprod(1),
        ties.prod(-1, True),
        (1 + long / 20).cumprod(1),
        ids.prod(),
    ],
    "running extremes": lambda ties, holes, long: [ties.cummax(1), holes.cummin(-1), long.cummax(1)],
    "differences": lambda x, y: [x.diff(2), x.diff(dim=1, prepend=y[:, :1], append=y)],
    "NaN-aware": lambda holes: [holes.nansum(1), holes.nanmean((0, 2), True), holes.isnan().count_nonzero(0)],
    "moments": lambda lib, x: [
        lib.std_mean(x, 1),
        lib.var_mean(x, False),
        x[0].cov(),
        x[1].corrcoef(),
        x.aminmax(dim=1),
    ],
    "norms": lambda lib, ties, x: [ties.norm(3, 1), x.norm("fro"), x.norm(-np.inf, 2), lib.linalg.norm(x, 1, 0)],
    "distances": lambda lib, F, x, y, long: [
        F.cosine_similarity(x, y[:1], -1),
        F.pairwise_distance(x, y),
        lib.cdist(x, y, 1),
        lib.cdist(long[0].view(43, 7), x),
    ],
    "diagonals": lambda lib, x, v: [x.diagonal(1, 2, 1), x.diag_embed(-1, 0, 2), v.diag(1), x[0].diag(), x[0].trace()],
    "views": lambda lib, x, v: [
        x.movedim((0, 1), (2, 0)),
        x[:1, :1].squeeze((0, 2)),
        x.tensor_split(3, -1),
        x.tensor_split([1, 5], 2),
        x.select(1, -1).tile(2),
        lib.meshgrid(v, v[:2], indexing="xy"),
        x.unfold(1, 2, 1),
    ],
    "joining": lambda lib, x, v, ids: [
        lib.concat([lib.tensor([]), x], axis=1),
        lib.hstack([v, v]),
        lib.vstack([v, x[0]]),
        lib.column_stack([v, x[0].T]),
        v.repeat_interleave(ids[0, 1:].sum()),
    ],
    "keywords": lambda lib, x: [
        lib.sum(input=x, axis=1, keepdims=True),
        x.split(split_size=3, dim=2),
        lib.full(size=(2,), fill_value=3),
        lib.zeros(size=(1, 2), dtype=lib.long),
        x.to(lib.float, non_blocking=True).view(size=(8, 7)),
        lib.arange(start=1, end=7, step=2),
        (x > 0).sum(1, dtype=lib.float),
    ],
    "making": lambda lib, x: [
        lib.Tensor([1, 2]),
        lib.LongTensor(np.array([1.0])),
        x.new_full((2,), 1) + x.new_ones(2) + x.new_tensor([1, 2]) + x.new([3, 4]),
        x.type(lib.LongTensor),
        lib.hann_window(5) + lib.hamming_window(5, False) + lib.logspace(0, 1, 5),
        lib.triu_indices(3, 4, 1),
    ],
    "einsum": lambda lib, x, y, square: [
        lib.einsum("...ij,...kj", x, y[:1]),
        lib.einsum("bii->bi", square),
        lib.einsum("b...,b...->...", [x, y]),
        lib.tensordot(x, y, ([0, 2], [0, 2])),
        lib.baddbmm(x[..., :4], x, y.mT, beta=2, alpha=3),
    ],
    "strided rows": lambda long, rows: [long.T.unfold(0, 9, 2)[rows], long.T.unfold(0, 9, 1)[..., 2:5][rows]],
    "by index": lambda x, y, ids, rows: [
        x.index_add(1, rows.abs() // 2, y[:, :3], alpha=2),
        x.index_put((ids[:, :1] * 0, rows), y[0, 0], accumulate=True),
        x.index_copy(2, ids[0], y[..., :3]),
        x.index_fill(2, ids[0], 5),
        x.take_along_dim(ids.abs().unsqueeze(1), 2),
        ids.index_add(0, rows * 0, ids[[0, 1, 1]]),
    ],
    "positions": lambda lib, mask, long: [mask.nonzero(), lib.where(long > 1), mask[:0].nonzero()],
    "searching": lambda lib, ties, holes, x: [
        ties.detach().unique(return_inverse=True, return_counts=True),
        lib.searchsorted(ties.sort().values, ties.flip(1), right=True),
        ties.detach().mode().values,
        lib.bucketize(holes, lib.tensor([-1.0, 0.0, 0.2])),
    ],
    "solving": lambda lib, square, y: [
        lib.linalg.solve(square, y[0, :3, :5].T),
        lib.linalg.solve(square, y[:, 0, :5]),
        lib.linalg.matrix_power(square, 3),
        square[0] @ lib.inverse(square[1]),
    ],
    "least squares": lambda lib, x, y: [
        lib.linalg.lstsq(x, y).solution,
        lib.linalg.lstsq(x.mT, y[:, 0]).solution,
        lib.linalg.pinv(lib.cat([x, x], 1), rtol=1e-4),
    ],
    "svd": lambda lib, x: (
        [[part.abs() for part in lib.linalg.svd(a, False)] for a in (x, x.mT)] + [lib.linalg.svdvals(x.mT)]
    ),
    "2-D convolutions": lambda nn, image: [
        *(nn.Conv2d(4, 6, (3, 2), (2, 3), (1, 4), (1, 2), groups=2), image),
        *(nn.Conv2d(4, 2, (2, 4), padding="same", bias=False), image[0]),
        *(nn.Conv2d(4, 2, (5, 1)), image),
        *(nn.Conv2d(4, 2, 3, padding=(1, 2), padding_mode="reflect"), image),
    ],
    "transposed convolutions": lambda nn, x, image: [
        *(nn.ConvTranspose1d(4, 6, 3, 1, 2, 1, 2, dilation=3), x),
        *(nn.ConvTranspose1d(4, 2, 2, 4, 0, 3), x),
        *(nn.ConvTranspose2d(4, 2, (3, 2), (2, 3), 1, (1, 0), 2, dilation=(1, 2)), image),
        *(nn.ConvTranspose2d(4, 2, 3, 2, 1), (image, (10, 11))),
    ],
    "pooling": lambda nn, x, image: [
        *(nn.MaxPool1d(3, 3, ceil_mode=True), x, nn.MaxPool1d(2, 2, 1, 3, True, True), x),
        *(nn.AvgPool1d(4, 3, 1, True), x, nn.AvgPool1d(3, 1, 1, count_include_pad=False), x),
        *(nn.MaxPool2d((2, 3), padding=1), image, nn.AvgPool2d(2, ceil_mode=True), image),
        *(nn.AdaptiveAvgPool2d((2, 4)), image),
    ],
    "padding": lambda nn, x, image: [
        *(nn.ReplicationPad1d((-1, 9)), x, nn.ReflectionPad1d((4, -4)), x, nn.CircularPad1d(2), x),
        *(nn.ConstantPad1d((0, 2), 3.0), x, nn.ZeroPad2d((1, 0, 2, 0)), image, nn.ReplicationPad2d(1), image),
    ],
    "scale factors": lambda nn, x, image: [
        *(nn.Upsample(scale_factor=1.7), x, nn.Upsample(scale_factor=0.6, mode="linear"), x),
        *(nn.Upsample((3, 9), mode="bilinear"), image, nn.Upsample(scale_factor=(1, 1.5), mode="bicubic"), image),
    ],
    "group norms": lambda nn, x, image: [
        *(nn.GroupNorm(2, 4), x, nn.InstanceNorm1d(4), x[0], nn.InstanceNorm2d(4, affine=True), image),
        *twice_then_in_eval(nn.InstanceNorm1d(4, track_running_stats=True), x),
    ],
    "batch norms": lambda nn, x, image: [
        *twice_then_in_eval(nn.BatchNorm1d(4, momentum=None), x),
        *twice_then_in_eval(nn.BatchNorm2d(4, track_running_stats=False), image),
    ],
    "cells": lambda nn, x, y: [
        *(nn.LSTMCell(7, 3), (x[0], (y[0, :, :3], y[1, :, :3])), nn.GRUCell(7, 3), x[0, 0]),
        *(nn.RNNCell(7, 3, False, "relu"), x[0], nn.RNN(7, 3, 2, batch_first=True), x[0]),
    ],
    "packed sequences": packed,
    "Transformer": lambda nn, image: [
        nn.Transformer(6, 2, 1, 1, 4, 0.0, batch_first=True),
        (image[0], image[1, :, :3], None, causal(nn, 3)),
    ],
    "other key widths": lambda nn, image, x: [
        nn.MultiheadAttention(6, 2, kdim=7, vdim=3),
        (image[0, 0], x[0], x[1, :, :3]),
    ],
    "tables": lambda nn, ids, x, y: [nn.Embedding(7, 3, -1), ids.abs(), nn.Bilinear(7, 7, 2), (x, y)],
    "nested weight_norm": lambda nn, x: [nn.utils.parametrizations.weight_norm(nn.Linear(7, 3), dim=1), x],
    "distributions": distributions,
    "triangles": triangles,
    "multivariate normal": multivariate_normal,
    "sparse": sparse,
    "sums of products": lambda lib, x, y, v, square: [
        x.addcmul(y, v, value=-2),
        x.clone().addcmul_(y, v),
        lib.addmm(v, square[0, :, :4], x[0], beta=2, alpha=3),
        lib.bmm(x, y.mT),
        x[0].mv(v),
        lib.pinverse(x),
        lib.linalg.vector_norm(x, 3, (0, 2), True),
    ],
    "other names": lambda lib, x, y, unit, v: [
        *(getattr(lib, name)(unit) for name in ("arccos", "arcsin", "arcsinh", "arctanh", "selu")),
        *(lib.arccosh(unit + 1), lib.arctan2(x, y), lib.true_divide(x, unit), x.clamp_min(y), x.clamp_max(0.5)),
        *(x.swapdims(0, 2), v.expand_as(x), x.mT.reshape_as(y), lib.broadcast_tensors(x[:, :1], y[0])),
        x[0].clone().fill_diagonal_(9),
    ],
    "bits": lambda lib, mask, ids, x: [
        *(lib.bitwise_not(ids), lib.bitwise_or(ids, 5), lib.bitwise_xor(ids, ids[0]), mask.logical_xor(x > 1)),
        *(mask.argwhere(), lib.tril_indices(4, 3, -1), ids.type_as(x)),
    ],
    "frequencies": lambda lib, x, y: [
        lib.view_as_real(lib.fft.ifftn(lib.complex(x, y), (3, 9))),
        lib.fft.irfftn(lib.complex(x, y), norm="ortho"),
        lib.fft.fftfreq(6, 0.5),
        lib.fft.rfftfreq(7),
    ],
    "losses": lambda nn, x, y, unit: [
        *(nn.KLDivLoss(reduction="batchmean"), (x, unit), nn.KLDivLoss(reduction="none", log_target=True), (x, y)),
        *(nn.GaussianNLLLoss(full=True, eps=0.2), (x, y, unit), nn.MarginRankingLoss(0.1), (x, y, unit.sign())),
    ],
}


def _flattened(value):
    return [x for item in value for x in _flattened(item)] if isinstance(value, list | tuple) else [value]


def prepared(case, lib, random):
    """A function that gives a case's outputs, and the inputs and parameters that get gradients."""
    names = {name: lib.tensor(x, requires_grad=x.dtype.kind == "f") for name, x in INPUTS.items()}
    names |= {"lib": lib, "nn": lib.nn, "F": lib.nn.functional}
    arguments = [names[name] for name in inspect.signature(case).parameters]
    leaves = [x for x in arguments if getattr(x, "requires_grad", False)]
    given = case(*arguments)
    if not isinstance(given[0], lib.nn.Module):
        return lambda: _flattened(case(*arguments)), leaves
    calls = [(layer, x if isinstance(x, tuple) else (x,)) for layer, x in zip(given[::2], given[1::2], strict=True)]
    for layer, _ in calls:
        for _, x in sorted(layer.named_parameters()):
            x.data = lib.tensor(random.uniform(-0.7, 0.7, tuple(x.shape)).astype(np.float32))
            leaves.append(x)
    return lambda: _flattened([layer(*x) for layer, x in calls]), leaves


def results(case, lib):
    """A case's outputs, and then the gradients of its inputs and of its layers' parameters, as arrays."""
    random = np.random.default_rng(1)
    run, leaves = prepared(case, lib, random)
    outputs = run()
    weights = [lib.tensor(random.standard_normal(tuple(y.shape)).astype(np.float32)) for y in outputs]
    if terms := [(y * weight).sum() for y, weight in zip(outputs, weights, strict=True) if y.requires_grad]:
        sum(terms).backward()
    gradients = [lib.zeros_like(x) if x.grad is None else x.grad for x in leaves]
    return [x.detach().numpy() for x in (*outputs, *gradients)]
