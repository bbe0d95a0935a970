"""A user's training script, for test_distributed.py: `python data_parallel.py BATCH eager|replayed FOLDER`."""

import sys

import numpy as np

import rmat_cl as rc
from rmat_cl import distributed as dist
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F


def main(batch, mode, folder):
    dist.init()
    rc.manual_seed(dist.get_rank())  # so that only the broadcast makes the weights alike
    model = nn.Sequential(nn.RMAT(9, 16, 12, 2, 1), nn.Flatten(), nn.Linear(108, 1))
    dist.broadcast_parameters(model)
    adam, own = optim.Adam(model.parameters()), dist.shard(int(batch))

    def step(x, y):
        adam.zero_grad()
        F.mse_loss(model(x), y).backward()
        dist.average_gradients(model.parameters(), None if int(batch) % 2 == 0 else len(x) / int(batch))
        adam.step()

    def flat(tensors):
        return np.concatenate([x.numpy().ravel() for x in tensors])

    step = rc.replay(step) if mode == "replayed" else step
    rng, gradients = np.random.default_rng(0), []
    for _ in range(20):
        x, y = rng.standard_normal((int(batch), 12, 9)), rng.standard_normal((int(batch), 1))
        step(rc.tensor(x[own]), rc.tensor(y[own]))
        gradients.append(flat(parameter.grad for parameter in model.parameters()))
    name = f"{dist.get_rank()}-of-{dist.get_world_size()}"
    np.savez(f"{folder}/{name}", gradients=gradients, weights=flat(model.parameters()))


if __name__ == "__main__":
    main(*sys.argv[1:])
