"""Train PatchTST (Nie et al., 2023) on a bar file, as a PyTorch program would, with early stopping.

    python examples/patchtst.py EURUSD_H1.csv

It forecasts how much the next bars will move: their ranges and their bodies.
"""

import sys

import numpy as np

import rmat_cl as torch
from rmat_cl import nn
from rmat_cl.utils.data import DataLoader, TensorDataset
from rmat_models.bars import read_bars, usable_bars

LOOKBACK, HORIZON, PATCH, STRIDE, WIDTH = 96, 12, 16, 8, 32
MAX_BARS, MAX_EPOCHS, PATIENCE = 20_000, 30, 3


class PatchTST(nn.Module):
    """Each channel is normalised by its own window, cut into patches, and read by one shared transformer."""

    def __init__(self):
        super().__init__()
        patches = (LOOKBACK - PATCH) // STRIDE + 2
        self.pad = nn.ReplicationPad1d((0, STRIDE))
        self.embed = nn.Linear(PATCH, WIDTH)
        self.positions = nn.Parameter(torch.empty(patches, WIDTH).uniform_(-0.02, 0.02))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, 0.1, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(patches * WIDTH, HORIZON)

    def forward(self, x):  # [batch, channels, LOOKBACK] gives [batch, channels, HORIZON]
        deviation, mean = torch.std_mean(x, -1, keepdim=True)
        patches = self.pad((x - mean) / (deviation + 1e-5)).unfold(-1, PATCH, STRIDE)
        tokens = self.encoder(self.embed(patches.flatten(0, 1)) + self.positions)
        return self.head(tokens.flatten(1)).unflatten(0, x.shape[:2]) * deviation + mean


# Split by time before cutting windows, so that no bar is in two parts.
bars = usable_bars(read_bars(sys.argv[1])).iloc[-MAX_BARS:]
moves = np.stack([bars.high - bars.low, abs(bars.close - bars.open)], 1) / abs(bars.close.to_numpy()[:, None])
parts = np.split(moves, [int(0.7 * len(moves)), int(0.85 * len(moves))])
if len(parts[1]) <= LOOKBACK + HORIZON:
    sys.exit(f"{sys.argv[1]} has {len(bars)} bars, which are too few to train, validate and test on")
scale = parts[0].mean(0)  # of the training period alone


def loader(part, **options):
    windows = torch.tensor(part / scale).unfold(0, LOOKBACK + HORIZON, 1)
    return DataLoader(TensorDataset(windows[..., :LOOKBACK], windows[..., LOOKBACK:]), batch_size=64, **options)


training, validation, test = loader(parts[0], shuffle=True, drop_last=True), loader(parts[1]), loader(parts[2])

torch.manual_seed(0)
model = PatchTST()
adam = torch.optim.AdamW(model.parameters(), lr=1e-3)
schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(adam, factor=0.5, patience=1)


@torch.replay  # the one line that PyTorch lacks: later steps run without Python
def step(x, y):
    adam.zero_grad()
    nn.functional.l1_loss(model(x), y).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    adam.step()


@torch.inference_mode()
def mean_error(forecast, batches):
    return torch.cat([(forecast(x) - y).abs() for x, y in batches]).mean().item()


best, best_epoch = np.inf, 0
for epoch in range(1, MAX_EPOCHS + 1):
    model.train()
    for x, y in training:
        step(x, y)
    error = mean_error(model.eval(), validation)
    schedule.step(error)
    print(f"Epoch {epoch}: validation error {error:.4f}", file=sys.stderr)
    if error < 0.998 * best:
        best, best_epoch = error, epoch
        torch.save({"model": model.state_dict(), "adam": adam.state_dict(), "epoch": epoch}, "patchtst.safetensors")
    elif epoch - best_epoch >= PATIENCE:
        break

checkpoint = torch.load("patchtst.safetensors")
model.load_state_dict(checkpoint["model"])
error = mean_error(model, test)
baseline = mean_error(lambda x: x.median(-1, keepdim=True).values, test)
print(f"Epoch {checkpoint['epoch']}'s error on unseen bars is {error:.3f}; that of the window's median {baseline:.3f}")
