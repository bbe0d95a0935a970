"""From a model to a checked .onnx file.

Python's arithmetic on sizes is invisible to a tracer. So the model is traced at three batch sizes.
The graphs must be alike but for constants that lie on a line, which the file then computes from
the batch size.
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from ..autograd import no_grad
from ..checkpoint import write_atomically
from ..nn.module import Module
from ..tensor import Tensor, as_tensor, int64
from .checking import Array, Checker, outputs_of
from .graph import Dims, ExportError, Graph, Node, Value, required
from .tracer import trace_on

BATCH = "batch"
OTHER_BATCHES = 2, 3, 19, 37  # the example's own size is traced beside the smallest and the largest
FIXED = "give batch_axis=None for a graph of this one size"


class _Trace(NamedTuple):
    batch: int
    graph: Graph
    outputs: list[Value]


def export(
    model: Callable[..., Any],
    example_inputs: Any,
    path: str | PathLike[str],
    *,
    batch_axis: int | Sequence[int | None] | None = 0,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Write a model as ONNX, in evaluation mode. With onnxruntime installed, it is checked first.

    Args:
        model: A module or a function, from tensors to a tensor or a tuple, list or dict of them.
        example_inputs: A tensor or an array, or a tuple of them.
        path: The file.
        batch_axis: The axis that may have any size, or one for each input. None means none.
        input_names: By default "input", or "input_0", "input_1" and so on.
        output_names: Likewise, with "output".
    """
    required("onnx")
    several = isinstance(example_inputs, tuple | list)
    examples = [as_tensor(x) for x in (example_inputs if several else [example_inputs])]
    axes = _batch_axes(batch_axis, examples)
    names = _names("input", input_names, len(examples))
    own = next((x.shape[axis] for x, axis in zip(examples, axes, strict=True) if axis >= 0), 0)
    others = [size for size in OTHER_BATCHES if size != own]
    # An axis of size one broadcasts and squeezes, so that size is checked but not traced.
    batches = [own if own > 1 else others[1], others[0], others[-1]] if own else [0]

    def inputs_of(batch: int) -> list[Tensor]:
        return [_resized(x, axis, batch) for x, axis in zip(examples, axes, strict=True)]

    with _evaluating(model), no_grad():
        expected = outputs_of(model, inputs_of(own))  # first, so that caches are filled untraced
        if any(np.asarray(x).dtype.kind == "c" for x in (*examples, *expected)):
            raise ExportError("inputs and outputs cannot be complex; use their real and imag")
        traces = [_traced(model, inputs_of(batch), batch, names, axes, own) for batch in batches]
        results = _names("output", output_names, len(expected), taken=names)
        graph, outputs = _for_any_batch(traces, names, axes)
        content = graph.serialize(dict(zip(results, outputs, strict=True)))
        if importlib.util.find_spec("onnxruntime"):
            checker = Checker(content, model, expected)
            checker.check(inputs_of(own))
            if own:
                checker.check(inputs_of(next(size for size in others if size not in batches)))
            if own > 1:
                checker.check(inputs_of(1), may_refuse=True)
    write_atomically(path, content)


def _batch_axes(batch_axis: Any, examples: list[Tensor]) -> list[int]:
    """For each input its batch axis, or -1."""
    given = batch_axis if isinstance(batch_axis, Sequence) else [batch_axis] * len(examples)
    shapes = [x.shape for x in examples]
    if not examples or len(given) != len(examples):
        raise ExportError(
            f"expected a batch axis for each of some inputs, got {given} for {shapes}"
        )
    pairs = [(x, axis) for x, axis in zip(shapes, given, strict=True) if axis is not None]
    sizes = {shape[axis] if -len(shape) <= axis < len(shape) else 0 for shape, axis in pairs}
    if len(sizes) > 1 or 0 in sizes:
        raise ExportError(
            f"inputs of shapes {shapes} have no common batch on the axes {list(given)}; "
            "give batch_axis for each, with None for one that has no batch"
        )
    return [-1 if axis is None else axis % len(x) for x, axis in zip(shapes, given, strict=True)]


def _names(
    kind: str, given: Sequence[str] | None, count: int, taken: Sequence[str] = ()
) -> list[str]:
    if given is None:
        given = [kind] if count == 1 else [f"{kind}_{number}" for number in range(count)]
    valid = {name for name in given if name.isidentifier() and name not in taken}
    if isinstance(given, str) or not count == len(given) == len(valid):
        raise ExportError(
            f"expected a list of {count} different words as {kind}_names, got {given}"
        )
    return list(given)


def _resized(x: Tensor, axis: int, batch: int) -> Tensor:
    """A copy of `x` with its samples repeated or cut."""
    values = x.numpy()
    if axis >= 0:
        values = values.take(np.arange(batch), axis, mode="wrap")
    return as_tensor(values, device=x.device)


def _modules_of(model: Callable[..., Any]) -> list[Module]:
    """The model itself, a method's owner, or those that a function names."""
    inner = inspect.unwrap(model)  # under `no_grad` or `replay`, say
    candidates = [getattr(one, "__self__", one) for one in (model, inner)]
    if inspect.isfunction(inner):
        named = inspect.getclosurevars(inner)
        candidates += [*named.nonlocals.values(), *named.globals.values()]
    return [one for one in candidates if isinstance(one, Module)]


@contextlib.contextmanager
def _evaluating(model: Callable[..., Any]) -> Iterator[None]:
    """In training mode, running a model would move its running statistics."""
    owners = _modules_of(model)
    modes = [(one, one.training) for owner in owners for one in owner.modules()]
    try:
        for owner in owners:
            owner.eval()
        yield
    finally:
        for module, training in modes:
            module.training = training


def _traced(
    model: Callable[..., Any],
    examples: list[Tensor],
    batch: int,
    names: list[str],
    axes: list[int],
    own: int,
) -> _Trace:
    graph = Graph()
    inputs = [
        graph.input(name, x.dtype, [BATCH if at == axis else n for at, n in enumerate(x.shape)])
        for name, x, axis in zip(names, examples, axes, strict=True)
    ]
    try:
        return _Trace(batch, graph, trace_on(model, inputs, examples)[0])
    except (ValueError, IndexError) as error:
        if batch == own or isinstance(error, ExportError):
            raise
        raise ExportError(f"the model fails on a batch of {batch} ({error}); {FIXED}") from error


def _for_any_batch(
    traces: list[_Trace], names: list[str], axes: list[int]
) -> tuple[Graph, list[tuple[Value, Dims]]]:
    """The first trace's graph, in which what followed the batch size is computed from it."""
    graph = traces[0].graph
    for other in traces[1:]:
        _check_alike(traces[0], other)
    _check_slices(traces)
    body = graph.nodes
    graph.nodes = []
    sizes = np.array([trace.batch for trace in traces])
    for name in list(graph.constants):
        arrays = [trace.graph.constants[name] for trace in traces]
        if all(np.array_equal(arrays[0], array, equal_nan=True) for array in arrays[1:]):
            continue
        line = _line_through(sizes, arrays)
        if line is None:
            raise ExportError(
                f"cannot export {graph.origins[name] or 'an output'}: it has a number that "
                f"differs from call to call, and not in proportion to the batch size; {FIXED}"
            )
        first = next(number for number, axis in enumerate(axes) if axis >= 0)
        source = Value(graph, names[first], graph.inputs[names[first]][0])
        batch = source.op("Shape", dtype=int64)[axes[first]].astype(line[0].dtype)
        value = (batch * line[0] + line[1]).astype(graph.constants.pop(name).dtype)
        graph.nodes.append(Node("Identity", (value.name,), (name,), {}))
    graph.nodes += body

    outputs: list[tuple[Value, Dims]] = []
    for values in zip(*(trace.outputs for trace in traces), strict=True):
        by_axis = np.array([y.shape for y in values], int64).T
        dims = [
            int(own[0]) if len(set(own)) == 1 else BATCH if (own == sizes).all() else None
            for own in by_axis
        ]
        outputs.append((values[0], dims))
    return graph, outputs


def _check_alike(first: _Trace, second: _Trace) -> None:
    def steps(trace: _Trace) -> list[Node]:
        ends = [Node(str(len(y.shape)), (y.name,), ("",), {}) for y in trace.outputs]
        return [*trace.graph.nodes, *ends, Node("", (), ("",), {})]

    for one, other in zip(steps(first), steps(second), strict=False):
        if one != other:
            origin = first.graph.origins.get(one.outputs[0]) or "its end"
            raise ExportError(
                f"the model takes other steps for a batch of {first.batch} than for one of "
                f"{second.batch}, from {origin} on; {FIXED}"
            )


def _check_slices(traces: list[_Trace]) -> None:
    """x[:64] is all of x up to a batch of 64, so some trace must show what it is beyond."""
    for same_bound in zip(*(trace.graph.slice_bounds for trace in traces), strict=True):
        bounds, sizes = map(set, zip(*same_bound, strict=True))
        if len(bounds) == 1 and len(sizes) > 1 and max(bounds) >= max(sizes):
            raise ExportError(
                f"a slice at {max(bounds)} lies past the end of the batch; "
                f"pass a larger example, or {FIXED}"
            )


def _line_through(sizes: Array, arrays: list[Array]) -> tuple[Array, Array] | None:
    """The slope and the intercept that give each of `arrays` from its size, if there are any."""
    if len({array.shape for array in arrays}) > 1 or arrays[0].dtype.kind == "b":
        return None
    is_whole = arrays[0].dtype.kind == "i"
    values = np.stack(arrays).astype(int64 if is_whole else np.float64)
    rise = values[-1] - values[1]
    run = sizes[-1] - sizes[1]
    slope = rise // run if is_whole else rise / run
    intercept = values[1] - slope * sizes[1]
    misfit = np.abs(np.multiply.outer(sizes, slope) + intercept - values)
    fits = (misfit <= (0 if is_whole else 1e-6 * np.abs(values))).all()
    return (np.asarray(slope), np.asarray(intercept)) if fits else None
