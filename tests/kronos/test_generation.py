"""Generation runs the model's own layers, in few launches."""

import functools
import operator

import numpy as np
import pytest

import rmat_cl as rc
from rmat_cl import nn
from rmat_cl.fusion.merging import make_persistent
from rmat_cl.launch.tuning import following
from rmat_cl.nn import functional as F
from rmat_cl.runtime.recording import Recording, recording_into
from rmat_models.kronos import Kronos, KronosPredictor, KronosTokenizer, finetune
from rmat_models.kronos.caching import Planner
from rmat_models.kronos.decoding import CachedDecoder
from rmat_models.kronos.generation import Generator
from rmat_models.kronos.model import DependencyLayer
from rmat_models.kronos.request import Request
from stalls import report_stall, stall_persistent_kernels


@pytest.mark.parametrize("paths", [1, 3])
def test_a_step_is_few_launches_and_on_a_gpu_one_kernel(tiny, schedule, paths):
    paths = min(paths, schedule.units)  # more would be sampled by smaller work-groups
    model = Kronos.from_pretrained(tiny / "model")
    tokenizer = KronosTokenizer.from_pretrained(tiny / "tokenizer")
    plan = Planner(32).plan(tokenizer, model)
    decoder = CachedDecoder(tokenizer, model, 32, Request(1, 9, 3, paths, 1.0, 0, 0.9), plan)
    decoder.steps.fill_(-1)
    decoder.latest.zero_()
    for x in (decoder.times, *(part for cache in decoder.caches for part in cache)):
        x.zero_()
    uncrowded = {"cached_attention.crowded_group": 256}  # as where each head has a compute unit
    with rc.no_grad(), following(schedule, uncrowded), recording_into(recording := Recording()):
        decoder._step()
    (segment,) = recording.segments
    assert len(segment.launches) == 5 * model.n_layers + 9
    make_persistent(recording)
    assert schedule.is_cpu or [launch.kernel.name for launch in segment.launches] == ["persistent"]


CONTEXT = 16


def test_stock_networks_use_caches_and_forks(generator):
    plan = Planner(CONTEXT).plan(generator.tokenizer, generator.model)
    assert plan == (((2, 52), (2, 52)), True)


def greedy_by_forward(tokenizer, model, bars, stamps):
    """[series, horizon, 6] from nothing but `encode`, `forward` and `decode`."""
    lookback = bars.shape[1]
    with rc.no_grad():
        tokens = np.stack([ids.numpy() for ids in tokenizer.encode(rc.tensor(bars), half=True)])
        for end in range(lookback, stamps.shape[1]):
            window = [rc.tensor(x[:, :end][:, -CONTEXT:]) for x in (*tokens, stamps)]
            s1 = model(*window, window[0][:, -1:])[0].numpy().argmax(-1)
            s2 = model(*window, rc.tensor(s1))[1].numpy().argmax(-1)
            tokens = np.concatenate([tokens, [s1, s2]], 2).astype(np.int32)
        decoded = tokenizer.decode([rc.tensor(ids[:, -CONTEXT:]) for ids in tokens], half=True)
    return decoded.numpy()[:, lookback - stamps.shape[1] :]


class Around(nn.Module):
    """change(layer(x), x)."""

    def __init__(self, layer, change):
        self.layer = layer
        self.change = change

    def forward(self, x, *more):
        return self.change(self.layer(x, *more), x)


class Adapter(nn.Module):
    def __init__(self, layer):
        self.layer = layer
        self.down = nn.Parameter(rc.randn(4, layer.in_features) * layer.in_features**-0.5)
        self.up = nn.Linear(4, layer.out_features, bias=False)

    def forward(self, x):
        y = self.layer(x)
        y += 2 * self.up(x @ self.down.T)
        return y


def around(change):
    return lambda layer: Around(layer, change)


def subclassed(change):
    def replace(layer):
        class Changed(type(layer)):
            def forward(self, *inputs):
                return change(super().forward(*inputs), inputs[0])

        layer.__class__ = Changed
        return layer

    return replace


def patched(layer):
    forward = layer.forward
    layer.forward = lambda x: -forward(x)
    return layer


def hooked(layer):
    layer.register_forward_hook(lambda layer, inputs, y: -y)
    return layer


def negated(y, x):
    return -y


def own_norm(y, x):
    return -x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt()


def own_attention(y, x):
    heads = F.rope(x.unflatten(2, (2, -1)), rc.ones(x.shape[2] // 4))
    return y - 3 * F.attention(heads, heads, heads, causal=True).flatten(2)


def strong_attention(width):
    return Around(nn.RoPEAttention(width, 2), lambda y, x: x + 30 * y)


def after_attention(layer):
    return nn.Sequential(strong_attention(layer.in_features), layer)


def by_position(y, x):
    return y * rc.linspace(1, -1, CONTEXT)[: x.shape[1], None]


# The layer's path, what takes its place, and whether caches and forks stay in use.
REPLACEMENTS = [
    ("model.transformer.0.self_attn.v_proj", Adapter, True),
    ("model.transformer.1.self_attn.k_proj", patched, True),
    ("model.transformer.1.self_attn.out_proj", subclassed(negated), True),
    ("model.transformer.0.ffn.w1", Adapter, True),
    ("model.transformer.0.ffn", subclassed(lambda y, x: y - 3 * rc.cat(x.chunk(2, -1)[::-1], -1)), True),
    ("model.transformer.0.norm1", around(own_norm), True),
    ("model.transformer.0.self_attn", subclassed(lambda y, x: -3 * y), True),
    ("model.transformer.1.self_attn", lambda _: nn.RoPEAttention(104, 4), True),
    ("model.transformer.0", lambda block: nn.Sequential(block, block), True),
    ("model.transformer.1", lambda _: nn.Identity(), True),
    ("model.norm", around(negated), True),
    ("model.embedding.emb_s2", around(negated), True),
    ("model.embedding.emb_s1", around(negated), True),
    ("model.embedding.fusion_proj", Adapter, True),
    ("model.embedding", subclassed(negated), True),
    ("model.time_emb.hour_embed", around(lambda y, x: 100 * y), True),
    ("model.dep_layer.cross_attn.q_proj", around(lambda y, x: -300 * y), True),
    ("model.dep_layer.cross_attn.v_proj", around(lambda y, x: -30 * y), True),
    ("model.dep_layer.norm", patched, True),
    ("model.head.proj_s1", Adapter, True),
    ("model.head.proj_s2", patched, True),
    ("tokenizer.encoder.0.ffn", around(lambda y, x: y - x.cumsum(1)), True),
    ("tokenizer.decoder.0.self_attn.q_proj", Adapter, True),
    ("tokenizer.head", Adapter, True),
    ("model.transformer.0.ffn", around(lambda y, x: y - x.cumsum(1)), False),
    ("model.transformer.0.ffn.w2", around(lambda y, x: 9 * y.roll(1, 1)), False),
    ("model.transformer.1.self_attn", around(own_attention), False),
    ("model.transformer.0", around(by_position), False),
    ("model.transformer.1.norm2", around(lambda y, x: y * (1 - x.shape[1])), False),
    ("model.time_emb", around(lambda y, x: -9 * y.cumsum(1)), False),
    ("model.dep_layer", around(negated), False),
    ("model.head.proj_s2", hooked, False),
    ("model.head.proj_s1", after_attention, False),
    ("model.time_emb", lambda layer: nn.Sequential(layer, strong_attention(104)), False),
    ("tokenizer.head", after_attention, False),
    ("model", subclassed(lambda logits, _: (-logits[0], logits[1])), False),
    ("tokenizer.decoder.0", around(lambda y, x: y + x.mean(1, keepdim=True)), False),
]


@pytest.fixture
def generator(tiny):
    tokenizer = KronosTokenizer.from_pretrained(tiny / "tokenizer")
    return Generator(tokenizer, Kronos.from_pretrained(tiny / "model"), CONTEXT)


def replace_layer(generator, path, replace):
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, generator)
    setattr(owner, name, replace(getattr(owner, name)))


@pytest.fixture
def inputs(rng):
    """Two series. Of their six steps, three are cached and two slide."""
    bars = rng.normal(size=(2, CONTEXT - 3, 6)).astype(np.float32)
    stamps = rng.integers(0, 7, (2, CONTEXT + 3, 5), np.int32)
    return bars, stamps, np.arange(2, dtype=np.uint64)


@pytest.mark.slow_on_cpu
@pytest.mark.parametrize(("path", "replace", "cached"), REPLACEMENTS)
def test_generation_follows_a_replaced_layer(generator, inputs, caplog, path, replace, cached):
    before = generator.generate(*inputs, paths=2, top_k=1)
    replace_layer(generator, path, replace)
    expected = greedy_by_forward(generator.tokenizer, generator.model, *inputs[:2])
    assert not np.allclose(before[:, 0], expected, atol=1e-3)
    for _ in range(2):
        found = generator.generate(*inputs, paths=2, top_k=1)
        np.testing.assert_allclose(found, np.stack([expected] * 2, 1), rtol=1e-4, atol=1e-4)
    assert caplog.text.count("whole window") == (0 if cached else 1)


@pytest.mark.parametrize("kind", [nn.SwiGLU, nn.RMSNorm, DependencyLayer])
def test_generation_follows_a_patched_class(generator, inputs, monkeypatch, kind):
    forward = kind.forward
    monkeypatch.setattr(kind, "forward", functools.wraps(forward)(lambda *x: -forward(*x)))
    expected = greedy_by_forward(generator.tokenizer, generator.model, *inputs[:2])
    found = generator.generate(*inputs, paths=2, top_k=1)
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["model.transformer.0.ffn.w1", "model.head.proj_s1", "tokenizer.head"])
def test_generation_runs_hooks_until_they_are_removed(generator, inputs, name):
    before = generator.generate(*inputs, paths=1, top_k=1)
    with operator.attrgetter(name)(generator).register_forward_hook(lambda layer, x, y: -y):
        expected = greedy_by_forward(generator.tokenizer, generator.model, *inputs[:2])
        found = generator.generate(*inputs, paths=1, top_k=1)
    np.testing.assert_allclose(found[:, 0], expected, rtol=1e-4, atol=1e-4)
    assert not np.allclose(found, before)
    np.testing.assert_array_equal(generator.generate(*inputs, paths=1, top_k=1), before)


def test_whole_windows_draw_the_paths_that_caches_do(generator, inputs):
    cached = generator.generate(*inputs, paths=3, top_p=0.9)
    replace_layer(generator, "model.dep_layer", around(lambda y, x: y))
    reports = []
    with rc.profile() as profile:
        plain = generator.generate(*inputs, paths=3, top_p=0.9, progress=lambda *x: reports.append(x))
    np.testing.assert_allclose(plain, cached, atol=1e-4)
    assert list(profile.unfused) == ["KV cache: DependencyLayer.forward was replaced"]
    assert reports[-1] == (6, 6)


@pytest.mark.parametrize("name", ["emb_s1", "emb_s2", "fusion_proj"])
def test_the_token_embedding_calls_and_trains_a_replaced_part(generator, name):
    embedding = generator.model.embedding
    ids = rc.randint(0, 1024, (2, 1, 5))
    before = embedding(*ids).numpy()
    gain = nn.Parameter(rc.ones(()))
    setattr(embedding, name, Around(getattr(embedding, name), lambda y, x: gain * y))
    y = embedding(*ids)
    np.testing.assert_allclose(y.numpy(), before, atol=1e-5)
    y.square().sum().backward()
    assert gain.grad.item() != 0


def test_embeddings_follow_replaced_layers(generator, bars):
    predictor = KronosPredictor(generator.model, generator.tokenizer, max_context=CONTEXT)
    stock = predictor.embeddings(bars[:20], stride=8)
    replace_layer(generator, "model.norm", around(negated))
    np.testing.assert_array_equal(predictor.embeddings(bars[:20], stride=8), -stock)
    replace_layer(generator, "tokenizer.encoder.0.self_attn.v_proj", around(lambda y, x: -9 * y))
    assert not np.allclose(predictor.embeddings(bars[:20], stride=8), -stock, atol=1e-2)


def test_fine_tuning_trains_an_adapter_alone(generator, bars, tmp_path):
    model = generator.model.requires_grad_(False)
    replace_layer(generator, "model.transformer.0.self_attn.v_proj", Adapter)
    predictor = KronosPredictor(model, generator.tokenizer, max_context=CONTEXT)
    result = finetune(predictor, bars, tmp_path, steps=10, batch_size=4, horizon=8, lr=1e-2)
    assert result.best_step > 0
    tuned = rc.load_arrays(tmp_path / "model.safetensors")
    changed = [name for name, x in model.state_dict().items() if (x.numpy() != tuned[name]).any()]
    assert [name.partition("v_proj.")[2] for name in changed] == ["down", "up.weight"]
    model.load_state_dict(tuned)


def test_a_forecast_survives_a_stalled_persistent_kernel(generator, rng, monkeypatch):
    device = generator.model.device
    bars = rng.normal(size=(1, 9, 6)).astype(np.float32)
    inputs = bars, np.zeros((1, 13, 5), np.int32), np.zeros(1, np.uint64)
    expected = generator.generate(*inputs, paths=1)
    stall_persistent_kernels(device, monkeypatch)
    if not device.has_ptx:  # it has no persistent step that could report one
        report_stall(device)
    fresh = Generator(generator.tokenizer, generator.model, CONTEXT)
    for _ in range(2):  # the second takes the persistent kernel
        np.testing.assert_allclose(fresh.generate(*inputs, paths=1), expected, atol=1e-5)
    assert device.has_stalled
