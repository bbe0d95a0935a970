"""Small cases of every kernel family, for test_oclgrind.py: `python kernel_cases.py CASE SCHEDULE OUT.npz`.

A case yields the tensors that it computed. Sizes are ragged, and just large enough for a second tile or work-group.
"""

import functools
import sys

import numpy as np

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.launch.tuning import following
from rmat_cl.nn import functional as F
from rmat_cl.runtime import memory, pool, program

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def normal(*shape):
    return rc.tensor(np.random.default_rng(shape).standard_normal(shape))


def both_ways(op, *shapes):
    """The op's value, and the gradient of each input and parameter."""
    rng = np.random.default_rng(0)
    inputs = [rc.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]
    result = op(*inputs)
    result.backward(normal(*result.shape))
    parameters = op.parameters() if isinstance(op, nn.Module) else []
    return [
        result,
        *(x.grad for x in inputs),
        *([rc.cat([x.grad.flatten() for x in parameters])] if parameters else []),
    ]


@case
def elementwise():
    yield from both_ways(lambda a, b: F.gelu(a * b), (3, 101), (101,))
    yield from both_ways(lambda a: rc.cat([a.tanh(), a.T[1:].exp()]), (20, 20))
    yield from both_ways(lambda a: F.binary_cross_entropy(a.sigmoid(), a.sin().square()), (37,))
    yield 3 ** rc.arange(9) // rc.arange(1, 10)
    x = normal(1031).requires_grad_()
    dropped = F.dropout(x, 0.3)
    dropped.sum().backward()
    yield dropped + x * (1 - x.grad)  # x again, whatever the mask, which differs between schedules
    yield from (rc.rand(259), rc.randn(259), rc.randint(7, (259,)), rc.arange(9) > 3)
    with following(rc.current_device(), {"elementwise.many": 1000}):
        yield (x > 0).long().add_(5)


@case
def sorting_and_fourier():
    yield from both_ways(lambda a: a.sort().values, (3, 21))
    yield from (normal(4200).topk(k).values for k in (3, 100))
    yield from both_ways(lambda a: rc.fft.irfft(rc.fft.rfft(a, dim=1) * 1j, 14, 1), (3, 120, 3))
    yield rc.fft.rfft(normal(2200)).abs()


@case
def radix_sort():
    choices = {"min_radix_length": 1, "min_radix_elements": 1, "radix_groups": 3, "radix_band": 2, "radix_items": 2}
    with following(rc.current_device(), {f"sort.{name}": value for name, value in choices.items()}):
        yield from both_ways(lambda a: a.sort().values, (2101,))
        yield (normal(2, 301) * 99).long().argsort(descending=True)
        yield from (normal(601) * 9).round().unique(return_counts=True)


@case
def reductions():
    yield from both_ways(lambda a: a.sum(0), (301, 9))
    yield from both_ways(lambda a: a.amax(-1), (9, 301))
    yield from both_ways(lambda a: a.mean(), (20_011,))
    yield from both_ways(lambda a: a.mean(0), (601, 9))
    yield from both_ways(lambda a: a.mean((0, 2)), (5, 3, 37))
    yield from both_ways(lambda a: a.max(1).values, (5, 301))
    yield normal(20_011).argmin()


@case
def rows():
    for width in (9, 52, 1031):
        yield from both_ways(F.softmax, (11, width))
        yield from both_ways(lambda x, w, b: F.layer_norm(x, w.shape, w, b), (11, width), (width,), (width,))
    yield from both_ways(lambda x: x.softmax(1), (2, 5, 19))
    yield from both_ways(lambda x, w: F.rms_norm(x, 52, w), (11, 52), (52,))
    yield from both_ways(lambda x: F.cross_entropy(x, rc.arange(11) * 3), (11, 37))


@case
def lookups():
    ids = rc.tensor(np.arange(70).reshape(7, 10) % 9)
    yield from both_ways(lambda table: F.embedding(ids, table), (9, 21))
    yield from both_ways(lambda x: x.gather(1, ids), (7, 11))
    yield from both_ways(lambda x, source: x.scatter_add(1, ids, source), (7, 11), (7, 10))
    yield F.sample(normal(1, 2, 301), rc.tensor([1]), top_k=40, top_p=0.9)


def assigned(x, ids, values):
    x = x * 1
    x[:, ids] = values
    return x


@case
def placing():
    ids = rc.tensor(np.arange(37) % 7 - 2)
    yield from both_ways(lambda x, values: assigned(x, ids, values), (3, 9, 5), (3, 37, 5))
    yield from both_ways(lambda x: x[x > 0], (301,))
    yield (normal(3, 1500) > 1).nonzero()
    yield rc.bucketize(normal(301), rc.linspace(-1, 1, 6))
    yield from both_ways(lambda x: F.interpolate(x, (7, 21), mode="bilinear"), (1, 5, 3, 19))


@case
def scans():
    yield from both_ways(lambda x: (1 + x / 20).cumprod(1), (3, 301))
    yield from both_ways(lambda x: x.cummax(1).values, (3, 301))
    with following(rc.current_device(), {"scan.min_part": 100}):  # a GPU cuts the rows into parts
        yield from both_ways(lambda x: x.cumsum(1) + (1 + x / 20).cumprod(1) + x.cummax(1).values, (3, 301))


@case
def linear_algebra():
    yield from both_ways(lambda a, b: rc.linalg.solve(a + 4 * rc.eye(5), b), (1, 5, 5), (1, 5, 19))
    yield rc.linalg.pinv(normal(3, 19))
    triangular = functools.partial(rc.linalg.solve_triangular, upper=True)
    yield from both_ways(lambda a, b: triangular(a + 4 * rc.eye(5), b), (2, 5, 5), (2, 5, 19))
    yield rc.linalg.cholesky(normal(2, 19, 19) + 20 * rc.eye(19))
    choices = {"panel": 4, "block_rows": 2, "max_whole_rows": 4, "min_bidiagonal_rows": 7}
    choices["group"] = 1 if rc.current_device().is_cpu else 32
    with following(rc.current_device(), {f"linalg.{name}": value for name, value in choices.items()}):
        yield from both_ways(lambda a, b: rc.linalg.solve(a + 12 * rc.eye(35).flip(0), b), (1, 35, 35), (1, 35, 1))
        yield rc.linalg.cholesky(normal(2, 11, 11) + 20 * rc.eye(11))
        yield rc.linalg.svdvals(normal(7, 9))


@case
def products():
    for rows, depth, columns in [(37, 21, 35), (36, 20, 40), (5, 601, 3), (1, 68, 37), (7, 68, 9)]:
        yield from both_ways(F.linear, (rows, depth), (columns, depth), (columns,))
    yield from both_ways(rc.matmul, (2, 9, 5), (2, 5, 7))
    with following(rc.current_device(), {"cpu_gemm.min_thin_batch": 2, "cpu_gemm.min_sparse_depth": 21}):
        yield from both_ways(rc.matmul, (2, 1, 19), (2, 19, 17))
        yield F.linear((normal(7, 21) - 1.5).relu(), normal(35, 21))
    yield from both_ways(lambda x, w, b: F.gram_linear(x, [w], [b])[0], (2, 37, 9), (9, 37), (9,))
    with following(rc.current_device(), {"watchdog.max_work": 1000}):  # large and medium tiles, launched in parts
        yield from (normal(2, rows, 21) @ normal(2, 21, columns) for rows, columns in [(64, 128), (64, 64)])


@case
def copies():
    yield from both_ways(lambda a, b: rc.cat([a, b, a], 1), (3, 37), (3, 5))
    yield from both_ways(lambda a, b: rc.cat([a, b], 1), (3, 8), (3, 12))
    yield normal(2, 37, 19).mT.contiguous()


@case
def replayed():
    """Joined elementwise ops, epilogues, and merged launches: the simulator counts as a GPU."""
    layers = nn.Sequential(nn.Linear(9, 6), nn.ReLU(), nn.LayerNorm(6))
    shift = normal(6)

    @rc.replay
    def step(x, y):
        layers.zero_grad()
        loss = F.mse_loss(layers(x) * shift + 1, y) + (x * x).sum(0).mean()
        loss = loss + ((x @ x.T).T + y[:, 1:]).amax()
        loss.backward()
        return loss.detach()

    for turn in range(3):
        yield step(normal(5, 9) + turn, normal(5, 6))
    yield rc.cat([x.grad.flatten() for x in layers.parameters()])


@case
def sequences():
    yield from both_ways(nn.Conv1d(3, 5, 3, stride=2, padding=1), (2, 3, 37))
    yield from both_ways(nn.Conv2d(2, 2, (3, 7), (1, 2), (1, 3), groups=2), (2, 2, 3, 37))
    yield from both_ways(lambda x: F.max_pool1d(x, 3, 2, 1) + F.avg_pool1d(x, 3, 2, 1), (2, 3, 37))
    yield from both_ways(lambda x: F.avg_pool1d(x, 5, 1, 2), (2, 3, 37))
    yield from both_ways(nn.BatchNorm1d(3), (5, 3, 7))
    yield from both_ways(nn.BatchNorm1d(9), (37, 9))
    yield from both_ways(nn.GroupNorm(3, 6), (3, 6, 37))
    yield from both_ways(lambda x: x.cumsum(1), (3, 301))
    gru = nn.GRU(3, 9, batch_first=True)
    yield from both_ways(lambda x: gru(x)[0], (3, 4, 3))
    lstm = nn.LSTM(3, 9)
    yield from both_ways(lambda x: rc.cat(lstm(x)[1]), (4, 2, 3))  # few sequences, so resident weights


@case
def attention():
    yield from both_ways(lambda q, k, v: F.attention(q, k, v, causal=True), *[(1, 70, 1, 9)] * 3)
    yield from both_ways(lambda q, k, v: F.attention(q, k, v, dropout_p=0.2), (1, 9, 1, 132), *[(1, 5, 1, 132)] * 2)
    yield F.attention(*[normal(1, 5 + 3 * 7, 2, 8)] * 3, causal=True, fork=F.Fork(5, 7))


@case
def rmat():
    yield from both_ways(nn.RMAT(9, 16, 37, 2, 1), (1, 37, 9))


@case
def transformer():
    block = nn.TransformerBlock(20, 2, 21)
    yield from both_ways(block, (1, 9, 20))
    with rc.no_grad():
        yield block(normal(2, 9, 20))


@case
def decoding():
    for series, paths, past, dim in [(2, 5, 37, 10), (1, 1, 301, 16)]:
        cache = F.Cache.empty(series, past, paths, 2, 1, dim)
        cache.fill(normal(series, past, 1, dim), normal(series, past, 1, dim).tanh())
        for step in range(2):
            q = normal(series, paths, 1, dim) + step
            yield F.cached_attention(q, cache, rc.tensor(step, rc.int32), (q.sin(), q.cos()))
    cache = F.Cache.empty(1, 70, 1, 0, 1, 68)
    cache.fill(normal(1, 70, 1, 68), normal(1, 70, 1, 68).tanh())
    with rc.no_grad():
        yield nn.project_onto(
            nn.Linear(68, 5), F.split_attention(normal(1, 1, 1, 68), cache).flatten(2), normal(1, 1, 5)
        )


@case
def persistent():
    # One head: more would crowd the one compute unit, and get smaller work-groups than the other kernels.
    block, cache = nn.TransformerBlock(64, 1, 64), F.Cache.empty(1, 9, 1, 1, 1, 64)
    step = rc.zeros(1, dtype=rc.int32)
    cache.fill(normal(1, 9, 1, 64), normal(1, 9, 1, 64))

    @rc.no_grad()
    def decode(x):
        with F.decoding(F.Positions(9), lambda q, k, v: F.cached_attention(q, cache, step, (k, v))):
            return block(x).softmax(-1)

    merged = rc.replay(decode, persistent=True)
    yield from (merged(normal(1, 1, 64) + shift) for shift in range(2))


@case
def optimizers():
    parameters = [normal(size).requires_grad_() for size in (1, 37, 2051)]
    for optimizer in (
        optim.AdamW(parameters, lr=0.1),
        optim.SGD(parameters, lr=0.1, momentum=0.9),
        optim.RMSprop(parameters, momentum=0.9),
    ):
        for parameter in parameters:
            parameter.grad = parameter.detach().sin()
        yield nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
    followers = [rc.zeros_like(parameter) for parameter in parameters]
    optim.soft_update(followers, parameters, 0.1)
    yield from followers


@case
def kronos():
    from rmat_models.bars import synthetic_bars
    from rmat_models.kronos import Kronos, KronosPredictor, KronosTokenizer

    shared = {"d_model": 8, "n_heads": 2, "ff_dim": 8, "s1_bits": 3, "s2_bits": 3}
    shared |= dict.fromkeys(["ffn_dropout_p", "attn_dropout_p", "resid_dropout_p"], 0)
    quantiser = {"beta": 0.05, "gamma0": 1, "gamma": 1.1, "zeta": 0.05, "group_size": 3}
    tokenizer = KronosTokenizer(d_in=6, n_enc_layers=2, n_dec_layers=2, **quantiser, **shared)
    model = Kronos(n_layers=1, token_dropout_p=0, learn_te=True, **shared)
    predictor = KronosPredictor(model, tokenizer, max_context=16)
    yield predictor.forecast(synthetic_bars(9), horizon=3, paths=2, seed=0).paths


@case
def trader():
    from rmat_models.bars import synthetic_bars
    from rmat_models.trader import Settings
    from rmat_models.trader.learning.buffer import EPISODE_LENGTH, ReplayBuffer
    from rmat_models.trader.learning.preparation import prepare
    from rmat_models.trader.market.simulator import ACTION_SIZE, Passes

    prepared = prepare(synthetic_bars(1500), Settings(window=2), None, None, own_encoder=False)
    simulator = prepared.environment.simulator
    buffer = ReplayBuffer(simulator, prepared.studied)
    passes = Passes(simulator, simulator.new_accounts(buffer.starts[:3]), EPISODE_LENGTH)
    passes.follow(np.random.default_rng(0).random((EPISODE_LENGTH, ACTION_SIZE), np.float32), first_rows=[0, 1, 2])
    buffer.add(passes)
    yield passes.journal()["balance"]
    yield from buffer.transitions(rc.tensor(buffer.starts[:5] + 7))


@case
def chart_conditions():
    from rmat_models.bars import synthetic_bars
    from rmat_models.trader import relative_features
    from rmat_models.trader.learning.chart import Chart, Rule
    from rmat_models.trader.learning.features import Scaler
    from rmat_models.trader.learning.measures import Measures
    from rmat_models.trader.learning.rule_search import RuleSearch

    table = relative_features(synthetic_bars(90)).dropna()
    scaler = Scaler.fit(table)
    measures = Measures(Chart([scaler]), scaler(table), window=4)
    rows = np.arange(3, len(table))
    search = RuleSearch(measures, rows, np.ones(len(rows), np.float32))
    search.aim_at(np.random.default_rng(0).standard_normal(len(rows), np.float32))
    for conditions in search.extensions((), measures.common[::40], 2):
        yield search.values(Rule(conditions))


@case
def faulty():
    """Two mistakes, to show that they would be caught."""
    source = "kernel void faulty(global int *x) { x[0] = get_local_id(0); x[get_local_id(0)] = 1; }"
    x = rc.zeros(3, dtype=rc.int32)
    rc.kernel_from_source(source, "faulty", group=4)(1, x)
    yield x


def run(name):
    rc.manual_seed(0)
    return [np.asarray(result) for result in CASES[name]()]


def expose_memory(device):
    """Give each tensor a buffer of its exact size, so that no overrun lands in a neighbour, and start it as NaN."""
    pool.MAX_IN_SLAB, memory.size_class = 0, lambda nbytes: max(nbytes, 1)
    take = device.pool.take

    def take_poisoned(size):
        block = take(size)
        device.write(block[0], 0, np.full(size, 0xFF, np.uint8))
        return block

    device.pool.take = take_poisoned


def main(name, schedule, out):
    expose_memory(rc.set_device("oclgrind", schedule))
    templates, render = set(), program.render
    program.render = lambda template, values: templates.add(template) or render(template, values)
    results = run(name)
    np.savez(out, sorted(templates), *results)


if __name__ == "__main__":
    main(*sys.argv[1:])
