"""Time whole steps under rc.replay beside float32 PyTorch (TF32 off, fused Adam): in a CUDA graph, and eager.

    python benchmarks/models.py [--device gpu] [--only GRU] [--profile]

Both sides run the same source from the same weights, and must agree first: four ordinary models, Chronos-2, the default
trader, and published models, which corpus/__init__.py says how to install. On a CPU there are no graphs.
"""

import functools
import importlib.util

import numpy as np

import own_models
import rmat_cl as rc
import sides

CHECKED_STEPS = 20


def mlp(side, random):
    nn = side.nn
    hidden = [layer for inputs in (100, 256, 256) for layer in (nn.Linear(inputs, 256), nn.ReLU())]
    model = nn.Sequential(*hidden, nn.Linear(256, 10))
    return model, side.F.cross_entropy, random.standard_normal((128, 100), np.float32), random.integers(10, size=128)


def convolution_net(side, random):
    nn = side.nn

    class Dilated(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.head = nn.Conv1d(8, 48, 1), nn.Linear(48, 1)
            self.layers = nn.ModuleList(nn.Conv1d(48, 48, 3, padding=2**n, dilation=2**n) for n in range(6))

        def forward(self, x):
            x = self.first(x)
            for layer in self.layers:
                x = x + side.F.relu(layer(x))
            return self.head(x.mean(2))

    return Dilated(), side.F.mse_loss, *(random.standard_normal(shape, np.float32) for shape in [(32, 8, 200), (32, 1)])


def gru(side, random):
    nn = side.nn

    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.head = nn.GRU(8, 96, num_layers=2, batch_first=True), nn.Linear(96, 1)

        def forward(self, x):
            return self.head(self.gru(x)[0][:, -1])

    return (
        Recurrent(),
        side.F.mse_loss,
        *(random.standard_normal(shape, np.float32) for shape in [(64, 60, 8), (64, 1)]),
    )


def transformer(side, random):
    nn, tokens, words = side.nn, 100, 200
    future = side.lib.tensor(np.triu(np.ones((tokens, tokens), bool), 1), device=side.device)

    class Causal(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.positions = nn.Embedding(words, 128), nn.Parameter(side.lib.zeros(tokens, 128))
            settings = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
            self.layers = nn.ModuleList(nn.TransformerEncoderLayer(128, 4, 512, **settings) for _ in range(3))
            self.norm, self.head = nn.LayerNorm(128), nn.Linear(128, words)

        def forward(self, ids):
            x = self.words(ids) + self.positions
            for layer in self.layers:
                x = layer(x, future, is_causal=True)
            return self.head(self.norm(x)).flatten(0, 1)

    text = random.integers(words, size=(16, tokens + 1))
    return Causal(), side.F.cross_entropy, text[:, :-1], text[:, 1:].ravel()


def published(name, side, random):
    import corpus

    model, run = corpus.build(
        name, side.lib, side.device, corpus.Sizes(batch=32, steps=96, horizon=24, features=7, width=128)
    )
    return model, lambda: sum((y * y).mean() for y in run()), ()


def supervised(build, side, random):
    model, loss_function, *arrays = build(side, random)
    batch = [side.lib.tensor(array, device=side.device) for array in arrays]
    return model.to(side.device), lambda x, y: loss_function(model(x), y), batch


def trainer(side, build):
    """The model, a function that takes one step and returns the loss, and its arguments."""
    side.lib.manual_seed(0)
    model, loss_of, batch = build(side, np.random.default_rng(0))
    settings = {} if side.lib is rc else {"fused": True, "capturable": side.device == "cuda"}
    adam = side.lib.optim.Adam([x for x in model.parameters() if x.requires_grad], 1e-3, **settings)

    def step(*batch):
        adam.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        adam.step()
        return loss.detach()

    return model, step, batch


def training(build, ours, theirs, steps=CHECKED_STEPS):
    """Our step, PyTorch's and our batch. Losses must follow PyTorch's, and keep their bits under replay."""
    (model, step, batch), (_, plain, _) = trainer(ours, build), trainer(ours, build)
    contenders, peer = [functools.partial(rc.replay(step), *batch), functools.partial(plain, *batch)], None
    if theirs:
        twin, their_step, their_batch = trainer(theirs, build)
        sides.copy_weights(model, twin, theirs.lib)
        contenders.append(peer := functools.partial(their_step, *their_batch))
    losses = np.array([[contender().item() for contender in contenders] for _ in range(steps)])
    error = np.linalg.norm(losses[:, 0] - losses[:, -1]) / np.linalg.norm(losses[:, -1])
    assert error < 1e-2 and np.array_equal(losses[:, 0], losses[:, 1]), f"the losses part ways: {losses}"
    return step, peer, *batch


ORDINARY = {"MLP": mlp, "dilated convolutions": convolution_net, "GRU": gru, "causal transformer": transformer}
PUBLISHED = [f"neuralforecast/{name}" for name in ("NHITS", "PatchTST", "iTransformer", "TSMixer", "TiDE", "TCN")]
PUBLISHED += ["neuralforecast/NBEATS", "neuralforecast/DLinear", "qlib/ALSTM"]
ROWS = {name: functools.partial(training, functools.partial(supervised, build)) for name, build in ORDINARY.items()}
ROWS |= {"Chronos-2, forward": own_models.chronos, "default trader": own_models.trader}
ROWS |= {
    name: functools.partial(training, functools.partial(published, name), steps=4)
    for name in PUBLISHED
    if importlib.util.find_spec(name.partition("/")[0])
}


def contenders(row, ours, theirs):
    """(function, wait) by column."""
    step, peer, *batch = row(ours, theirs)
    found = {"replay": functools.partial(rc.replay(step), *batch), "plain": functools.partial(step, *batch)}
    for _ in range(6):  # trials, the recording, and compiling it
        found["replay"]()
    found = {name: (function, ours.wait) for name, function in found.items()}
    if theirs:
        found["eager"] = peer, theirs.wait
        found["PyTorch"] = sides.cuda_graph(peer) if theirs.device == "cuda" else peer, theirs.wait
    return found


def main():
    options, ours, theirs = sides.start(__doc__)
    print("| ms a step | replay | PyTorch | × | without replay | eager PyTorch | launches | without replay |")
    print("|---" + "|--:" * 7 + "|")
    for name, row in ROWS.items():
        if not any(text in name for text in options.only):
            continue
        found = contenders(row, ours, theirs)
        times = dict(zip(found, sides.race(list(found.values()), 4 * options.seconds), strict=True))
        profile, unfused = (sides.profile(found[column][0]) for column in ("replay", "plain"))
        cells = [f"{1e3 * times.get(column, np.nan):.3f}" for column in ("replay", "PyTorch", "plain", "eager")]
        cells.insert(2, f"{times.get('PyTorch', np.nan) / times['replay']:.2f}")
        cells += [str(len(profile.events)), str(len(unfused.events))]
        print(f"| {name} | {' | '.join(cells)} |", f"\n\n{profile}\n" * options.profile, flush=True)


if __name__ == "__main__":
    main()
