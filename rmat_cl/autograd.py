"""The tape. An op calls `record` with a function from its output's gradient to its inputs'."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .launch import foreach
from .launch.copies import copy_into, dense, dense_copy, fill
from .launch.elementwise import add_all
from .launch.reduce import sum_axis
from .runtime.memory import Storage
from .runtime.recording import assume, state
from .tensor import Tensor, allocate, gradient_of


class _Mode(threading.local):
    enabled = True


mode = _Mode()
_clock = itertools.count()


@contextlib.contextmanager
def set_grad_enabled(enabled: bool) -> Iterator[None]:
    outer = mode.enabled
    mode.enabled = enabled
    try:
        yield
    finally:
        mode.enabled = outer


def no_grad() -> contextlib._GeneratorContextManager[None]:
    """Record nothing in this block or decorated function."""
    return set_grad_enabled(False)


def is_grad_enabled() -> bool:
    """Whether ops are recorded here, as they are outside `no_grad`."""
    return mode.enabled


@dataclass
class Summands:
    """A gradient that is the sum of `parts` over its first axis; each part is dense.

    Parameters' sums wait until the end of the backward pass, where one launch does them all.
    """

    parts: Tensor


class Terms(list[Tensor]):
    """A gradient that is the sum of a few tensors. Whoever needs it adds them up."""


Gradient = Tensor | Summands | Terms | None
Backward = Callable[..., Sequence[Gradient]]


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
        self.edges = [
            (x.node or x, x.output) if isinstance(x, Tensor) and x.requires_grad else None
            for x in inputs
        ]
        self.saved: list[tuple[Storage, int]] = []
        for x in saved:
            if isinstance(x, Tensor):
                x.storage.is_saved = True
                self.saved.append((x.storage, x.storage.version))
        self.outputs = outputs
        self.time = next(_clock)

    def run(self, incoming: list[Terms], rewind: _Rewind) -> Sequence[Gradient]:
        """Each input's gradient, from the terms of each output's."""
        if self.backward is None:
            raise RuntimeError(
                "this graph was freed by an earlier backward(); pass retain_graph=True to that call"
            )
        for storage, version in self.saved:
            if storage.version != version:
                rewind.to(storage, version)
        totals: list[Any] = list(incoming)
        if not isinstance(self.backward, TakesTerms):
            totals = [add_all(terms) if terms else None for terms in incoming]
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
    if not root.requires_grad:
        raise RuntimeError("this tensor was not computed from any tensor that requires a gradient")
    if gradient is None and root.numel() != 1:
        raise ValueError(f"backward() needs a scalar or a `gradient`, got shape {root.shape}")
    seed = fill(allocate(root.shape, root.device), 1.0) if gradient is None else gradient.detach()
    if seed.shape != root.shape:
        raise ValueError(f"expected a gradient of shape {root.shape}, got {seed.shape}")
    with no_grad():
        rewind = _Rewind()
        if rewind.overwritten and seed.storage.is_saved:
            seed = dense_copy(seed)
        try:
            leaves = _propagate(root, seed, retain_graph, rewind)
        finally:
            rewind.finish()
        _accumulate(leaves, shared=[seed])


def _summed(gradient: Tensor | Summands) -> Tensor:
    return gradient if isinstance(gradient, Tensor) else sum_axis(gradient.parts)


def _propagate(
    root: Tensor, seed: Tensor, retain_graph: bool, rewind: _Rewind
) -> dict[Tensor, list[Tensor | Summands]]:
    """Run the nodes from newest to oldest, so that each has all its gradients.

    Returns what reached the leaves.
    """
    leaves: dict[Tensor, list[Tensor | Summands]] = {}
    arrived: dict[Node, list[Terms]] = {}
    ready: list[tuple[int, Node]] = []

    def send(target: Node | Tensor, output: int, gradient: Tensor | Summands) -> None:
        if isinstance(target, Node):
            if target not in arrived:
                arrived[target] = [Terms() for _ in range(target.outputs)]
                heapq.heappush(ready, (-target.time, target))
            arrived[target][output].append(_summed(gradient))
        elif target.requires_grad:  # unless it was frozen since the forward pass
            if isinstance(gradient, Summands) and not foreach.can_defer_sum(gradient.parts):
                gradient = _summed(gradient)
            leaves.setdefault(target, []).append(gradient)

    send(root.node or root, root.output, seed)
    while ready:
        _, node = heapq.heappop(ready)
        for edge, gradient in zip(node.edges, node.run(arrived.pop(node), rewind), strict=True):
            if edge and gradient is not None:
                for term in gradient if isinstance(gradient, Terms) else [gradient]:
                    send(*edge, term)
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
