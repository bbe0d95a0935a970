"""rc.onnx.export: each graph gives its model's numbers, also at batch sizes that the export never saw."""

import functools
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_runtime
import rmat_cl as rc
from rmat_cl import nn
from rmat_cl.launch.formulas import FORMULAS, OPERANDS
from rmat_cl.nn import functional as F
from rmat_cl.onnx import ExportError, rules
from rmat_cl.ops.elementwise import apply
from rmat_cl.ops.registry import OPS

DOCS = Path(__file__).parents[2] / "docs"
CANNOT = (DOCS / "onnx.md").read_text(encoding="utf-8").partition("## What cannot be exported")[2].partition("\n## ")[0]


def normal(*shape):
    return lambda batch: rc.randn(batch, *shape)


def unit(*shape):
    return lambda batch: 0.05 + 0.9 * rc.rand(batch, *shape)


def integers(high, *shape):
    return lambda batch: rc.randint(0, high, (batch, *shape))


SEQUENCE = normal(6, 8)
ROWS = normal(5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def assert_matches(model, inputs, path):
    with rc.no_grad():
        expected = [y.numpy() for y in rc.onnx.tracer.tensors_in(model(*(x.clone() for x in inputs)))]
    found = onnx_runtime.run(path.read_bytes(), *(x.numpy() for x in inputs))
    for number, (got, wanted) in enumerate(zip(found, expected, strict=True)):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), number
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, err_msg=f"output {number}")


def check(model, *makers, path, batches=(1, 5)):
    rc.onnx.export(model, [make(4) for make in makers], path)
    if isinstance(model, nn.Module):
        model.eval()
    for batch in batches:
        assert_matches(model, [make(batch) for make in makers], path)


def encoder_layer(**options):
    return nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options)


def decoder_layer():
    return nn.TransformerDecoderLayer(8, 2, 16, batch_first=True)


def after_training(layer, x):
    layer(3 * x + 1)
    return layer


IMAGE = normal(4, 5, 6)
PLAIN = "CELU SELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LogSigmoid Mish PReLU ReLU6 Softshrink Softsign "
PLAIN += "Tanhshrink Dropout1d Dropout2d "
PLAIN += "ReLU LeakyReLU GELU SiLU ELU Softplus Tanh Sigmoid Dropout Flatten Identity Transpose"
LAYERS = {
    **{name: (getattr(nn, name), SEQUENCE) for name in PLAIN.split()},
    **{
        name: (functools.partial(getattr(nn, name), *arguments), *makers)
        for names, arguments, *makers in [
            ("AdaptiveAvgPool2d AvgPool2d MaxPool2d ReplicationPad2d ZeroPad2d", [2], IMAGE),
            ("BatchNorm2d InstanceNorm2d", [4], IMAGE),
            ("Conv2d ConvTranspose2d", [4, 3, (2, 3), 2, 1], IMAGE),
            ("CircularPad1d ReflectionPad1d ReplicationPad1d ZeroPad1d", [(2, 1)], SEQUENCE),
            ("ConstantPad1d Threshold", [1, 0.5], SEQUENCE),
            ("ConvTranspose1d", [6, 3, 3, 2], SEQUENCE),
            ("GroupNorm", [2, 6], SEQUENCE),
            ("InstanceNorm1d", [6], SEQUENCE),
            ("Unflatten", [2, (2, 4)], SEQUENCE),
            ("Upsample", [11, None, "linear"], SEQUENCE),
            ("Bilinear", [5, 5, 3], ROWS, ROWS),
            ("CosineSimilarity", [], ROWS, ROWS),
            ("KLDivLoss", [], ROWS, unit(5)),
            ("GaussianNLLLoss MarginRankingLoss", [], ROWS, ROWS, unit(5)),
        ]
        for name in names.split()
    },
    "DataParallel": (lambda: nn.DataParallel(nn.Linear(8, 3)), SEQUENCE),
    "TransformerDecoderLayer": (decoder_layer, SEQUENCE, SEQUENCE),
    "TransformerDecoder": (lambda: nn.TransformerDecoder(decoder_layer(), 1), SEQUENCE, SEQUENCE),
    "Transformer": (lambda: nn.Transformer(8, 2, 1, 1, 16, batch_first=True), SEQUENCE, SEQUENCE),
    "Sequential": (lambda: nn.Sequential(nn.Linear(8, 3), nn.Tanh()), SEQUENCE),
    "Linear": (lambda: nn.Linear(8, 3), SEQUENCE),
    "Embedding": (lambda: nn.Embedding(7, 3), integers(7, 4)),
    "Conv1d": (lambda: nn.Conv1d(6, 4, 3, padding="causal", dilation=2, groups=2), SEQUENCE),
    "MaxPool1d": (lambda: nn.MaxPool1d(3, 2, 1), SEQUENCE),
    "AvgPool1d": (lambda: nn.AvgPool1d(3, 2, 1), SEQUENCE),
    "AdaptiveMaxPool1d": (lambda: nn.AdaptiveMaxPool1d(3), SEQUENCE),
    "AdaptiveAvgPool1d": (lambda: nn.AdaptiveAvgPool1d(3), SEQUENCE),
    "LayerNorm": (lambda: nn.LayerNorm((6, 8)), SEQUENCE),
    "RMSNorm": (lambda: nn.RMSNorm(8), SEQUENCE),
    "BatchNorm1d": (lambda: after_training(nn.BatchNorm1d(6), SEQUENCE(4)), SEQUENCE),
    "Softmax": (lambda: nn.Softmax(1), SEQUENCE),
    "LogSoftmax": (lambda: nn.LogSoftmax(-1), SEQUENCE),
    "GRU": (lambda: nn.GRU(8, 4, 2, batch_first=True, bidirectional=True), SEQUENCE),
    "LSTM": (lambda: nn.LSTM(8, 4, 2, batch_first=True, bidirectional=True), SEQUENCE),
    "RNN": (lambda: nn.RNN(8, 4, batch_first=True, bidirectional=True), SEQUENCE),
    "GRUCell": (lambda: nn.GRUCell(5, 5), ROWS, ROWS),
    "LSTMCell": (lambda: nn.LSTMCell(5, 4, bias=False), ROWS),
    "RNNCell": (lambda: nn.RNNCell(5, 5, nonlinearity="relu"), ROWS, ROWS),
    "MultiheadAttention": (lambda: nn.MultiheadAttention(8, 2, batch_first=True), *[SEQUENCE] * 3),
    "TransformerEncoderLayer": (lambda: encoder_layer(norm_first=True), SEQUENCE),
    "TransformerEncoder": (lambda: nn.TransformerEncoder(encoder_layer(), 2), SEQUENCE),
    "AttentionPooling": (lambda: nn.AttentionPooling(8, 4, 2), SEQUENCE),
    "RelativeSelfAttention": (lambda: nn.RelativeSelfAttention(8, 4, 6, 2), SEQUENCE),
    "ResidualConv": (lambda: nn.ResidualConv(8, 8), SEQUENCE),
    "RMAT": (lambda: nn.RMAT(8, 4, 6, 2, 2), SEQUENCE),
    "RoPEAttention": (lambda: nn.RoPEAttention(8, 2), SEQUENCE),
    "SwiGLU": (lambda: nn.SwiGLU(8, 16), SEQUENCE),
    "TransformerBlock": (lambda: nn.TransformerBlock(8, 2, 16), SEQUENCE),
    **{name: (getattr(nn, name), ROWS, ROWS) for name in ("MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss")},
    "QuantileLoss": (lambda: nn.QuantileLoss([0.1, 0.5, 0.9]), normal(5, 3), ROWS),
    "BCELoss": (nn.BCELoss, unit(5), unit(5)),
    "BCEWithLogitsLoss": (nn.BCEWithLogitsLoss, ROWS, unit(5)),
    "CrossEntropyLoss": (
        lambda: nn.CrossEntropyLoss(rc.rand(6), ignore_index=2, label_smoothing=0.1),
        SEQUENCE,
        integers(6, 8),
    ),
    "NLLLoss": (nn.NLLLoss, ROWS, integers(5)),
}
WITHOUT_FORWARD = {"Module", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict", "RNNBase", "RNNCellBase"}


def written(x):
    out = x.new_zeros(len(x), 3, 8)
    early = out[:, 0]
    for step in range(3):
        out[:, step, ::2] = x[:, step, :4] + out[:, step - 1, :4]
    out.mT[:, 1] += 2
    x = x.detach()
    x *= 3
    return out, early, x


def put(x):
    y = x.clone()
    y[:, [4, -6]] = x[:, :2] + 1
    y[rc.arange(len(x)), x[:, :, 0].argmax(1)] = 0.5
    return y, x.index_add(2, rc.tensor([1, 1]), x[..., :2])


def attended(x):
    heads = x.unflatten(-1, (2, 4))
    hidden = rc.where(x[..., 0] > 0.5, 0.0, -np.inf)  # some queries see no key
    masked = F.scaled_dot_product_attention(x, x, x, x[..., :6] > 0)
    return F.attention(heads, heads, heads, causal=True, key_bias=hidden, scale=0.3), masked


def rounded(x):
    return (4 * x).long()


FUNCTIONS = {
    "views": lambda x: (x.mT[:, None, -1], x[:, 1:-1:2].flatten(), *x.chunk(3, 2), x[:, :1].expand(-1, 3, -1)),
    "gates": lambda x: (F.glu(x), F.glu(x, 1), F.glu(rc.cat([x, -x]), 0)),
    "arranging": lambda x: (x.flip(0, 2), x.roll(2, 1), x.unfold(1, 3, 2), x.repeat(2, 1, 2), x.tril(1)),
    "padding": lambda x: (F.pad(x, (1, 2), value=3), F.pad(x, (2, 0), "reflect"), F.max_pool1d(F.pad(x, (2, 2)), 2)),
    "joining": lambda x: (rc.cat([x, rounded(x)], 1), rc.stack([x, x], 1), rc.cat([x, x]).clone()),
    "making": lambda x: (rc.ones(len(x), 2), rc.full_like(x, 2), rc.empty_like(x).fill_(1), rc.empty(2).zero_()),
    "ranges": lambda x: (rc.arange(1, len(x) + 1), rc.arange(0, 1, 0.3), rc.linspace(0, 2, len(x)), rc.eye(len(x), 3)),
    "sums": lambda x: (x.sum(), x.mean((0, 2)), x.var(1), x.norm(dim=2), x.logsumexp(1), x.cumsum(1), (x > 0).sum(0)),
    "extremes": lambda x: (x.amax(1), x.amin(), x.max(2), x.min(0, keepdim=True), x.argmax(), rounded(x).argmin(1)),
    "flags": lambda x: ((x > 1).any(1), (x > -1).all(), ~(x > 0) ^ (x < 1), rc.where(x > 0, x > 1, x < -1)),
    "integers": lambda x: (rounded(x) // 3, rounded(x) % -3, rounded(x).abs() ** 2, rounded(x).clamp(-2), x.int() + 1),
    "look-ups": lambda x: (x[:, [2, -1]], x.gather(1, x.argmax(1, keepdim=True)), x[rc.arange(len(x)), 0]),
    "scatters": lambda x: (F.one_hot(x.argmax(2), 8), x.scatter_add(2, (x[..., :3] > 0).long(), x)),
    "products": lambda x: (x @ x.mT, rc.einsum("btd,bsd->ts", x, x), x.flatten(1) @ x.flatten(1).T),
    "a sample at a time": lambda x: (F.conv1d(x[0], x[0, :4, :6, None], stride=2), F.avg_pool1d(x[0], 2)),
    "statistics of the batch": lambda x: (F.batch_norm(x, None, None, training=True), x.sum(0) / len(x)),
    "order": lambda x: (x.sort(1), rounded(x).topk(3), x.median(2), x.quantile(0.3, 1), x.argsort(0, descending=True)),
    "spectra": lambda x: (rc.fft.irfft(rc.fft.rfft(x) * 1j), rc.fft.fft2(x).abs(), rc.fft.ifft(x, 7, 1).imag),
    "prime spectra": lambda x: (rc.fft.irfft(rc.fft.rfft(x, 17), 19), rc.fft.ifft(x, 34, 1).imag),
    "running": lambda x: (x.cumprod(1), x.prod(2), rounded(x).cummax(2), x.cummin(1), rounded(x).fmod(3)),
    "searches": lambda x: (rc.searchsorted(x.sort().values, x, right=True), rc.bucketize(x, rc.arange(-2.0, 2))),
    "diagonals": lambda x: (x.diagonal(1, 1, 2), x.diagonal(-2, 1, 2), x[:, 0].diag_embed()),
    "constant masks": lambda x: (x[:, rc.arange(6) % 2 == 0], x @ rc.linalg.inv(rc.eye(8) + 1)),
    "writes at indices": put,
    "writes in place": written,
    "masks": attended,
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, path):
    make, *makers = LAYERS[name]
    layer = make()
    with rc.no_grad():
        for parameter in layer.parameters():  # gains of one and biases of zero would hide a fault
            parameter += 0.1 * rc.randn_like(parameter)
    check(layer, *makers, path=path)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name, path):
    check(FUNCTIONS[name], SEQUENCE, path=path)


@pytest.mark.slow
def test_every_elementwise_formula(path):
    arity = {
        name: 1 + max(map(OPERANDS.index, re.findall(r"\b[a-d]\b", formula.value)))
        for name, formula in FORMULAS.items()
        if not name.startswith("bitwise") and f"`{name}`" not in CANNOT
    }

    def formulas(x, *shares):
        return [apply(name, *[shares[0] if FORMULAS[name].check else x, *shares][:n]) for name, n in arity.items()]

    special = rc.tensor([0.0, 1e-9, -1e-4, 0.5, -2.5, 30, -30, np.inf, -np.inf, np.nan])
    values = [lambda batch: rc.cat([special.expand(batch, -1), normal(10)(batch)], 1)]
    check(formulas, *values, *[unit(20)] * 3, path=path)


def test_every_layer_is_tested_or_listed():
    layers = {name for name in dir(nn) if inspect.isclass(kind := getattr(nn, name)) and issubclass(kind, nn.Module)}
    assert [name for name in sorted(layers - set(LAYERS) - WITHOUT_FORWARD) if f"`{name}`" not in CANNOT] == []


def test_every_primitive_has_a_rule_or_is_listed():
    own = {name for name, op in OPS.items() if op.function.__module__.startswith("rmat_cl.")}
    assert own == {*rules.RULES, *rules.COMPOSITE, *rules.UNSUPPORTED, *rules.CONSTANT_ONLY, "copy_"}
    assert [name for name in rules.UNSUPPORTED | rules.CONSTANT_ONLY if f"`{name}`" not in CANNOT] == []


def test_file_suits_onnx_runtime_1_14_and_names_its_batch(path):
    layer = nn.Sequential(nn.Linear(5, 3), nn.Dropout(0.5))
    rc.onnx.export(layer, np.zeros((1, 5)), path, input_names=["bars"], output_names=["scores"])
    model = onnx.load(path)
    ends = [*model.graph.input, *model.graph.output]
    dims = {end.name: [dim.dim_param or dim.dim_value for dim in end.type.tensor_type.shape.dim] for end in ends}
    assert dims == {"bars": ["batch", 5], "scores": ["batch", 3]}
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert layer.training and layer[1].training


def test_batch_on_other_axes_or_none(path):
    gru = nn.GRU(8, 4)

    def model(x, state, gain):
        return gru(x * gain, state)

    rc.onnx.export(model, (rc.randn(6, 2, 8), rc.randn(1, 2, 4), rc.randn(8)), path, batch_axis=(1, 1, None))
    assert_matches(model, [rc.randn(6, 5, 8), rc.randn(1, 5, 4), rc.randn(8)], path)
    with pytest.raises(ExportError, match="no common batch"):
        rc.onnx.export(model, (rc.randn(6, 2, 8), rc.randn(1, 2, 4), rc.randn(8)), path)


def test_slice_of_the_batch_needs_an_example_that_reaches_past_it(path):
    def model(x):
        return x[:64] + 1, x[: len(x)] + x[:, :64]

    with pytest.raises(ExportError, match="slice at 64 lies past the end of the batch"):
        rc.onnx.export(model, ROWS(4), path)
    rc.onnx.export(model, ROWS(65), path)
    for batch in (5, 70):
        assert_matches(model, [ROWS(batch)], path)
    with pytest.raises(ExportError, match="batch_axis=None"):
        rc.onnx.export(lambda x: x[-50:].mean(0), ROWS(65), path)


def test_batch_of_one_is_checked(path):
    with pytest.raises(ExportError, match=r"shapes \[\(1, 5\)\].*same steps"):
        rc.onnx.export(lambda x: -x if len(x) == 1 else x, ROWS(4), path)
    rc.onnx.export(lambda x: x[1], ROWS(4), path)  # it has no answer there, and so no wrong one
    rc.onnx.export(lambda x: x[:, :1].squeeze(), ROWS(1), path)
    np.testing.assert_array_equal(onnx_runtime.run(path.read_bytes(), np.eye(5, dtype="f"))[0], [1, 0, 0, 0, 0])


@pytest.mark.parametrize("decorate", [lambda function: function, rc.no_grad, rc.replay])
def test_module_within_a_function_is_evaluated_and_keeps_its_statistics(path, decorate):
    layer = nn.BatchNorm1d(5)

    @decorate
    def model(x):
        return -layer(x)

    rc.onnx.export(model, ROWS(4), path)
    assert layer.training and layer.running_mean.tolist() == [0] * 5
    layer.eval()
    assert_matches(model, [ROWS(3)], path)


def test_pooling_lets_nan_through(path):
    layer = nn.MaxPool1d(2)
    rc.onnx.export(layer, SEQUENCE(4), path)
    x = SEQUENCE(2).numpy()
    x[0, 0, 1] = x[1, 0, 0] = np.nan
    assert_matches(layer, [rc.tensor(x)], path)


def test_caches_and_replays_export_and_still_work(path):
    layer = nn.Linear(5, 5)
    replayed = rc.replay(lambda x: layer(rc.derived(rc.tanh, [x])) @ rc.derived(rc.tanh, [layer.weight]))
    check(lambda x: replayed(x) * layer.bias[0].item(), ROWS, path=path, batches=[5, 5, 5])


def own_kernel(x):
    source = "kernel void twice(global float *y, global const float *x) { y[0] = 2 * x[0]; }"
    y = rc.zeros_like(x)
    rc.kernel_from_source(source, "twice", group=1)(1, y, x)
    return rc.record(y, [x], lambda g: [g])


def stateful(x):
    STATE.append(STATE.pop() if STATE else rc.zeros(5))
    STATE[0] += x[0]
    return x + STATE[0]


STATE = []
REFUSED = {
    "outside of ops": [own_kernel, lambda x: x * x.sum().item(), lambda x: rc.tensor(x.detach().numpy())],
    "restride": [lambda x: x.restride((2,), (2,)) + 1, lambda x: (x + 1).restride((2,), (2,))],
    "randn: a graph draws no": [lambda x: x + rc.randn(5)],
    "dropout: a graph draws no": [lambda x: F.dropout(x, 0.5)],
    "cannot be complex": [rc.fft.rfft],
    "true_positions: the shape": [lambda x: x[x > 0]],
    "unique: the number": [rc.unique],
    "lgamma: ONNX has no": [rc.lgamma],
    "bitwise_and: ONNX has no": [lambda x: x.long() & 3],
    "keeps no state": [stateful],
    "other steps for a batch": [lambda x: rc.stack([row.tanh() for row in x]), lambda x: x if len(x) < 9 else -x],
    "mul: it has a number": [lambda x: x * len(x) ** 0.5, lambda x: x * np.random.default_rng().random()],
    "fails on a batch of 2": [lambda x: x.reshape(4, 5)],
}


@pytest.mark.parametrize(("message", "model"), [(text, model) for text in REFUSED for model in REFUSED[text]])
def test_refusal_names_the_cause_without_onnxruntime(message, model, path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    path.write_bytes(b"earlier")
    x = ROWS(4)
    with pytest.raises(ExportError, match=message):
        rc.onnx.export(model, x, path)
    assert path.read_bytes() == b"earlier"
    assert (x + 1).numpy().shape == (4, 5)


def test_fixed_batch_allows_any_use_of_its_size(path):
    def model(x):
        return rc.stack([row * len(x) ** 0.5 for row in x])

    rc.onnx.export(model, ROWS(4), path, batch_axis=None)
    assert_matches(model, [ROWS(4)], path)


def test_graph_that_differs_from_the_model_is_not_written(path, monkeypatch):
    monkeypatch.setitem(rules.RULES, "softmax", lambda out, x, dim, log: x)
    with pytest.raises(ExportError, match="is not the model's"):
        rc.onnx.export(nn.Softmax(-1), ROWS(4), path)
    assert not path.exists()


def test_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ExportError, match="pip install onnx"):
        rc.onnx.export(nn.Tanh(), ROWS(4), path)


def test_every_node_has_a_name_of_its_own(path):
    rc.onnx.export(lambda x: (x[:, 0] + x[:, 1], x[:, 2]), rc.zeros(2, 3), path)
    names = [node.name for node in onnx.load(path).graph.node]
    assert all(names) and len(set(names)) == len(names) > 2
