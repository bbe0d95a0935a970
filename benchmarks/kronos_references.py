"""Store upstream Kronos's outputs for the tiny checkpoint, which the tests compare with.

python benchmarks/kronos_references.py
"""

from pathlib import Path

import model as upstream
import numpy as np
import torch
from model.kronos import calc_time_stamps
from safetensors.numpy import save_file
from torch.nn import functional as F

from rmat_models.bars import synthetic_bars

FIXTURES = Path(__file__).parent.parent / "tests/kronos/fixtures"
CONTEXT, HORIZON = 64, 8
LOOKBACKS = (48, 60, 80)  # all cached; sliding part of the way; longer than the context
GRADIENTS = ("transformer.0.norm1.weight", "dep_layer.cross_attn.q_proj.bias", "time_emb.weekday_embed.weight")


def stages(tokenizer, model, bars):
    """Each stage on one window, whose last HORIZON bars are predicted one at a time, as generation does."""
    values = bars.assign(amount=bars["volume"] * bars.iloc[:, :4].mean(axis=1)).to_numpy()
    lookback = values[:-HORIZON]
    x = torch.tensor(((values - lookback.mean(0)) / lookback.std(0)).clip(-5, 5), dtype=torch.float32)[None]
    stamps = torch.tensor(calc_time_stamps(bars.index.to_series()).to_numpy(np.int32))[None]
    z = tokenizer.embed(x)
    for block in tokenizer.encoder:
        z = block(z)
    s1, s2 = tokenizer.encode(x, half=True)

    s1_logits, s2_logits = [], []
    for end in range(len(lookback), len(values)):
        logits, hidden = model.decode_s1(s1[:, :end], s2[:, :end], stamps[:, :end])
        s1_logits.append(logits[0, -1])
        s2_logits.append(model.decode_s2(hidden, s1[:, end : end + 1])[0, -1])
    s1_logits, s2_logits = torch.stack(s1_logits), torch.stack(s2_logits)
    loss = (F.cross_entropy(s1_logits, s1[0, -HORIZON:]) + F.cross_entropy(s2_logits, s2[0, -HORIZON:])) / 2
    loss.backward()
    return {
        "normalised": x,
        "stamps": stamps,
        "latents": tokenizer.quant_embed(z),
        "s1": s1.int(),
        "s2": s2.int(),
        "ids": tokenizer.encode(x).int(),
        "decoded": tokenizer.decode([s1, s2], half=True),
        "hidden": hidden,
        "s1_logits": s1_logits,
        "s2_logits": s2_logits,
        "loss": loss[None],
        **{f"gradient.{name}": model.get_parameter(name).grad for name in GRADIENTS},
    }


def tokenizer_training(tokenizer, x):
    """The loss of upstream's finetune/train_tokenizer.py, and the gradients of the small tensors."""
    (coarse, fine), quantiser_loss, codes, _ = tokenizer(x)
    loss = (F.mse_loss(coarse, x) + F.mse_loss(fine, x) + quantiser_loss) / 2
    tokenizer.zero_grad()
    loss.backward()
    stored = {"loss": loss[None], "quantiser_loss": quantiser_loss[None], "codes": codes}
    for name, weight in tokenizer.named_parameters():
        if weight.numel() < 2000:
            stored[f"gradient.{name}"] = weight.grad
    return {f"tokenizer.{name}": value.detach().numpy() for name, value in stored.items()}


def main():
    tokenizer = upstream.KronosTokenizer.from_pretrained(FIXTURES / "tiny/tokenizer").eval()
    model = upstream.Kronos.from_pretrained(FIXTURES / "tiny/model").eval()
    bars = synthetic_bars(max(LOOKBACKS) + HORIZON, seed=7).drop(columns="spread")
    stored = {"bars": bars.to_numpy(), "seconds": bars.index.as_unit("s").asi8}
    stored |= {name: value.detach().numpy() for name, value in stages(tokenizer, model, bars[:CONTEXT]).items()}

    stored |= tokenizer_training(tokenizer, torch.tensor(stored["normalised"]).reshape(2, -1, 6))

    predictor = upstream.KronosPredictor(model, tokenizer, device="cpu", max_context=CONTEXT)
    times = bars.index.to_series()
    for lookback in LOOKBACKS:
        past, future = times[:lookback], times[lookback : lookback + HORIZON]
        greedy = predictor.predict(bars[:lookback], past, future, HORIZON, top_k=1, top_p=1.0, verbose=False)
        stored[f"greedy.{lookback}"] = greedy.to_numpy()
    save_file({name: np.ascontiguousarray(value) for name, value in stored.items()}, FIXTURES / "upstream.safetensors")


if __name__ == "__main__":
    main()
