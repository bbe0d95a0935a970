"""How much of generation may use KV caches and forks, with the networks' present layers."""

import logging
import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, NamedTuple

import rmat_cl as rc
from rmat_cl import Tensor, nn
from rmat_cl.nn import functional as F

from .model import (
    TIME_FIELDS,
    DependencyLayer,
    Heads,
    Kronos,
    Sinusoids,
    TimeEmbedding,
    TokenEmbedding,
)
from .tokenizer import KronosTokenizer

# What these do depends on nothing but their parts, so one trace serves until a part is replaced.
_STOCK: set[type[nn.Module]] = {
    *(Kronos, KronosTokenizer, TokenEmbedding, TimeEmbedding, Sinusoids, DependencyLayer, Heads),
    *(nn.Module, nn.ModuleList, nn.Linear, nn.Embedding, nn.RMSNorm),
    *(nn.TransformerBlock, nn.RoPEAttention, nn.SwiGLU),
}


class Plan(NamedTuple):
    """What generation may do."""

    caches: tuple[tuple[int, int], ...] | None  # each one's heads and their size; None: no caching
    forks_decoder: bool  # whether paths may share the history in the tokenizer's decoder


def _check_unchanged(owner: object, kind: type, *methods: str) -> None:
    """Cached generation takes these methods' steps without calling them."""
    if type(owner).__call__ is not nn.Module.__call__:
        raise ValueError(f"{kind.__name__}.__call__ was replaced")
    if isinstance(owner, nn.Module) and owner.has_hooks():
        raise ValueError(f"{kind.__name__} has hooks")
    for name in methods:
        method = getattr(owner, name)
        home = getattr(method, "__globals__", {}).get("__name__")
        if not isinstance(owner, kind) or name in vars(owner) or home != kind.__module__:
            raise ValueError(f"{kind.__name__}.{name} was replaced")


def _without_attention() -> AbstractContextManager[None]:
    """In a trace, this keeps attention from passing: only the stacks of blocks get positions."""
    return F.decoding(F.Positions())


def _predictor_pass(model: Kronos, s1: Tensor, s2: Tensor, stamps: Tensor) -> tuple[Tensor, ...]:
    """Every layer that `CachedDecoder` calls. The dependency layer's attention is its own work."""
    _check_unchanged(model, Kronos, "forward", "hidden_states")
    _check_unchanged(model.dep_layer, DependencyLayer, "forward")
    with _without_attention():
        x = model.embedding(s1, s2) + model.time_emb(stamps)
    hidden = model.transform(x)
    with _without_attention():
        outputs = model.dep_layer.keys_and_values(hidden, model.head.proj_s1)
        s2_logits = model.dep_layer.condition(
            hidden, s1, lambda q: q, before=model.embedding.emb_s1, then=model.head.proj_s2
        )
    return *outputs, s2_logits


def _decoder_pass(tokenizer: KronosTokenizer, codes: Tensor) -> Tensor:
    _check_unchanged(tokenizer, KronosTokenizer, "decode", "codes", "bars_of")
    x = tokenizer.post_quant_embed(codes)
    with _without_attention():  # the head is given the paths without their history
        tokenizer.head(x)
    return tokenizer.bars_of(codes)


def _layers(*networks: nn.Module) -> list[Any]:
    """Every layer, and every function that was set on one. It is quicker than `modules()`."""
    layers: list[Any] = list(networks)
    for layer in layers:
        if type(layer) in _STOCK:
            layers += filter(callable, vars(layer).values())
    return layers


def _contents(layers: list[Any]) -> list[Any]:
    """Their classes and attributes. While these stay the same objects, so does the whole tree."""
    attributes = chain.from_iterable([vars(layer).values() for layer in layers])
    forwards = [kind.forward for kind in _STOCK]  # a class may be patched too
    return [*map(type, layers), *attributes, *forwards]


class _Known(NamedTuple):
    """The plan for stock networks."""

    layers: list[Any]
    contents: list[Any]
    plan: Plan

    def holds(self, tokenizer: KronosTokenizer, model: Kronos) -> bool:
        if self.layers[0] is not tokenizer or self.layers[1] is not model:
            return False
        now = _contents(self.layers)
        return len(now) == len(self.contents) and all(map(operator.is_, now, self.contents))


class Planner:
    """Traces the networks: stock ones once, and others at each forecast."""

    def __init__(self, max_context: int) -> None:
        self.max_context = max_context
        self._known: _Known | None = None
        self._reported: set[str] = set()

    def plan(self, tokenizer: KronosTokenizer, model: Kronos) -> Plan:
        """The plan for the networks as they are now."""
        if self._known and self._known.holds(tokenizer, model):
            return self._known.plan
        ids = rc.empty(1, 1, dtype=rc.int32, device=model.device)
        stamps = rc.empty(1, 1, len(TIME_FIELDS), dtype=rc.int32, device=model.device)
        codes = rc.empty(1, 1, tokenizer.codebook_dim, device=model.device)
        caches = self._layout("model", lambda *x: _predictor_pass(model, *x), ids, ids, stamps)
        decoder = self._layout("tokenizer", lambda x: _decoder_pass(tokenizer, x), codes)
        plan = Plan(caches, decoder is not None)
        layers = _layers(tokenizer, model)
        is_stock = all(type(layer) in _STOCK for layer in layers)
        self._known = _Known(layers, _contents(layers), plan) if is_stock else None
        return plan

    def _layout(
        self, network: str, function: Callable[..., Any], *examples: Tensor
    ) -> tuple[tuple[int, int], ...] | None:
        try:
            return tuple(F.cache_layout(function, examples, self.max_context))
        except ValueError as reason:
            notice = f"The {network} runs on each path's whole window, which is slow: {reason}."
        if notice not in self._reported:
            self._reported.add(notice)
            logging.getLogger("rmat_cl").warning(notice)
        return None
