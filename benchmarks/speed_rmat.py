"""The R-MAT rows of speed.py: one training step through the encoder, an actor and a critic."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyopencl

import rmat_cl as rc
from rmat_cl import nn, optim
from rmat_cl.nn import functional as F
from sides import cuda_graph

KEY_DIM, LAYERS = 16, 5
CHECKED_STEPS = 20


class Head(nn.Module):
    def __init__(self, side, outputs):
        self.embed = nn.Linear(side, 32)
        hidden = [layer for inputs in (288, 256, 256) for layer in (nn.Linear(inputs, 256), nn.LeakyReLU(0.01))]
        self.body = nn.Sequential(*hidden, nn.Linear(256, outputs))

    def forward(self, latent, side):
        return self.body(rc.cat([self.embed(side).sigmoid(), latent], -1))


class Step(nn.Module):
    """peers.rmat_torch.Step, name for name."""

    def __init__(self, encoder):
        self.encoder, self.actor, self.critic = encoder, Head(12, 6), Head(18, 3)

    def forward(self, bars, account, action, reward):
        latent = self.encoder(bars)
        value = self.critic(latent, rc.cat([account, action], -1))
        return F.mse_loss(value, reward) + F.mse_loss(self.actor(latent, account).sigmoid(), action)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@dataclass(frozen=True)
class RmatRow:
    batch: int
    tokens: int = 120
    width: int = 9
    heads: int = 4

    def __str__(self):
        usual = RmatRow(self.batch)
        changed = [f"{name} {value}" for name, value in vars(self).items() if value != getattr(usual, name)]
        return ", ".join([f"R-MAT step, batch {self.batch}", *changed])

    def work(self):
        """Stages of (floating-point operations, bytes of weights), for the floor."""
        inner, width = self.heads * KEY_DIM, self.width
        per_token = 3 * inner * self.tokens + 6 * width * inner + 11 * width**2 + 4 * width * KEY_DIM
        dense = 256 * (self.tokens * width + 2 * (288 + 512))
        return [(6 * self.batch * (LAYERS * self.tokens * per_token + dense), 4 * 8 * dense)]

    def encoder(self, library, rmat, *extra):
        stack = rmat(self.width, KEY_DIM, self.tokens, self.heads, LAYERS, *extra)
        return library.Sequential(stack, library.Flatten(), library.Linear(self.width * self.tokens, 256))

    def inputs(self):
        rng, shapes = np.random.default_rng(0), [(self.tokens, self.width), (12,), (6,), (3,)]
        return [rng.standard_normal((self.batch, *shape), np.float32) for shape in shapes]

    def our_step(self):
        """The model, and a function that takes one step and gives its loss."""
        rc.manual_seed(0)
        model = Step(self.encoder(nn, nn.RMAT))
        tensors, adam = [rc.tensor(array) for array in self.inputs()], optim.Adam(model.parameters(), lr=3e-4)

        @rc.replay
        def step(*batch):
            adam.zero_grad()
            loss = model(*batch)
            loss.backward()
            adam.step()
            return loss

        return model, lambda: step(*tensors)

    def contenders(self, options):
        """Functions to time, by name. Each takes one step and waits for it."""
        (model, step), inputs = self.our_step(), self.inputs()
        weights = {name: value.numpy() for name, value in model.state_dict().items()}

        def ours():
            step()
            rc.synchronize()

        if options.ours:
            return {"ours": ours}
        self.check(model, lambda: step().item(), weights, inputs, options.torch_device)
        return {"ours": ours} | self.peers(weights, inputs, options.torch_device)

    def peer(self, weights, inputs, device, fused, dtype=None):
        import torch

        from peers import rmat_torch

        attend = rmat_torch.relative_attention_fused if fused else rmat_torch.relative_attention
        model = rmat_torch.Step(attend)
        model.encoder = self.encoder(torch.nn, rmat_torch.RMAT, attend)
        model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return model.to(device, dtype), [torch.tensor(array).to(device, dtype) for array in inputs]

    def check(self, model, step, weights, inputs, device):
        """Output and gradients against float64 PyTorch, then the loss over some Adam steps against float32."""
        import torch

        pair = [array[:2] for array in inputs]
        exact, batch = self.peer(weights, pair, device, fused=False, dtype=torch.float64)
        exact(*batch).backward()
        model(*map(rc.tensor, pair)).backward()
        encoded = model.encoder[0](rc.tensor(pair[0])).numpy()
        assert relative_error(encoded, exact.encoder[0](batch[0]).numpy(force=True)) < 1e-4, "the outputs differ"
        theirs = {name: value.grad.numpy(force=True) for name, value in exact.named_parameters()}
        pairs = {name: (value.grad.numpy().ravel(), theirs[name].ravel()) for name, value in model.named_parameters()}
        assert relative_error(*np.hstack(list(pairs.values()))) < 1e-4, "the gradients differ"
        # In a larger model some leaky ReLU lands within rounding of zero, and float32 flips it, in PyTorch too.
        for name, both in pairs.items() if self.tokens * self.width <= 120 * 9 else ():
            assert relative_error(*both) < 1e-4, f"the gradients of {name} differ"

        peer, batch = self.peer(weights, inputs, device, fused=True)
        peer_step = torch_step(peer, batch, graph=False)
        steps = CHECKED_STEPS if device == "cuda" or self.batch * self.tokens <= 4000 else 2
        losses = np.array([(step(), peer_step().item()) for _ in range(steps)])
        assert relative_error(*losses.T) < 1e-2, f"the losses part ways: {losses}"

    def peers(self, weights, inputs, device):
        found = {"tuned": torch_step(*self.peer(weights, inputs, device, fused=True), graph=device == "cuda")}
        return found | {"plain": torch_step(*self.peer(weights, inputs, device, fused=False), graph=False)}


class TinygradRow(RmatRow):
    """The same step beside tinygrad on OpenCL: a row of its own, so that it compiles while PyTorch's do."""

    def __str__(self):
        return f"{super().__str__()}, beside tinygrad"

    def peers(self, weights, inputs, device):
        for loader in Path(pyopencl.__file__).parent.glob(".libs/libOpenCL*"):  # tinygrad brings none of its own
            os.environ.setdefault("OPENCL_PATH", str(loader))
        os.environ["DEV"] = "CL"
        from peers.rmat_tinygrad import trainer

        step = trainer(weights, self.heads, inputs)
        assert abs(step() / self.our_step()[1]().item() - 1) < 1e-4, "tinygrad computes another loss"
        return {"tinygrad": step}


def torch_step(model, batch, graph):
    """The step that peers.rmat_torch.step_ms times."""
    import torch

    adam = torch.optim.Adam(model.parameters(), 3e-4, fused=True, capturable=graph)
    forward = torch.compile(model, dynamic=False) if graph else model

    def step():
        adam.zero_grad()
        loss = forward(*batch)
        loss.backward()
        adam.step()
        return loss.detach()

    run = cuda_graph(step) if graph else step

    def waited(step=step):  # the default keeps the model alive under its graph
        loss = run()
        if batch[0].is_cuda:
            torch.cuda.synchronize()
        return loss

    return waited
