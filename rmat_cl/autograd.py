"""The tape. An op calls `record` with a function from its output's gradient to its inputs' gradients."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .runtime.recording import assume, state
from .tensor import Tensor, allocate

# Larger summands are summed at once, to free their memory; so are taller ones, which want more work-groups.
DEFERRED_ELEMENTS, DEFERRED_PARTS = 2 << 20, 4096


class _Mode(threading.local):
    enabled = True


mode = _Mode()
_clock = itertools.count()


@contextlib.contextmanager
def set_grad_enabled(enabled: bool) -> Iterator[None]:
    outer, mode.enabled = mode.enabled, enabled
    try:
        yield
    finally:
        mode.enabled = outer


def no_grad() -> contextlib._GeneratorContextManager[None]:
    """Record nothing in this block or decorated function."""
    return set_grad_enabled(False)


@dataclass
class Summands:
    """A gradient that is the sum of `parts` over its first axis; each part is dense.

    Parameters' sums wait until the end of the backward pass, where one launch does them all.
    """

    parts: Tensor

    @property
    def can_wait(self) -> bool:
        return self.parts.numel() <= DEFERRED_ELEMENTS and self.parts.shape[0] <= DEFERRED_PARTS


Gradient = Tensor | Summands | None


class Node:
    """One recorded op. Its edges lead to the nodes, or the leaf tensors, that made its inputs."""

    __slots__ = ("backward", "edges", "outputs", "saved", "time")

    def __init__(
        self,
        backward: Callable[..., Sequence[Gradient]],
        inputs: Sequence[Any],
        outputs: int,
        saved: Sequence[Any],
    ) -> None:
        self.backward: Callable[..., Sequence[Gradient]] | None = backward
        self.edges = [(x.node or x, x.output) if wants_grad(x) else None for x in inputs]
        self.saved = [(x.storage, x.storage.version) for x in saved if isinstance(x, Tensor)]
        self.outputs = outputs
        self.time = next(_clock)


def wants_grad(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad


def is_tracked(*inputs: object) -> bool:
    """Whether an op on these inputs must be recorded."""
    if not mode.enabled:
        return False
    if state.recording:  # freezing or thawing a parameter must record anew
        for x in inputs:
            if (
                isinstance(x, Tensor)
                and x.node is None
                and x.storage.pool is not state.recording.pool
            ):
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
    """Put an op on the tape, if any input needs it. `backward` gives one gradient, or None, per input.

    `saved` names the tensors that `backward` reads (by default the inputs): changing one before then is an error.
    `backward` must hold `output.detach()` rather than the output, which would never be freed.
    """
    if is_tracked(*inputs):
        output.requires_grad = True
        output.node = Node(backward, inputs, 1, inputs if saved is None else saved)
    return output


def record_many(
    outputs: Sequence[Tensor],
    inputs: Sequence[Any],
    backward: Callable[..., Sequence[Gradient]],
    saved: Sequence[Any] | None = None,
) -> tuple[Tensor, ...]:
    """Like `record`, for several outputs. `backward` takes a gradient for each, or None for an unused one."""
    if is_tracked(*inputs):
        node = Node(backward, inputs, len(outputs), inputs if saved is None else saved)
        for number, output in enumerate(outputs):
            output.requires_grad, output.node, output.output = True, node, number
    return tuple(outputs)


def backward(root: Tensor, gradient: Tensor | None = None, retain_graph: bool = False) -> None:
    """Add the gradient of `root` to the `.grad` of every leaf that it was computed from."""
    if not root.requires_grad:
        raise RuntimeError("this tensor was not computed from any tensor that requires a gradient")
    if gradient is None and root.numel() != 1:
        raise ValueError(f"backward() needs a scalar or a `gradient`, got shape {root.shape}")
    seed = ops.full_like(root, 1.0) if gradient is None else gradient.detach()
    if seed.shape != root.shape:
        raise ValueError(f"expected a gradient of shape {root.shape}, got {seed.shape}")
    with no_grad():
        leaves = _propagate(root, seed, retain_graph)
        _accumulate(leaves, shared=[seed])


def _propagate(
    root: Tensor, seed: Tensor, retain_graph: bool
) -> dict[Tensor, list[Tensor | Summands]]:
    """Run the nodes from newest to oldest, so that each has all its gradients. Returns what reached the leaves."""
    leaves: dict[Tensor, list[Tensor | Summands]] = {}
    arrived: dict[Node, list[list[Tensor]]] = {}
    ready: list[tuple[int, Node]] = []

    def send(target: Node | Tensor, output: int, gradient: Tensor | Summands) -> None:
        if isinstance(target, Tensor) and not target.requires_grad:  # frozen since the forward pass
            return
        if isinstance(gradient, Summands) and (isinstance(target, Node) or not gradient.can_wait):
            gradient = gradient.parts.sum(0)
        if isinstance(target, Tensor):
            leaves.setdefault(target, []).append(gradient)
        elif isinstance(gradient, Tensor):
            if target not in arrived:
                arrived[target] = [[] for _ in range(target.outputs)]
                heapq.heappush(ready, (-target.time, target))
            arrived[target][output].append(gradient)

    send(root.node or root, root.output, seed)
    while ready:
        _, node = heapq.heappop(ready)
        if node.backward is None:
            raise RuntimeError(
                "this graph was freed by an earlier backward(); pass retain_graph=True to that call"
            )
        if any(storage.version != version for storage, version in node.saved):
            raise RuntimeError(
                "a tensor that backward() needs was changed in place after it was used"
            )
        gradients = node.backward(
            *(ops.add_all(terms) if terms else None for terms in arrived.pop(node))
        )
        if isinstance(gradients, Tensor) or len(gradients) != len(node.edges):
            raise TypeError(
                f"an op's backward must return a list of {len(node.edges)}: a gradient, or None, for each input"
            )
        for edge, gradient in zip(node.edges, gradients, strict=True):
            if edge and gradient is not None:
                send(*edge, gradient)
        del gradients
        if not retain_graph:
            node.backward, node.saved, node.edges = None, [], []
    return leaves


def _accumulate(leaves: dict[Tensor, list[Tensor | Summands]], shared: list[Tensor]) -> None:
    """Give each leaf a dense gradient that shares memory with no other. `shared` belongs to the caller."""
    taken = {x.storage for x in shared}
    sums = []
    for leaf, terms in leaves.items():
        if len(terms) > 1:
            terms = [
                ops.add_all(
                    [term if isinstance(term, Tensor) else term.parts.sum(0) for term in terms]
                )
            ]
        term, existing = terms[0], leaf.grad
        if isinstance(term, Tensor):
            if not term.is_contiguous():
                term = term.contiguous()
            if existing is None and term.storage not in taken:
                taken.add(term.storage)
                leaf.grad = term
                continue
            term = Summands(term.unsqueeze(0))
        if existing is None or not existing.is_contiguous():
            leaf.grad = (
                allocate(leaf.shape, leaf.device) if existing is None else existing.contiguous()
            )
        sums.append((leaf._grad, term.parts, existing is not None))
    ops.foreach.sum_parts(sums)


from . import ops  # noqa: E402
