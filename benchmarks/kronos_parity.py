"""Compare tokens and greedy forecasts with upstream Kronos's. Exits with 1 if any differ.

    python benchmarks/kronos_parity.py                            # the published shapes, with seeded random weights
    python benchmarks/kronos_parity.py --checkpoint tuned         # a folder with its tokenizer
    python benchmarks/kronos_parity.py --checkpoint DIR --bars EURUSD_H1.csv --greedy stored.csv

Upstream loads the weights after we have loaded and saved them, so both directions are checked.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import model as upstream
import numpy as np
import pandas as pd
import torch

import rmat_cl as rc
from rmat_models.bars import read_bars, synthetic_bars
from rmat_models.kronos import KronosPredictor, hub

COLUMNS = ["open", "high", "low", "close", "volume"]
TOLERANCE = 1e-3  # of the window's deviation
DOUBTFUL_LATENT = 1e-4  # rounding may flip a bit this near zero
NO_DROPOUT = {"ffn_dropout_p": 0.0, "attn_dropout_p": 0.0, "resid_dropout_p": 0.0}
BITS = {"s1_bits": 10, "s2_bits": 10}


def save_random(name, folder):
    """A published model's shapes with seeded random weights, made and saved by upstream."""
    torch.manual_seed(0)
    sizes = {"d_in": 6, "d_model": 256, "n_heads": 4, "ff_dim": 512, "n_enc_layers": 4, "n_dec_layers": 4}
    quantiser = {"beta": 0.05, "gamma0": 1.0, "gamma": 1.1, "zeta": 0.05, "group_size": 4}
    upstream.KronosTokenizer(**sizes, **quantiser, **BITS, **NO_DROPOUT).save_pretrained(folder / "tokenizer")
    learned_times = not name.endswith("mini")  # one of the three checks the fixed tables
    model = upstream.Kronos(
        **hub.PUBLISHED[name].sizes, **BITS, **NO_DROPOUT, token_dropout_p=0.0, learn_te=learned_times
    )
    model.save_pretrained(folder / "model")


def load_upstream(ours, folder):
    ours.model.save_pretrained(folder / "model")
    ours.tokenizer.save_pretrained(folder / "tokenizer")
    model = upstream.Kronos.from_pretrained(folder / "model", strict=True).eval()
    tokenizer = upstream.KronosTokenizer.from_pretrained(folder / "tokenizer", strict=True).eval()
    return upstream.KronosPredictor(model, tokenizer, device="cpu", max_context=ours.max_context)


def with_amount(bars):
    return bars[COLUMNS].assign(amount=bars["volume"] * bars[COLUMNS[:4]].mean(axis=1))


def differing_tokens(ours, theirs, window):
    values = with_amount(window).to_numpy(np.float32)
    x = ((values - values.mean(0)) / (values.std(0) + 1e-5)).clip(-5, 5)[None]
    latents = []
    with theirs.tokenizer.quant_embed.register_forward_hook(lambda *call: latents.append(call[-1])):
        expected = theirs.tokenizer.encode(torch.tensor(x)).numpy()
    certain = latents[0].abs().amin(-1).numpy() >= DOUBTFUL_LATENT
    return int(np.sum((ours.tokenizer.encode(rc.tensor(x)).numpy() != expected) & certain))


def greedy(predictor, window, future):
    times = window.index.to_series(), pd.Series(future)
    return predictor.predict(window[COLUMNS], *times, len(future), top_k=1, top_p=1.0, verbose=False).to_numpy()


def report(label, ours, theirs, window, future, expected):
    error = np.max(np.abs(greedy(ours, window, future) - expected) / with_amount(window).std(ddof=0).to_numpy())
    tokens = differing_tokens(ours, theirs, window)
    passed = tokens == 0 and error <= TOLERANCE
    sizes = f"{len(window)} + {len(future)} bars"
    print(f"{label:24}{sizes:>15}   {tokens} tokens differ   error {error:.1e}   {'ok' if passed else 'FAILED'}")
    return passed


def compare(label, folder, bars, greedy_file):
    """Yields whether each case passed."""
    ours = KronosPredictor.from_pretrained(folder)
    with tempfile.TemporaryDirectory() as scratch:
        theirs = load_upstream(ours, Path(scratch))
    if greedy_file:
        stored = pd.read_csv(greedy_file, parse_dates=["last_bar", "time"])
        for (last_bar, lookback), rows in stored.groupby(["last_bar", "lookback"]):
            expected = rows[[*COLUMNS, "amount"]].to_numpy()
            yield report(label, ours, theirs, bars[:last_bar][-lookback:], rows["time"], expected)
        return
    for lookback, horizon in (128, 12), (ours.max_context - 1, 4):  # all cached, then partly sliding
        window, future = bars[:lookback], bars.index[lookback : lookback + horizon]
        yield report(label, ours, theirs, window, future, greedy(theirs, window, future))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--checkpoint", help="a predictor's folder, with its tokenizer")
    parser.add_argument("--bars", help="a bar file; synthetic bars by default")
    parser.add_argument("--greedy", help="upstream's stored forecasts: last_bar, lookback, time and the six columns")
    options = parser.parse_args()
    if options.device:
        rc.set_device(options.device)
    torch.set_grad_enabled(False)
    warnings.filterwarnings("ignore", module="model")
    bars = read_bars(options.bars) if options.bars else synthetic_bars(2100)

    print(rc.current_device().name)
    if options.checkpoint:
        results = list(compare(Path(options.checkpoint).name, options.checkpoint, bars, options.greedy))
    else:
        results = []
        for name in hub.PUBLISHED:
            with tempfile.TemporaryDirectory() as scratch:
                save_random(name, Path(scratch))
                results += compare(name, scratch, bars, None)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
