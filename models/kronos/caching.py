"""How much of generation may use KV caches and forks, with the networks' present layers."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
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


def _parts(*networks: nn.Module) -> list[Any]:
    """Every layer, and every function that was set on one. It is quicker than `modules()`."""
    parts: list[Any] = list(networks)
    for part in parts:
        if type(part) in _STOCK:
            parts += filter(callable, vars(part).values())
    return parts


class Planner:
    """Traces the networks: stock ones once, and others at each forecast."""

    def __init__(self, max_context: int) -> None:
        self.max_context = max_context
        self._stock: tuple[list[Any], Plan] | None = None
        self._reported: set[str] = set()

    def plan(self, tokenizer: KronosTokenizer, model: Kronos) -> Plan:
        """The plan for the networks as they are now."""
        parts = _parts(tokenizer, model)
        is_stock = all(type(part) in _STOCK for part in parts)
        parts += [kind.forward for kind in _STOCK]  # a class may be patched too
        if is_stock and self._stock and self._stock[0] == parts:
            return self._stock[1]
        ids = rc.empty(1, 1, dtype=rc.int32, device=model.device)
        stamps = rc.empty(1, 1, len(TIME_FIELDS), dtype=rc.int32, device=model.device)
        codes = rc.empty(1, 1, tokenizer.codebook_dim, device=model.device)
        caches = self._layout("model", lambda *x: _predictor_pass(model, *x), ids, ids, stamps)
        decoder = self._layout("tokenizer", lambda x: _decoder_pass(tokenizer, x), codes)
        plan = Plan(caches, decoder is not None)
        self._stock = (parts, plan) if is_stock else None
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
