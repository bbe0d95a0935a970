"""The tape. An op calls `record` with a function from its output's gradient to its inputs'."""

from __future__ import annotations

import heapq
import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .grad_mode import enable_grad as enable_grad
from .grad_mode import inference_mode as inference_mode
from .grad_mode import is_grad_enabled as is_grad_enabled
from .grad_mode import mode as mode
from .grad_mode import no_grad as no_grad
from .grad_mode import set_grad_enabled as set_grad_enabled
from .launch import foreach
from .launch.copies import copy_into, dense, dense_copy, filled
from .launch.elementwise import add_all
from .launch.reduce import sum_axis
from .runtime.memory import Storage
from .runtime.recording import assume, state
from .tensor import Tensor, allocate, gradient_of

_clock = itertools.count()


@dataclass
class Summands:
    """A gradient that is the sum of `parts` over its first axis; each part is dense.

    Parameters' sums wait until the end of the backward pass, where one launch does them all.
    """

    parts: Tensor


class Terms(list[Tensor]):
    """A gradient that is the sum of a few tensors. Whoever needs it adds them up."""

    __slots__ = ()


Gradient = Tensor | Summands | Terms | None
Backward = Callable[..., Sequence[Gradient]]
Watched = dict[tuple[Any, int], list[Tensor]]  # the terms that reach a node's output, or a leaf


@dataclass
class TakesTerms:
    """Marks a backward function that takes each gradient as `Terms`, which may be empty.

    A kernel that adds them as it reads them saves a launch and a trip through memory.
    """

    backward: Backward

    def __call__(self, *gradients: Any) -> Sequence[Gradient]:
        return self.backward(*gradients)


@dataclass
class Overwritten:
    """What `region` held at one `version` of its storage."""

    region: Tensor
    values: Tensor
    version: int

    @classmethod
    def before_writing(cls, region: Tensor) -> Overwritten:
        return cls(region.detach(), dense_copy(region), region.storage.version)

    def restore(self) -> None:
        copy_into(self.region, self.values)
        self.region.storage.version = self.version


# By the storage and its version after the write. The write's node keeps each alive.
_overwritten: weakref.WeakValueDictionary[tuple[int, int], Overwritten]
_overwritten = weakref.WeakValueDictionary()


def keep_overwritten(target: Tensor, write: Callable[[], object]) -> Overwritten | None:
    """Run a write on the tape. While the result lives, earlier ops can still get the old values."""
    storage = target.storage
    old = Overwritten.before_writing(target) if storage.is_saved else None
    write()
    if old and storage.version != old.version:
        _overwritten[id(storage), storage.version] = old
    return old


class _Rewind:
    """Undoes writes as a backward pass goes back in time, and does them again at its end."""

    def __init__(self) -> None:
        self.overwritten = dict(_overwritten.items()) if _overwritten else {}
        self.undone: list[Overwritten] = []

    def to(self, storage: Storage, version: int) -> None:
        while storage.version != version:
            old = self.overwritten.get((id(storage), storage.version))
            if old is None:
                raise RuntimeError(
                    "a tensor that backward() needs was changed in place after it was used"
                )
            self.undone.append(Overwritten.before_writing(old.region))
            old.restore()

    def finish(self) -> None:
        while self.undone:
            self.undone.pop().restore()


class Node:
    """One recorded op. Its edges lead to the nodes, or the leaf tensors, that made its inputs."""

    __slots__ = ("backward", "edges", "outputs", "saved", "time")

    def __init__(
        self, backward: Backward, inputs: Sequence[Any], outputs: int, saved: Sequence[Any]
    ) -> None:
        self.backward: Backward | None = backward
        self.edges: list[tuple[Node | Tensor, int] | None] = []
        for x in inputs:
            is_wanted = isinstance(x, Tensor) and x.requires_grad
            self.edges.append((x.node or x, x.output) if is_wanted else None)
        self.saved: list[tuple[Storage, int]] = []
        for x in saved:
            if isinstance(x, Tensor):
                x.storage.is_saved = True
                self.saved.append((x.storage, x.storage.version))
        self.outputs = outputs
        self.time = next(_clock)

    def run(self, incoming: list[list[Tensor]], rewind: _Rewind) -> Sequence[Gradient]:
        """Each input's gradient, from the terms of each output's."""
        if self.backward is None:
            raise RuntimeError(
                "this graph was freed by an earlier backward(); pass retain_graph=True to that call"
            )
        for storage, version in self.saved:
            if storage.version != version:
                rewind.to(storage, version)
        if type(self.backward) is TakesTerms:
            gradients = self.backward(*map(Terms, incoming))
        else:
            totals = [*map(_total, incoming)]
            incoming.clear()  # frees the terms' memory for the op
            gradients = self.backward(*totals)
        if isinstance(gradients, Tensor) or len(gradients) != len(self.edges):
            raise TypeError(
                f"an op's backward must return a list of {len(self.edges)}: "
                "a gradient, or None, for each input"
            )
        return gradients

    def free(self) -> None:
        self.backward = None
        self.saved = []
        self.edges = []


def _total(terms: list[Tensor]) -> Tensor | None:
    if len(terms) == 1:
        return terms[0]
    return add_all(terms) if terms else None


def wants_grad(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def is_tracked(*inputs: object) -> bool:
    """Whether an op on these inputs must be recorded."""
    if not mode.enabled:
        return False
    if recording := state.recording:  # freezing or thawing a parameter must record anew
        for x in inputs:
            if isinstance(x, Tensor) and x.node is None and x.storage.pool is not recording.pool:
                assume(x, "requires_grad")
    for x in inputs:  # noqa: SIM110 (every op comes through here, and `any` takes twice as long)
        if isinstance(x, Tensor) and x.requires_grad:
            return True
    return False


def record(
    output: Tensor,
    inputs: Sequence[Any],
    backward: Callable[[Tensor], Sequence[Gradient]],
    saved: Sequence[Any] | None = None,
) -> Tensor:
    """Put an op on the tape, if any input needs it, and return its output.

    Args:
        output: The op's result.
        inputs: What it was computed from.
        backward: Takes the output's gradient, and gives a gradient or None for each input. It must
            hold `output.detach()` rather than the output, which would never be freed.
        saved: The tensors that `backward` reads, by default the inputs. Changing one before then
            is an error.
    """
    if is_tracked(*inputs):
        output.requires_grad = True
        output.node = Node(backward, inputs, 1, inputs if saved is None else saved)
    return output


def record_many(
    outputs: Sequence[Tensor],
    inputs: Sequence[Any],
    backward: Backward,
    saved: Sequence[Any] | None = None,
) -> tuple[Tensor, ...]:
    """Like `record`, for several outputs. `backward` takes a gradient, or None, for each."""
    if is_tracked(*inputs):
        node = Node(backward, inputs, len(outputs), inputs if saved is None else saved)
        for number, output in enumerate(outputs):
            output.requires_grad = True
            output.node = node
            output.output = number
    return tuple(outputs)


def backward(root: Tensor, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
    """Add the gradient of `root` to the `.grad` of every leaf that it was computed from.

    Args:
        root: Usually the loss.
        gradient: The weight of each of its elements; needed unless there is only one.
        retain_graph: Keep the tape, for another call.
    """
    seed = _seed(root, gradient)
    with no_grad():
        _accumulate(_gradients([(root, seed)], retain_graph), shared=[seed])


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
) -> tuple[Tensor | None, ...]:
    """The gradient of the outputs' sum for each input. No `.grad` changes.

    Args:
        outputs: What to differentiate.
        inputs: Leaves or intermediate results.
        grad_outputs: The weight of each element of each output; needed unless it has only one.
        retain_graph: Keep the tape, for another call.
        create_graph: Must be False: there are no second derivatives.
        allow_unused: Give None for an input on which no output depends, and do not raise.
    """
    if create_graph:
        raise NotImplementedError("there are no second derivatives, so create_graph must be False")
    roots, wanted, weights = map(_listed, (outputs, inputs, grad_outputs))
    seeds = [(x, _seed(x, g)) for x, g in zip(roots, weights or [None] * len(roots), strict=True)]
    watched: Watched = {(x.node or x, x.output): [] for x in wanted}
    with no_grad():
        _gradients(seeds, bool(retain_graph), watched)
        terms = [watched[x.node or x, x.output] for x in wanted]
        if not (all(terms) or allow_unused):
            raise RuntimeError("no output depends on one of the inputs; pass allow_unused=True")
        return tuple(dense_copy(add_all(own)) if own else None for own in terms)


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors or ())


def _seed(root: Tensor, gradient: Tensor | None) -> Tensor:
    if not root.requires_grad:
        raise RuntimeError("this tensor was not computed from any tensor that requires a gradient")
    if gradient is None:
        if root.numel() != 1:
            raise ValueError(f"backward() needs a scalar or a `gradient`, got shape {root.shape}")
        return filled(root.shape, root.device, 1.0)
    seed = gradient.detach().float()
    if seed.shape != root.shape:
        raise ValueError(f"expected a gradient of shape {root.shape}, got {seed.shape}")
    return dense_copy(seed) if _overwritten and seed.storage.is_saved else seed


def _gradients(
    seeds: list[tuple[Tensor, Tensor]], retain_graph: bool, watched: Watched | None = None
) -> dict[Tensor, list[Tensor | Summands]]:
    rewind = _Rewind()
    try:
        return _propagate(seeds, retain_graph, rewind, watched)
    finally:
        rewind.finish()


def _summed(gradient: Tensor | Summands) -> Tensor:
    return gradient if isinstance(gradient, Tensor) else sum_axis(gradient.parts)


def _propagate(
    seeds: list[tuple[Tensor, Tensor]], retain_graph: bool, rewind: _Rewind, watched: Watched | None
) -> dict[Tensor, list[Tensor | Summands]]:
    """Run the nodes from newest to oldest, so that each has all its gradients.

    Returns what reached the leaves.
    """
    leaves: dict[Tensor, list[Tensor | Summands]] = {}
    arrived: dict[Node, list[list[Tensor]]] = {}
    ready: list[tuple[int, Node]] = []

    def send(target: Node | Tensor, output: int, gradient: Tensor | Summands) -> None:
        if watched and (target, output) in watched:
            watched[target, output].append(_summed(gradient))
        if isinstance(target, Node):
            terms = arrived.get(target)
            if terms is None:
                count = target.outputs
                terms = arrived[target] = [[]] if count == 1 else [[] for _ in range(count)]
                heapq.heappush(ready, (-target.time, target))
            terms[output].append(gradient if isinstance(gradient, Tensor) else _summed(gradient))
        elif target.requires_grad:  # unless it was frozen since the forward pass
            if isinstance(gradient, Summands) and not foreach.can_defer_sum(gradient.parts):
                gradient = _summed(gradient)
            leaves.setdefault(target, []).append(gradient)

    for root, seed in seeds:
        send(root.node or root, root.output, seed)
    while ready:
        _, node = heapq.heappop(ready)
        for edge, gradient in zip(node.edges, node.run(arrived.pop(node), rewind), strict=True):
            if edge is None or gradient is None:
                continue
            target, output = edge
            if isinstance(gradient, Terms):
                for term in gradient:
                    send(target, output, term)
            else:
                send(target, output, gradient)
        if not retain_graph:
            node.free()
    return leaves


def _accumulate(leaves: dict[Tensor, list[Tensor | Summands]], shared: list[Tensor]) -> None:
    """Give each leaf a dense gradient that shares memory with no other, nor with `shared`."""
    taken = {x.storage for x in shared}
    sums = []
    for leaf, terms in leaves.items():
        term = terms[0] if len(terms) == 1 else add_all([_summed(term) for term in terms])
        existing = gradient_of(leaf)
        if isinstance(term, Tensor):
            term = dense(term)
            if existing is None and term.storage not in taken:
                taken.add(term.storage)
                leaf.grad = term
                continue
            term = Summands(term.restride((1, *term.shape), (0, *term.strides)))
        target = allocate(leaf.shape, leaf.device) if existing is None else dense(existing)
        if target is not existing:
            leaf.grad = target
        sums.append(foreach.Sum(target, term.parts, add=existing is not None))
    foreach.sum_parts(sums)
