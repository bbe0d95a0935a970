"""Kronos forecasting as a PyTorch expert would tune it: the time to beat.

It gives upstream's result in float32. The history is run once for all sampled paths, keys and
values are cached, and on CUDA one step is compiled and replayed as a graph.

    python kronos_torch.py TOKENIZER_DIR MODEL_DIR cpu 400,120,1,1   # lookback,horizon,paths,series
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.nn import functional as F

STAMPS = ("minute", "hour", "weekday", "day", "month")


class Network:
    """A checkpoint folder, and the transformer block that tokenizer and predictor share."""

    def __init__(self, folder, device):
        self.config = json.loads((Path(folder) / "config.json").read_text())
        self.w = load_file(Path(folder) / "model.safetensors", device=device)
        self.heads = self.config["n_heads"]
        for name in [n for n in self.w if ".self_attn.q_proj." in n]:
            self.w[name.replace("q_proj", "qkv")] = torch.cat(
                [self.w[name.replace("q_proj", f"{p}_proj")] for p in "qkv"]
            )
        for name in [n for n in self.w if ".ffn.w1." in n]:
            self.w[name.replace("w1", "w13")] = torch.cat([self.w[name], self.w[name.replace("w1", "w3")]])
        dim = self.config["d_model"] // self.heads
        angle = torch.outer(torch.arange(4096.0), 1 / 10000 ** (torch.arange(0, dim, 2) / dim)).repeat(1, 2).to(device)
        self.cos, self.sin = angle.cos(), angle.sin()

    def linear(self, name, x):
        return F.linear(x, self.w[f"{name}.weight"], self.w.get(f"{name}.bias"))

    def norm(self, name, x):
        return F.rms_norm(x, x.shape[-1:], self.w[f"{name}.weight"], 1e-5)

    def blocks(self, prefix, count, x, positions, attend):
        """x is [batch, rows, width]; attend(layer, q, k, v) takes [batch, heads, rows, dim]."""
        cos, sin = self.cos[positions], self.sin[positions]
        for i in range(count):
            at = f"{prefix}.{i}"
            qkv = self.linear(f"{at}.self_attn.qkv", self.norm(f"{at}.norm1", x))
            q, k, v = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            q, k = (t * cos + torch.cat([-t.chunk(2, -1)[1], t.chunk(2, -1)[0]], -1) * sin for t in (q, k))
            x = x + self.linear(f"{at}.self_attn.out_proj", attend(i, q, k, v).transpose(1, 2).flatten(2))
            gate, up = self.linear(f"{at}.ffn.w13", self.norm(f"{at}.norm2", x)).chunk(2, -1)
            x = x + self.linear(f"{at}.ffn.w2", F.silu(gate) * up)
        return x


def causal(_, q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Cache:
    """One layer's keys and values: the history once per series, the future once per path."""

    def __init__(self, series, heads, history, paths, steps, dim, device):
        self.past = [torch.zeros(series, heads, history, dim, device=device) for _ in "kv"]
        self.own = [torch.zeros(series, heads, paths, steps, dim, device=device) for _ in "kv"]
        self.slots = torch.arange(steps, device=device)

    def fill(self, k, v):
        self.past[0].copy_(k)
        self.past[1].copy_(v)

    def append(self, step, k, v):
        self.own[0].index_copy_(3, step, k[:, :, :, None])
        self.own[1].index_copy_(3, step, v[:, :, :, None])

    def attend(self, step, q):
        """q is [series, heads, paths, dim]; it sees the history and its own path up to step."""
        own = (q[:, :, :, None] * self.own[0]).sum(-1).masked_fill(self.slots > step, -torch.inf)
        weight = (torch.cat([q @ self.past[0].mT, own], -1) * q.shape[-1] ** -0.5).softmax(-1)
        on_past, on_own = weight.split([self.past[0].shape[2], len(self.slots)], -1)
        return on_past @ self.past[1] + (on_own[..., None] * self.own[1]).sum(3)


class Forecast:
    """Forecasts of one fixed size, from normalized bars to normalized paths."""

    def __init__(self, tokenizer, model, lookback, horizon, paths, series, top_p=0.9, max_context=512):
        self.tok, self.net, self.top_p, self.max_context = tokenizer, model, top_p, max_context
        self.lookback, self.horizon, self.paths = lookback, horizon, paths
        self.device = device = model.cos.device
        width, self.depth = model.config["d_model"], model.config["n_layers"]
        history = min(lookback, max_context)
        self.cached_steps = min(horizon - 1, max_context - history)
        self.caches = [
            Cache(series, heads, history, paths, max(self.cached_steps, 1), width // heads, device)
            for heads in [model.heads] * self.depth + [4]
        ]
        self.tokens = torch.zeros(series, paths, lookback + horizon, 2, dtype=torch.long, device=device)
        self.time = torch.zeros(series, lookback + horizon, width, device=device)
        self.step = torch.zeros(1, dtype=torch.long, device=device)
        self.advance, self.window, self.decode = self.cached_step, self.run_window, self.run_decoder
        if device.type == "cuda":
            self.window = torch.compile(self.run_window, dynamic=False)
            self.decode = torch.compile(self.run_decoder, dynamic=False)
            if self.cached_steps:
                compiled = torch.compile(self.cached_step, dynamic=False)
                for _ in range(2):
                    self.step.zero_()
                    compiled()
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                    compiled()
                self.advance = graph.replay

    def table(self, which, ids):
        return self.net.w[f"embedding.emb_{which}.weight"][ids]

    def hidden(self, tokens, time, positions, attend):
        both = torch.cat([self.table("s1", tokens[..., 0]), self.table("s2", tokens[..., 1])], -1)
        x = self.net.linear("embedding.fusion_proj", both * time.shape[-1] ** 0.5) + time
        x = self.net.norm("norm", self.net.blocks("transformer", self.depth, x, positions, attend))
        return x, self.cross("k", x), self.cross("v", x)

    def cross(self, which, x):
        return self.net.linear(f"dep_layer.cross_attn.{which}_proj", x).unflatten(-1, (4, -1)).transpose(1, 2)

    def sample(self, logits):
        if self.top_p == 0:
            return logits.argmax(-1)
        ranked, ids = logits.softmax(-1).sort(descending=True)
        kept = ranked.masked_fill(ranked.cumsum(-1) - ranked > self.top_p, 0)
        return ids.gather(-1, (kept / torch.empty_like(kept).exponential_()).argmax(-1, keepdim=True))[..., 0]

    def next_token(self, x, attend):
        s1 = self.sample(self.net.linear("head.proj_s1", x))
        mixed = attend(self.cross("q", self.table("s1", s1))).transpose(1, 2).flatten(2)
        x = self.net.norm("dep_layer.norm", x + self.net.linear("dep_layer.cross_attn.out_proj", mixed))
        return torch.stack([s1, self.sample(self.net.linear("head.proj_s2", x))], -1)

    def run_window(self, tokens, time, paths, fill):
        def attend(i, q, k, v):
            if fill:
                self.caches[i].fill(k, v)
            return causal(i, q, k, v)

        x, k, v = self.hidden(tokens, time, slice(tokens.shape[1]), attend)
        if fill:
            self.caches[-1].fill(k, v)
        return self.next_token(x[:, -1:].expand(-1, paths, -1), lambda q: F.scaled_dot_product_attention(q, k, v))

    def cached_step(self):
        def attend(i, q, k, v):
            self.caches[i].append(self.step, k, v)
            return self.caches[i].attend(self.step, q)

        at = self.step + self.lookback
        x, k, v = self.hidden(self.tokens[:, :, at][:, :, 0], self.time[:, at], at, attend)
        self.tokens.index_copy_(2, at + 1, self.next_token(x, lambda q: attend(-1, q, k, v))[:, :, None])
        self.step += 1

    def run_decoder(self, tokens, bits):
        """One row of tokens per series: the history, then each path's future."""
        tok, paths, steps = self.tok, self.paths, self.horizon
        past = tokens.shape[2] - steps
        row = torch.cat([tokens[:, 0, :past], tokens[:, :, past:].flatten(1, 2)], 1)
        ahead = torch.arange(steps, device=self.device)
        positions = torch.cat([torch.arange(past, device=self.device), (past + ahead).repeat(paths)])

        def attend(i, *qkv):
            q0, k0, v0 = (t[:, :, :past] for t in qkv)
            q, k, v = (t[:, :, past:].unflatten(2, (paths, steps)) for t in qkv)
            own = (q @ k.mT).masked_fill(ahead > ahead[:, None], -torch.inf).flatten(2, 3)
            weight = (torch.cat([q.flatten(2, 3) @ k0.mT, own], -1) * q.shape[-1] ** -0.5).softmax(-1)
            future = weight[..., :past] @ v0 + (weight[..., past:].unflatten(2, (paths, steps)) @ v).flatten(2, 3)
            return torch.cat([causal(i, q0, k0, v0), future], 2)

        code = ((row[..., None] >> bits) & 1).flatten(2) * 2 - 1
        z = tok.linear("post_quant_embed", code * code.shape[-1] ** -0.5)
        z = tok.blocks("decoder", tok.config["n_dec_layers"] - 1, z, positions, causal if paths == 1 else attend)
        return tok.linear("head", z[:, past:]).unflatten(1, (paths, steps))

    def __call__(self, bars, stamps):
        """bars [series, lookback, 6] and stamps [series, lookback + horizon, 5] give [series, paths, horizon, 6]."""
        tok, lookback = self.tok, self.lookback
        bars, stamps = bars.to(self.device), stamps.to(self.device)
        bits = torch.arange(tok.config["s1_bits"], device=self.device)
        z = tok.blocks("encoder", tok.config["n_enc_layers"] - 1, tok.linear("embed", bars), slice(lookback), causal)
        history = ((tok.linear("quant_embed", z) > 0).unflatten(-1, (2, -1)) << bits).sum(-1)
        self.tokens[:, :, :lookback] = history[:, None]
        table = "time_emb.{}_embed.weight" if self.net.config["learn_te"] else "time_emb.{}_embed.emb.weight"
        self.time.copy_(sum(self.net.w[table.format(name)][stamps[..., i]] for i, name in enumerate(STAMPS)))
        seen = slice(max(0, lookback - self.max_context), lookback)
        self.tokens[:, :, lookback] = self.window(history[:, seen], self.time[:, seen], self.paths, True)
        self.step.zero_()
        for _ in range(self.cached_steps):
            self.advance()
        flat = self.tokens.flatten(0, 1)
        for end in range(lookback + 1 + self.cached_steps, lookback + self.horizon):
            seen = slice(end - self.max_context, end)
            time = self.time[:, seen].repeat_interleave(self.paths, 0)
            flat[:, end] = self.window(flat[:, seen].contiguous(), time, 1, False)[:, 0]
        return self.decode(self.tokens[:, :, -self.max_context :], bits).cpu()


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    networks = [Network(folder, sys.argv[3]) for folder in sys.argv[1:3]]
    for size in sys.argv[4:]:
        torch.compiler.reset()
        lookback, horizon, paths, series = map(int, size.split(","))
        forecast = Forecast(*networks, lookback, horizon, paths, series)
        inputs = torch.randn(series, lookback, 6), torch.randint(1, 7, (series, lookback + horizon, 5))
        times = []
        for _ in range(4):
            start = time.perf_counter()
            forecast(*inputs)
            times.append(time.perf_counter() - start)
        print(f"{size}: {1e3 * statistics.median(times[1:]):.1f} ms", flush=True)
