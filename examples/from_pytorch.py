"""Move weights from PyTorch and back. Layers have the same names and layouts, so one definition serves both."""

import numpy as np
import safetensors.torch
import torch

import rmat_cl as rc


def build(nn):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.features = nn.Sequential(nn.Conv1d(4, 16, 3), nn.BatchNorm1d(16), nn.GELU(), nn.MaxPool1d(2))
            self.memory = nn.GRU(16, 16, batch_first=True)
            self.mix = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

        def forward(self, x):
            states, _ = self.memory(self.features(x).transpose(1, 2))
            return self.mix(states)

    return Model().eval()


theirs, ours = build(torch.nn), build(rc.nn)
safetensors.torch.save_file(theirs.state_dict(), "from_torch.safetensors")
ours.load_state_dict(rc.load("from_torch.safetensors"))

x = np.random.default_rng(0).standard_normal((8, 4, 50), np.float32)
difference = np.abs(ours(rc.tensor(x)).numpy() - theirs(torch.tensor(x)).detach().numpy()).max()
print(f"The outputs differ by at most {difference:.0e}")

rc.save(ours.state_dict(), "to_torch.safetensors")
theirs.load_state_dict(safetensors.torch.load_file("to_torch.safetensors"))
