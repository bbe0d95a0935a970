"""Train a small network to tell three spirals apart, then save it."""

import numpy as np

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F

random = np.random.default_rng(0)
arm, radius = random.integers(3, size=1500), random.random(1500)
angle = 2 * np.pi * (arm / 3 + radius) + random.normal(0, 0.2, 1500)
points, labels = rc.tensor(radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)), rc.tensor(arm)

rc.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))
adam = optim.Adam(model.parameters(), lr=1e-2)
print(nn.summary(model, points))


@rc.replay  # optional: the same results, without Python between the launches
def step(x, y):
    adam.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    adam.step()
    return loss


for number in range(1, 301):
    loss = step(points[:1000], labels[:1000])
    if number % 100 == 0:
        print(f"step {number}: loss {loss.item():.3f}")

with rc.no_grad():
    accuracy = (model(points[1000:]).argmax(1) == labels[1000:]).float().mean().item()
print(f"{accuracy:.1%} right on unseen points")
rc.save(model.state_dict(), "spirals.safetensors")
