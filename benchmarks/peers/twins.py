"""This project's own models on PyTorch: their source, with PyTorch's tensors, layers and fused functions under it.

twins = Twins("cuda")
model = twins.of(our_model)     # the same weights
with twins.running():
    model(x)
"""

import contextlib
import copy
import functools
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from torch.nn import functional

import rmat_cl as rc
from peers import rmat_torch
from rmat_cl import nn


def linear(x, weight, bias=None, activation=None):
    y = functional.linear(x, weight, bias)
    return getattr(functional, activation)(y) if activation else y


def project_onto(layer, x, residual):
    if layer.bias is not None:
        return residual + layer(x)
    return torch.addmm(residual.flatten(0, -2), x.flatten(0, -2), layer.weight.T).view_as(residual)


def attention(q, k, v, key_bias, scale):
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    mask = key_bias.contiguous()[:, None, None]
    return functional.scaled_dot_product_attention(q, k, v, mask, scale=scale).transpose(1, 2)


@functools.cache
def rotors(frequencies, tokens):
    angles = (torch.arange(tokens, device=frequencies.device)[:, None] * frequencies)[:, None]
    return torch.cat([angles.cos(), angles.cos()], -1), torch.cat([-angles.sin(), angles.sin()], -1)


def rope(x, frequencies):
    cos, sin = rotors(frequencies, x.shape[1])
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), sin)


class _Library:
    """A module, with some names replaced."""

    def __init__(self, module, **own):
        self.__dict__.update(own, _module=module)

    def __getattr__(self, name):
        return getattr(self._module, name)


class Twins:
    """Makes PyTorch's copies of objects from rmat_models. `rmat_sizes` are the arguments of their nn.RMAT."""

    def __init__(self, device, rmat_sizes=None):
        self.device, self.rmat_sizes = device, rmat_sizes
        self._made = {}
        self._modules = set()

    def of(self, value):
        if id(value) not in self._made:
            self._made[id(value)] = value, self._make(value)
        return self._made[id(value)][1]

    def _make(self, value):
        if isinstance(value, rc.Tensor):
            return torch.tensor(value.numpy(), device=self.device, requires_grad=value.requires_grad)
        if type(value) in (list, dict):
            return list(map(self.of, value)) if type(value) is list else {k: self.of(v) for k, v in value.items()}
        if layer := self._layer(value):
            layer.to(self.device).load_state_dict({k: torch.tensor(v.numpy()) for k, v in value.state_dict().items()})
            theirs = dict(layer.named_parameters())
            for name, x in value.named_parameters():
                self._made[id(x)] = x, theirs[name].requires_grad_(x.requires_grad)
            return layer
        if isinstance(value, nn.ModuleDict):
            return {name: self.of(module) for name, module in value.items()}
        if type(value) is nn.ModuleList:
            return list(map(self.of, value))
        if isinstance(value, nn.Module):
            return self.converted(value, *vars(value))
        return value

    def converted(self, value, *names):
        """A copy of any object, with twins for the attributes of these names."""
        twin = copy.copy(value)
        vars(twin).update({name: self.of(vars(value)[name]) for name in names})
        self._modules |= {kind.__module__ for kind in type(value).__mro__ if kind.__module__.startswith("rmat_models")}
        return twin

    def _layer(self, layer):
        if isinstance(layer, nn.Linear):
            return torch.nn.Linear(*layer.weight.shape[::-1], bias=layer.bias is not None)
        if isinstance(layer, nn.Embedding):
            return torch.nn.Embedding(*layer.weight.shape)
        if isinstance(layer, nn.RMSNorm):
            return torch.nn.RMSNorm(layer.weight.shape, layer.eps)
        if isinstance(layer, nn.RMAT):
            return rmat_torch.RMAT(*self.rmat_sizes, rmat_torch.relative_attention_fused)
        return None

    @contextlib.contextmanager
    def running(self, **more):
        """In this block, the twins' source finds PyTorch's functions under our names, and `more` under theirs."""
        names = {
            "rc": _Library(torch, randint=functools.partial(torch.randint, device=self.device)),
            "F": _Library(functional, linear=linear, attention=attention, rope=rope),
            "nn": SimpleNamespace(project_onto=project_onto),
        } | more
        with contextlib.ExitStack() as stack:
            for module in (vars(sys.modules[name]) for name in self._modules):
                stack.enter_context(mock.patch.dict(module, {k: v for k, v in names.items() if k in module}))
            yield
