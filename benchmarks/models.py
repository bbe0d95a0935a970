"""Train four ordinary models beside eager float32 PyTorch (TF32 off, fused Adam), from the same source and weights.

    python benchmarks/models.py [--device gpu] [--only GRU] [--profile]

The loss must follow PyTorch's over 20 steps. Then a step is timed under rc.replay, without it, and in PyTorch.
"""

import numpy as np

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


MODELS = {"MLP": mlp, "dilated convolutions": convolution_net, "GRU": gru, "causal transformer": transformer}


def trainer(side, build, replay=False):
    """The model, and a function that takes one step and returns the loss."""
    side.lib.manual_seed(0)
    model, loss_function, *arrays = build(side, np.random.default_rng(0))
    batch, model = [side.lib.tensor(array, device=side.device) for array in arrays], model.to(side.device)
    adam = side.lib.optim.Adam(model.parameters(), 1e-3, **({} if side.lib is rc else {"fused": True}))

    def step(x, y):
        adam.zero_grad()
        loss = loss_function(model(x), y)
        loss.backward()
        adam.step()
        return loss.detach()

    run = rc.replay(step) if replay else step
    return model, lambda: run(*batch)


def main():
    options, ours, theirs = sides.start(__doc__)
    print("| ms a step | replay | eager | PyTorch | replay's speed-up | eager's time ratio | launches | loss error |")
    print("|---" * 8 + "|")
    for name, build in MODELS.items():
        if not any(text in name for text in options.only):
            continue
        (model, replayed), (_, eager) = trainer(ours, build, replay=True), trainer(ours, build)
        contenders, error = [(replayed, ours.wait), (eager, ours.wait)], np.nan
        if theirs:
            peer, peer_step = trainer(theirs, build)
            sides.copy_weights(model, peer, theirs.lib)
            contenders.append((peer_step, theirs.wait))
            losses = np.array([[step().item() for step, _ in contenders] for _ in range(CHECKED_STEPS)])
            error = np.linalg.norm(losses[:, 0] - losses[:, 2]) / np.linalg.norm(losses[:, 2])
            assert error < 1e-2 and np.array_equal(losses[:, 0], losses[:, 1]), f"the losses part ways: {losses}"
        fast, plain, peer_time, *_ = *sides.race(contenders, 4 * options.seconds), np.nan
        profile = sides.profile(replayed)
        cells = [f"{1e3 * seconds:.2f}" for seconds in (fast, plain, peer_time)]
        cells += [f"{peer_time / fast:.2f}", f"{plain / peer_time:.2f}", str(len(profile.events)), f"{error:.0e}"]
        print(f"| {name} | {' | '.join(cells)} |", f"\n\n{profile}\n" * options.profile, flush=True)


if __name__ == "__main__":
    main()
