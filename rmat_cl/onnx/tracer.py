"""Runs a function, and adds each op that it applies to a graph.

A tensor is known by its memory and its layout there, so `detach` and writes in place need no hooks.
Memory that the trace did not make holds constants. Memory that depends on the inputs can be read
by ops alone, since anything else would carry the example's values into a constant.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..autograd import no_grad
from ..ops import registry
from ..ops.registry import Call, tracing
from ..runtime.memory import Storage
from ..tensor import Tensor, tensor
from . import axis_rules, layer_rules  # noqa: F401  (they declare their rules)
from .graph import ExportError, Graph, Value
from .rules import COMPOSITE, CONSTANT_ONLY, RULES, UNSUPPORTED, Result

Derivation = Callable[[Value], Value]  # from all of some memory to a view of it


class _Dependent(Storage):
    """What a storage is while it depends on the inputs of a trace. An op runs without a tracer."""

    __slots__ = ()

    @property
    def buffer(self) -> Any:  # type: ignore[override]
        if tracing.tracer is not None:
            raise ExportError(
                "cannot export a model that reaches the values of a computed tensor outside of "
                "ops, as `item`, `numpy`, `if x > 0` and kernels of your own do"
            )
        return vars(Storage)["buffer"].__get__(self)


@dataclass
class _Memory:
    """What a storage holds. Its views go by their tensors' ids, and else by their layouts."""

    whole: Value  # as the tensor that it was first seen as
    version: int
    is_own: bool  # whether the trace made it
    views: dict[Hashable, Derivation] = field(default_factory=dict)
    known: dict[Derivation, Value] = field(default_factory=dict)  # since the last write
    tensors: list[Tensor] = field(default_factory=list)  # so that no id is used again

    def add(self, view: Tensor, derivation: Derivation) -> None:
        # x[:64] has the layout of x until the batch is larger, so a layout alone will not do.
        self.views.setdefault(id(view), derivation)
        self.views.setdefault(_layout(view), derivation)
        self.tensors.append(view)

    def find(self, view: Tensor) -> Derivation | None:
        return self.views.get(id(view)) or self.views.get(_layout(view))


def _whole(value: Value) -> Value:
    return value


def _layout(x: Tensor) -> Hashable:
    return x.offset, x.shape, x.strides, x.dtype


def tensors_in(nested: Any) -> Iterator[Tensor]:
    """The tensors among nested tuples, lists and dicts, in order."""
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, tuple | list | dict):
        for part in nested.values() if isinstance(nested, dict) else nested:
            yield from tensors_in(part)


class _Tracer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.memories: dict[Storage, _Memory] = {}

    def bind(self, x: Tensor, value: Value, is_own: bool = True) -> _Memory:
        """From now on, the memory of `x` holds `value`."""
        memory = self.memories[x.storage] = _Memory(
            value.shaped(x.shape), x.storage.version, is_own
        )
        memory.add(x, _whole)
        return memory

    def release(self) -> None:
        for storage in self.memories:
            storage.__class__ = Storage

    def value(self, x: Tensor) -> Value:
        memory, derivation = self._find(x)
        if derivation not in memory.known:
            memory.known[derivation] = derivation(memory.whole)
        return memory.known[derivation].shaped(x.shape)

    def __call__(self, call: Call) -> Any:
        if call.name in COMPOSITE:
            return call.op.function(*call.args, **call.kwargs)
        label = call.args[0] if call.name == "elementwise" else call.name
        self.graph.origin = label
        try:
            return self._write(call) if call.name == "copy_" else self._apply(call)
        except ExportError as error:
            raise ExportError(f"cannot export {label}: {error}") from None

    def _find(self, x: Tensor) -> tuple[_Memory, Derivation]:
        """Where `x` lies. What the trace has not seen yet is a constant."""
        memory = self.memories.get(x.storage)
        if memory and memory.version != x.storage.version:  # as after `upload`
            memory = None
        if memory and (derivation := memory.find(x)):
            return memory, derivation
        if memory and memory.is_own:
            raise ExportError("a tensor comes from `restride`, which has no ONNX form")
        constant = self.graph.constant(registry.trace(None, x.numpy))
        if memory is None:
            return self.bind(x, constant, is_own=False), _whole
        memory.add(x, lambda _: constant)
        return self._find(x)

    def _converted(self, argument: Any) -> Any:
        if type(argument) in (tuple, list):
            return [self._converted(part) for part in argument]
        return self.value(argument) if isinstance(argument, Tensor) else argument

    def _apply(self, call: Call) -> Any:
        inputs = list(tensors_in([call.args, call.kwargs]))
        if call.name in CONSTANT_ONLY and not _depend(inputs):
            return call.run()
        if call.name not in RULES:
            raise ExportError((UNSUPPORTED | CONSTANT_ONLY).get(call.name, "it has no ONNX form"))
        bound = inspect.signature(call.op.function).bind(*call.args, **call.kwargs)
        bound.apply_defaults()
        arguments = [self._converted(argument) for argument in bound.args]
        keywords = {name: self._converted(argument) for name, argument in bound.kwargs.items()}
        result = call.run()
        outputs = list(tensors_in(result))
        out = Result(self.graph, outputs[0].shape, outputs[0].dtype, [y.shape for y in outputs])
        rule = RULES[call.name]

        def emit(*arguments: Any) -> list[Value]:
            values = rule(out, *arguments, **keywords)
            return [values] if isinstance(values, Value) else list(values)

        if inputs and outputs[0].storage is inputs[0].storage:
            self._add_views(inputs[0], outputs, lambda x: emit(x, *arguments[1:]))
            return result
        if len({y.storage for y in outputs}) < len(outputs):
            result = _apart(result)
        for y, value in zip(tensors_in(result), emit(*arguments), strict=True):
            self.bind(y, value)
            _inherit(y, inputs)
        return result

    def _add_views(
        self, x: Tensor, views: list[Tensor], emit: Callable[[Value], list[Value]]
    ) -> None:
        memory, parent = self._find(x)
        shape = x.shape

        def derivation_of(number: int) -> Derivation:
            return lambda whole: emit(parent(whole).shaped(shape))[number]

        for number, (view, value) in enumerate(zip(views, emit(self.value(x)), strict=True)):
            derivation = derivation_of(number)
            memory.add(view, derivation)
            memory.known[derivation] = value

    def _write(self, call: Call) -> Any:
        target, source = call.arguments.values()
        value = self.value(source) if isinstance(source, Tensor) else self.graph.constant(source)
        value = value.astype(target.dtype).expand(*target.shape)
        if target.storage not in self.memories and not target.storage.version:  # it is new
            self.bind(target, value)
        memory, derivation = self._find(target)
        if not memory.is_own:
            raise ExportError(
                "it changes a tensor that the model did not compute, and a graph keeps no state; "
                "clone the tensor first"
            )
        shape = memory.whole.shape
        if derivation is not _whole:
            places = derivation(self.graph.arange(math.prod(shape)).reshape(*shape)).reshape(-1)
            flat = memory.whole.reshape(-1).op("ScatterElements", places, value.reshape(-1))
            value = flat.reshape(*shape)
        result = call.run()
        memory.whole = value.shaped(shape)
        memory.version = target.storage.version
        memory.known.clear()
        _inherit(target, list(tensors_in(source)))
        return result


def _depend(tensors: list[Tensor]) -> bool:
    return any(isinstance(x.storage, _Dependent) for x in tensors)


def _inherit(y: Tensor, sources: list[Tensor]) -> None:
    if _depend(sources):
        y.storage.__class__ = _Dependent


def _apart(outputs: Any) -> Any:
    """An op's several results, each in memory of its own."""
    copies = [registry.trace(None, y.clone) for y in outputs]
    return outputs._make(copies) if hasattr(outputs, "_make") else tuple(copies)


def trace_on(
    function: Callable[..., Any], inputs: Sequence[Value], examples: Sequence[Any]
) -> tuple[list[Value], list[Tensor]]:
    """The tensors that `function` returns: in the graph of `inputs`, and on `examples`."""
    tracer = _Tracer(inputs[0].graph)
    arguments = [x.detach().clone() if isinstance(x, Tensor) else tensor(x) for x in examples]
    try:
        for argument, value in zip(arguments, inputs, strict=True):
            tracer.bind(argument, value)
            argument.storage.__class__ = _Dependent
        with no_grad():
            outputs = list(tensors_in(registry.trace(tracer, function, *arguments)))
        return [tracer.value(y) for y in outputs], outputs
    finally:
        tracer.release()


def trace(function: Callable[..., Any], *inputs: Value) -> list[Value]:
    """Add what a function of tensors computes to a graph, and give the values that it returns.

    Args:
        function: It is run once, on zeros.
        inputs: Its arguments, each with a known shape, as `reshape` gives it.
    """
    return trace_on(function, inputs, [np.zeros(x.shape, x.dtype) for x in inputs])[0]
