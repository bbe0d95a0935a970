import numpy as np
import pytest

import reference
import rmat_cl as rc
from reference import assert_close, check, random_arrays
from rmat_cl import nn
from rmat_cl.nn import functional as F


def check_layer(layer, run, expected, *shapes):
    """Check gradients for the inputs and for every parameter. `expected` takes the parameters by name, then inputs."""
    names = [name for name, _ in layer.named_parameters()]
    values = [x.numpy() + 0.1 * random_arrays(x.shape)[0] for x in layer.parameters()]

    def ours(*tensors):
        modules = dict(layer.named_modules())
        for name, tensor in zip(names, tensors, strict=False):
            owner, _, attribute = name.rpartition(".")
            vars(modules[owner])[attribute] = tensor
        return run(*tensors[len(names) :])

    check(ours, lambda *x: expected(dict(zip(names, x, strict=False)), *x[len(names) :]), *values, *shapes)


@pytest.mark.parametrize("shape", [(9, 1), (1500, 121), (121, 3, 257), (1, 9, 52)])
def test_batch_norm_while_training(schedule, shape):
    layer, axes = nn.BatchNorm1d(shape[1], momentum=0.25), (0, 2)[: len(shape) - 1]

    def expected(own, x):
        normalized = reference.layer_norm(x.swapaxes(0, 1).reshape(shape[1], -1))
        scaled = normalized * own["weight"][:, None] + own["bias"][:, None]
        return scaled.reshape(x.swapaxes(0, 1).shape).swapaxes(0, 1)

    x = 3 + random_arrays(shape)[0]
    check_layer(layer, layer, expected, x)
    assert_close(layer.running_mean, 0.25 * x.mean(axes, float))
    assert_close(layer.running_var, 0.75 + 0.25 * x.var(axes, float, ddof=1))
    assert layer.num_batches_tracked.item() == 1


def test_batch_norm_in_eval_mode_uses_the_running_statistics(schedule):
    layer = nn.BatchNorm1d(9).eval()
    layer.running_mean.fill_(2.0), layer.running_var.fill_(4.0)
    check_layer(layer, layer, lambda own, x: (x - 2) / (4 + 1e-5) ** 0.5 * own["weight"] + own["bias"], (52, 9))
    with pytest.raises(ValueError, match="more than one value for each channel"):
        layer.train()(rc.zeros(1, 9))
    with pytest.raises(ValueError, match=r"\[batch, 9, ...\], got \(4, 5, 9\)"):
        layer(rc.zeros(4, 5, 9))


def gru(own, name, x, h):
    states = []
    for step in x:
        i = np.split(step @ own[f"weight_ih_{name}"].T + own.get(f"bias_ih_{name}", 0), 3, -1)
        s = np.split(h @ own[f"weight_hh_{name}"].T + own.get(f"bias_hh_{name}", 0), 3, -1)
        reset, keep = reference.sigmoid(i[0] + s[0]), reference.sigmoid(i[1] + s[1])
        h = (1 - keep) * np.tanh(i[2] + reset * s[2]) + keep * h
        states.append(h)
    return np.stack(states)


@pytest.mark.parametrize(("batch", "steps", "hidden"), [(1, 1, 1), (37, 9, 52), (5, 20, 9)])
def test_gru(schedule, batch, steps, hidden):
    layer = nn.GRU(5, hidden, bias=hidden > 1, batch_first=True)

    def expected(own, x):
        return gru(own, "l0", x.swapaxes(0, 1), np.zeros((batch, hidden))).swapaxes(0, 1)

    check_layer(layer, lambda x: layer(x)[0], expected, (batch, steps, 5))


def test_a_deep_bidirectional_gru_from_a_given_state(schedule):
    layer = nn.GRU(5, 9, num_layers=2, bidirectional=True)

    def expected(own, x, start):
        last = []
        for n in range(2):
            ahead, back = gru(own, f"l{n}", x, start[2 * n]), gru(own, f"l{n}_reverse", x[::-1], start[2 * n + 1])
            x = np.concatenate([ahead, back[::-1]], -1)
            last += [ahead[-1], back[-1]]
        return np.concatenate([x.ravel(), np.ravel(last)])

    check_layer(layer, lambda *x: rc.cat([y.flatten() for y in layer(*x)]), expected, (4, 5, 5), (4, 5, 9))


def multihead(own, x, memory, bias, prefix=""):
    """Two heads, batch first. Gives the output and the weights."""
    parts = zip(
        (x, memory, memory), *(np.split(own[f"{prefix}in_proj_{n}"], 3) for n in ("weight", "bias")), strict=True
    )
    q, k, v = ((a @ w.T + b).reshape(*a.shape[:2], 2, -1).swapaxes(1, 2) for a, w, b in parts)
    weights = reference.softmax(q @ k.swapaxes(2, 3) / q.shape[3] ** 0.5 + bias)
    mixed = (weights @ v).swapaxes(1, 2).reshape(x.shape)
    return mixed @ own[f"{prefix}out_proj.weight"].T + own[f"{prefix}out_proj.bias"], weights


PADDING = np.arange(9) >= np.array([[9], [4], [1]])
PADDING_BIAS = np.where(PADDING, -1e9, 0)[:, None, None]
FUTURE = np.triu(np.full((9, 9), -1e9), 1)


@pytest.mark.parametrize("need_weights", [False, True])
def test_cross_attention_with_padding(need_weights):
    layer = nn.MultiheadAttention(16, 2)

    def run(x, memory):
        memory = memory.transpose(0, 1)
        return layer(x.transpose(0, 1), memory, memory, rc.tensor(PADDING), need_weights)[0].transpose(0, 1)

    check_layer(layer, run, lambda own, x, memory: multihead(own, x, memory, PADDING_BIAS)[0], (3, 5, 16), (3, 9, 16))


@pytest.mark.parametrize("how", ["is_causal", "bool", "float"])
def test_every_way_to_say_causal_gives_the_same_weights(how):
    layer = nn.MultiheadAttention(16, 2, batch_first=True)
    masks = {"bool": rc.tensor(FUTURE < 0), "float": rc.tensor(FUTURE).repeat(6, 1, 1)}

    def run(x):
        return layer(x, x, x, attn_mask=masks.get(how), is_causal=how == "is_causal")[1]

    check_layer(layer, run, lambda own, x: multihead(own, x, x, FUTURE)[1].mean(1), (3, 9, 16))


@pytest.mark.parametrize("norm_first", [False, True])
def test_transformer_encoder_layer(norm_first):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, norm_first=norm_first).eval()

    def expected(own, x):
        def attend(x):
            return multihead(own, x, x, FUTURE + PADDING_BIAS, "self_attn.")[0]

        def feed(x):
            hidden = reference.leaky_relu(x @ own["linear1.weight"].T + own["linear1.bias"], 0)
            return hidden @ own["linear2.weight"].T + own["linear2.bias"]

        for block, name in ((attend, "norm1"), (feed, "norm2")):
            norm = own[f"{name}.weight"], own[f"{name}.bias"]
            x = x + block(reference.layer_norm(x, *norm)) if norm_first else reference.layer_norm(x + block(x), *norm)
        return x

    check_layer(layer, lambda x: layer(x, None, rc.tensor(PADDING), is_causal=True), expected, (3, 9, 16))


def test_an_encoder_has_its_own_copy_of_each_layer():
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True).eval()
    encoder, x = nn.TransformerEncoder(layer, 2), rc.randn(3, 9, 16)
    assert len(list(encoder.parameters())) == 2 * len(list(layer.parameters()))
    assert_close(encoder(x, is_causal=True), layer(layer(x, is_causal=True), is_causal=True))


@pytest.mark.parametrize("mask_shape", [(3, 1, 1, 9), (3, 2, 5, 9)])
def test_a_query_that_sees_no_key_gives_zeros(mask_shape, rng):
    mask = rng.random(mask_shape) < 0.7
    mask[1] = False

    def expected(q, k, v):
        return reference.softmax(q @ k.swapaxes(2, 3) / 8**0.5 - 1e9 * ~mask) * mask.any(-1, keepdims=True) @ v

    shapes = (3, 2, 5, 8), (3, 2, 9, 8), (3, 2, 9, 8)
    check(lambda *x: F.scaled_dot_product_attention(*x, rc.tensor(mask)), expected, *shapes)


def test_attention_pooling():
    layer = nn.AttentionPooling(7, 5, heads=2)

    def expected(own, x):
        scores = own["w2.weight"] @ np.tanh(own["w1.weight"] @ x.swapaxes(1, 2))
        return (reference.softmax(scores + PADDING_BIAS[:, 0]) @ x).reshape(3, 14)

    check_layer(layer, lambda x: layer(x, rc.tensor(PADDING)), expected, (3, 9, 7))


def test_summary_changes_nothing_and_lists_shapes_and_counts():
    model = nn.Sequential(nn.Conv1d(3, 8, 5), nn.ReLU(), nn.BatchNorm1d(8), nn.Flatten(), nn.Linear(128, 2))
    model[0].requires_grad_(False)
    rows = [" ".join(line.split()) for line in nn.summary(model, rc.randn(4, 3, 20)).splitlines()]
    assert rows[1:3] == ["0 Conv1d [4, 8, 16] 128", "1 ReLU [4, 8, 16] 0"]
    assert rows[-2:] == ["4 Linear [4, 2] 258", "Sequential: 402 parameters, 274 trainable"]
    assert model.training and model[2].num_batches_tracked.item() == 0 and "forward" not in vars(model)


def test_init_through_apply_and_a_module_dict():
    model = nn.ModuleDict({"wide": nn.Conv1d(50, 100, 4), "tall": nn.Linear(9, 52)})
    model.apply(lambda module: hasattr(module, "bias") and nn.init.zeros_(module.bias))
    assert list(model) == ["wide", "tall"] and not model["tall"].bias.any()
    for fill, variance in [
        (nn.init.kaiming_normal_, 2 / 200),
        (nn.init.kaiming_uniform_, 2 / 200),
        (nn.init.xavier_normal_, 2 / 600),
        (nn.init.xavier_uniform_, 2 / 600),
    ]:
        assert fill(model["wide"].weight).numpy().var() == pytest.approx(variance, rel=0.05)
    weight = nn.init.orthogonal_(model["tall"].weight).numpy()
    assert_close(weight.T @ weight, np.eye(9))


def test_replay_gives_the_same_bits_with_running_statistics_dropout_and_a_gru():
    def train(wrap):
        rc.manual_seed(0)
        front = nn.Sequential(nn.Conv1d(5, 6, 3), nn.BatchNorm1d(6), nn.Dropout(), nn.MaxPool1d(2), nn.Transpose())
        model, series = nn.ModuleList([front, nn.GRU(6, 9, batch_first=True)]), rc.randn(100, 5)
        sgd = rc.optim.SGD(model.parameters(), 0.1, momentum=0.9)

        @wrap
        def accumulate():
            x = rc.windows(series, rc.randint(80, (5,)), 20).mT
            model[1](front(x))[1].sum().backward()

        update = wrap(lambda: (sgd.step(), sgd.zero_grad()))
        for number in range(9):
            accumulate()
            if number % 3 == 2:
                update()
        return {name: value.tolist() for name, value in model.state_dict().items()}

    assert train(rc.replay) == train(lambda function: function)
