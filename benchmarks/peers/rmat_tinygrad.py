"""The training step of rmat_torch.py in tinygrad, on its OpenCL backend, from the same weights."""

from tinygrad import Context, Tensor, TinyJit, nn


class Step:
    def __init__(self, arrays, heads):
        self.weights = {name: Tensor(array, device="CL").contiguous().realize() for name, array in arrays.items()}
        self.heads = heads
        self.layers = sum(name.endswith("content_bias") for name in arrays)

    def linear(self, name, x):
        return x.linear(self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def mlp(self, name, x, activation):
        return self.linear(f"{name}.2", activation(self.linear(f"{name}.0", x)))

    def normalized(self, branch, number, x):
        norm = f"{branch}.{number + 1}"
        return (
            self.linear(f"{branch}.{number}", x).layernorm() * self.weights[f"{norm}.weight"]
            + self.weights[f"{norm}.bias"]
        )

    def attention(self, at, x):
        parts = [self.linear(f"{at}.{name}", x) for name in ("query", "key", "value")]
        parts += [self.mlp(f"{at}.{name}", x @ x.transpose(1, 2), Tensor.tanh) for name in ("key_bias", "value_bias")]
        q, k, v, bk, bv = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        gc, gp = (self.weights[f"{at}.{name}_bias"].transpose(0, 1) for name in ("content", "position"))
        scores = (q + gc) @ k.transpose(2, 3) + (q + gp) @ bk.transpose(2, 3) + (k * bk).sum(-1).unsqueeze(2)
        out = ((scores * q.shape[-1] ** -0.5).softmax(-1) @ (v + bv)).transpose(1, 2)
        pooled = (self.mlp(f"{at}.pool", out.flatten(2), Tensor.tanh).softmax(-1).unsqueeze(-1) * out).sum(2)
        return (x + self.mlp(f"{at}.scale", pooled, Tensor.leaky_relu)).layernorm()

    def head(self, name, latent, side):
        x = self.linear(f"{name}.embed", side).sigmoid().cat(latent, dim=-1)
        for number in (0, 2, 4):
            x = self.linear(f"{name}.body.{number}", x).leaky_relu()
        return self.linear(f"{name}.body.6", x)

    def loss(self, x, account, action, reward):
        for layer in range(self.layers):
            x, at = self.attention(f"encoder.0.layers.{2 * layer}", x), f"encoder.0.layers.{2 * layer + 1}"
            main = self.normalized(f"{at}.main", 3, self.normalized(f"{at}.main", 0, x).leaky_relu())
            x = (main + self.normalized(f"{at}.skip", 0, x)).layernorm()
        latent = self.linear("encoder.2", x.flatten(1))
        value, choice = self.head("critic", latent, account.cat(action, dim=-1)), self.head("actor", latent, account)
        return (value - reward).square().mean() + (choice.sigmoid() - action).square().mean()


def trainer(arrays, heads, inputs):
    """A function that takes one jitted Adam step and gives its loss."""
    model = Step(arrays, heads)
    adam = nn.optim.Adam(list(model.weights.values()), lr=3e-4)
    tensors = [Tensor(array, device="CL").realize() for array in inputs]

    @TinyJit
    def step(*batch):
        with Context(TRAINING=1):
            adam.zero_grad()
            loss = model.loss(*batch).backward()
            return loss.realize(*adam.schedule_step())

    return lambda: step(*tensors).item()
