"""The R-MAT encoder, actor and critic in PyTorch: the definition to match and the time to beat.

python rmat_torch.py cpu 1 32            # milliseconds per training step, by batch size
python rmat_torch.py cuda 1 32 256 1024  # eager, then torch.compile inside a CUDA graph
"""

import statistics
import sys
import time

import torch
from torch import nn
from torch.nn import functional as F


def relative_attention(q, k, v, bk, bv, gc, gp):
    """MHRelativeAttentionOut, term by term. All are [batch, tokens, heads, dim]; gc and gp lack batch."""
    pair = "bihd,bjhd->bhij"
    score = (
        torch.einsum(pair, q, k)
        + torch.einsum(pair, q, bk)
        + (k * bk).sum(-1).transpose(1, 2)[:, :, None, :]
        + torch.einsum("ihd,bjhd->bhij", gc, k)
        + torch.einsum("ihd,bjhd->bhij", gp, bk)
    )
    weight = (score / q.shape[-1] ** 0.5).softmax(-1)
    return torch.einsum("bhij,bjhd->bihd", weight, v + bv)


def relative_attention_fused(q, k, v, bk, bv, gc, gp):
    """The same function as one ordinary attention, which lets PyTorch use its fused kernel."""
    dim = q.shape[-1]
    # Only the first of eight added columns is used; the rest keep the width a multiple of eight.
    queries = torch.cat([q + gc, q + gp, F.pad(torch.ones_like(q[..., :1]), (0, 7))], -1)
    keys = torch.cat([k, bk, F.pad((k * bk).sum(-1, keepdim=True), (0, 7))], -1)
    values = v + bv if q.is_cuda else F.pad(v + bv, (0, dim + 8))  # the CPU kernel wants equal widths
    heads_first = [t.transpose(1, 2) for t in (queries, keys, values)]
    return F.scaled_dot_product_attention(*heads_first, scale=dim**-0.5).transpose(1, 2)[..., :dim]


def mlp(width_in, hidden, activation, width_out):
    return nn.Sequential(nn.Linear(width_in, hidden), activation, nn.Linear(hidden, width_out))


class RelativeSelfAttention(nn.Module):
    def __init__(self, width, key_dim, tokens, heads, attend=relative_attention):
        super().__init__()
        inner = heads * key_dim
        self.heads, self.attend = heads, attend
        self.query, self.key, self.value = (nn.Linear(width, inner) for _ in range(3))
        self.key_bias = mlp(tokens, width, nn.Tanh(), inner)
        self.value_bias = mlp(tokens, width, nn.Tanh(), inner)
        self.content_bias = nn.Parameter(0.02 * torch.randn(tokens, heads, key_dim))
        self.position_bias = nn.Parameter(0.02 * torch.randn(tokens, heads, key_dim))
        self.pool = mlp(inner, width, nn.Tanh(), heads)
        self.scale = mlp(key_dim, 4 * width, nn.LeakyReLU(0.01), width)

    def forward(self, x):
        distance = x @ x.transpose(1, 2)
        parts = self.query(x), self.key(x), self.value(x), self.key_bias(distance), self.value_bias(distance)
        out = self.attend(*(p.unflatten(-1, (self.heads, -1)) for p in parts), self.content_bias, self.position_bias)
        pooled = (self.pool(out.flatten(2)).softmax(-1)[..., None] * out).sum(2)
        return F.layer_norm(x + self.scale(pooled), x.shape[-1:])


class ResidualConv(nn.Module):
    def __init__(self, width_in, width_out):
        super().__init__()
        self.main = nn.Sequential(
            nn.Linear(width_in, width_out), nn.LayerNorm(width_out), nn.LeakyReLU(0.01),
            nn.Linear(width_out, width_out), nn.LayerNorm(width_out),
        )  # fmt: skip
        self.skip = nn.Sequential(nn.Linear(width_in, width_out), nn.LayerNorm(width_out))

    def forward(self, x):
        y = self.main(x) + self.skip(x)
        return F.layer_norm(y, y.shape[-1:])


class RMAT(nn.Module):
    def __init__(self, width, key_dim, tokens, heads, layers, attend=relative_attention):
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(layers):
            self.layers.append(RelativeSelfAttention(width, key_dim, tokens, heads, attend))
            self.layers.append(ResidualConv(width, width))

    def forward(self, x):
        return self.layers(x)


class Head(nn.Module):
    """The shape of both actor and critic: a small side input joins the latent, then an MLP."""

    def __init__(self, side, outputs):
        super().__init__()
        self.embed = nn.Linear(side, 32)
        self.body = nn.Sequential(
            nn.Linear(288, 256), nn.LeakyReLU(0.01), nn.Linear(256, 256), nn.LeakyReLU(0.01),
            nn.Linear(256, 256), nn.LeakyReLU(0.01), nn.Linear(256, outputs),
        )  # fmt: skip

    def forward(self, latent, side):
        return self.body(torch.cat([self.embed(side).sigmoid(), latent], -1))


class Step(nn.Module):
    """The timed work: one loss through the article-sized encoder, an actor and a critic."""

    def __init__(self, attend, tokens=120):
        super().__init__()
        self.encoder = nn.Sequential(RMAT(9, 16, tokens, 4, 5, attend), nn.Flatten(), nn.Linear(9 * tokens, 256))
        self.actor, self.critic = Head(12, 6), Head(18, 3)

    def forward(self, bars, account, action, reward):
        latent = self.encoder(bars)
        value = self.critic(latent, torch.cat([account, action], -1))
        return F.mse_loss(value, reward) + F.mse_loss(self.actor(latent, account).sigmoid(), action)


def step_ms(device, batch, attend, graph=False):
    """Median milliseconds for forward, backward and Adam, in float32."""
    model = Step(attend).to(device)
    adam = torch.optim.Adam(model.parameters(), 3e-4, fused=True, capturable=graph)
    inputs = [torch.randn(batch, *shape, device=device) for shape in [(120, 9), (12,), (6,), (3,)]]
    loss = torch.compile(model, dynamic=False) if graph else model

    def step():
        adam.zero_grad()
        loss(*inputs).backward()
        adam.step()

    if graph:
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph(), stream=stream):
            step()
        step = captured.replay
    times = []
    for _ in range(15):
        start = time.perf_counter()
        step()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[4:])


if __name__ == "__main__":
    device = sys.argv[1]
    for batch in map(int, sys.argv[2:]):
        row = {"eager": step_ms(device, batch, relative_attention)}
        row["eager, fused attention"] = step_ms(device, batch, relative_attention_fused)
        if device == "cuda":
            row["compiled graph, fused attention"] = step_ms(device, batch, relative_attention_fused, graph=True)
        print(f"batch {batch}:", "; ".join(f"{name} {ms:.2f} ms" for name, ms in row.items()), flush=True)
