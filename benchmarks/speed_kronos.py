"""The Kronos rows of speed.py: sampled paths from DataFrames, with published shapes and seeded random weights."""

import copy
import functools
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rmat_cl as rc
from rmat_models.bars import future_times, synthetic_bars
from rmat_models.kronos import Kronos, KronosPredictor, KronosTokenizer, hub
from rmat_models.kronos.generation import Generator

TOP_P = 0.9
SHARED = {"s1_bits": 10, "s2_bits": 10, "ffn_dropout_p": 0.0, "attn_dropout_p": 0.0, "resid_dropout_p": 0.0}
TOKENIZER = {"d_in": 6, "d_model": 256, "n_heads": 4, "ff_dim": 512, "n_enc_layers": 4, "n_dec_layers": 4}
QUANTISER = {"beta": 0.05, "gamma0": 1.0, "gamma": 1.1, "zeta": 0.05, "group_size": 4}


@functools.cache
def checkpoint(size):
    """A temporary folder with `model` and `tokenizer` in it."""
    rc.manual_seed(0)
    folder = tempfile.TemporaryDirectory()
    KronosTokenizer(**TOKENIZER, **QUANTISER, **SHARED).save_pretrained(Path(folder.name, "tokenizer"))
    model = Kronos(**hub.PUBLISHED[f"NeoQuasar/Kronos-{size}"].sizes, **SHARED, token_dropout_p=0.0, learn_te=True)
    with rc.no_grad():  # upstream's scale for tables; at ours the embedding would drown the blocks
        for table in (*model.time_emb.parameters(), model.embedding.emb_s1.weight, model.embedding.emb_s2.weight):
            table *= model.d_model**-0.5
    model.save_pretrained(Path(folder.name, "model"))
    return folder


class PeerGenerator:
    """The tuned peer in the place of our generator, so that both sides pay for the same preparation."""

    def __init__(self, forecast, model):
        self.forecast, self.model = forecast, model

    def bytes_per_series(self, *sizes):
        return 1

    def generate(self, bars, stamps, *seeds, **settings):
        import torch

        with torch.no_grad():
            return self.forecast(torch.from_numpy(bars), torch.from_numpy(stamps).long()).numpy()


@dataclass(frozen=True)
class KronosRow:
    lookback: int
    horizon: int
    paths: int = 1
    series: int = 1
    size: str = "small"

    def __str__(self):
        return f"Kronos-{self.size} {self.lookback}, {self.horizon}, {self.paths}, {self.series}"

    def work(self):
        """Stages of (floating-point operations, bytes of weights and caches), for the floor."""
        published = hub.PUBLISHED[f"NeoQuasar/Kronos-{self.size}"]

        def stage(sizes, layers, rows, seen, cached=0):
            width = sizes["d_model"]
            weights = layers * width * (4 * width + 3 * sizes["ff_dim"])
            operations = self.series * rows * (2 * weights + 4 * layers * width * seen)
            return operations, 4 * (weights + 2 * layers * width * self.series * cached)

        model = functools.partial(stage, published.sizes, published.sizes["n_layers"])
        context, history = published.context, min(self.lookback, published.context)
        stages = [stage(TOKENIZER, 3, self.lookback, self.lookback / 2), model(history, history / 2)]
        for done in range(1, self.horizon):
            if self.lookback + done <= context:
                stages.append(model(self.paths, history + done, history + self.paths * done))
            else:
                stages.append(model(context + (self.paths - 1) * done, context / 2))
        return [*stages, stage(TOKENIZER, 3, history + self.paths * self.horizon, history / 2)]

    def contenders(self, options):
        folder = Path(checkpoint(self.size).name)
        predictor = KronosPredictor.from_pretrained(folder)
        frames = [synthetic_bars(self.lookback, seed=seed) for seed in range(self.series)]
        rng = np.random.default_rng(0)
        bars = rng.standard_normal((self.series, self.lookback, 6), np.float32)
        stamps = rng.integers(1, 7, (self.series, self.lookback + self.horizon, 5), np.int32)
        arrays = bars, stamps, np.arange(self.series, dtype=np.uint64)
        generator = Generator(predictor.tokenizer, predictor.model, predictor.max_context)

        def from_frames(predictor):
            return [one.paths for one in predictor.forecast(frames, self.horizon, self.paths, self.lookback, seed=0)]

        found = {
            "ours": lambda: from_frames(predictor),
            "ours from arrays": lambda: generator.generate(*arrays, paths=self.paths, top_p=TOP_P),
        }
        if options.ours:
            return found

        import torch

        from peers import kronos_torch

        networks = [kronos_torch.Network(folder / part, options.torch_device) for part in ("tokenizer", "model")]

        @torch.no_grad()
        def peer(top_p):
            sizes = self.lookback, self.horizon, self.paths, self.series
            return PeerGenerator(
                kronos_torch.Forecast(*networks, *sizes, top_p, predictor.max_context), predictor.model
            )

        generator.generate(*arrays, paths=self.paths, top_k=1)  # check a later forecast, like those that are timed
        with torch.compiler.set_stance("force_eager"):
            errors = abs(generator.generate(*arrays, paths=self.paths, top_k=1) - peer(0).generate(*arrays))
        agreeing = (errors.reshape(self.series, -1).max(1) < 1e-3).mean()
        assert agreeing >= 0.9, f"only {agreeing:.0%} of greedy forecasts agree"  # a near tie may flip a token

        tuned = copy.copy(predictor)
        tuned._generator = peer(TOP_P)
        found |= {"tuned": lambda: from_frames(tuned), "tuned from arrays": lambda: tuned._generator.generate(*arrays)}
        if options.upstream and self.size == "small":
            found["plain"] = self.upstream(folder, frames, options.torch_device)
        return found

    def upstream(self, folder, frames, device):
        import model as upstream

        warnings.filterwarnings("ignore", module="model")
        network = upstream.Kronos.from_pretrained(folder / "model").eval()
        tokenizer = upstream.KronosTokenizer.from_pretrained(folder / "tokenizer").eval()
        predictor = upstream.KronosPredictor(network, tokenizer, device=device)
        past = [frame.index.to_series() for frame in frames]
        future = [future_times(frame.index, self.horizon).to_series() for frame in frames]
        settings = {"top_p": TOP_P, "sample_count": self.paths, "verbose": False}
        return lambda: predictor.predict_batch(frames, past, future, self.horizon, **settings)
