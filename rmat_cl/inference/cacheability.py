"""Whether a KV cache gives what a function gives on whole sequences.

It does if tokens meet only in `RoPEAttention`, and nothing depends on how many there are. A trace
shows that. Any op without a rule here counts as mixing tokens, so a doubt costs speed and never
gives a wrong number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..autograd import no_grad
from ..fusion.tracer import StandIn, Untraceable, run_untraced
from ..launch.elementwise import broadcast_shapes
from ..launch.formulas import FORMULAS
from ..launch.rotary import Positions
from ..ops.elementwise import common_dtype
from ..ops.registry import Call, trace
from ..runtime.device import Device
from ..runtime.profiler import note_unfused
from ..tensor import DType, Shape, Tensor, boolean, float32
from .decoding import decoding

LEADING = 2  # axes: the batch and the tokens


class _Tokens(StandIn):
    """A traced value [batch, tokens, ...]."""

    __slots__ = ("tracer",)

    def __init__(self, tracer: _Tracer, features: Shape, dtype: DType) -> None:
        super().__init__((*tracer.leading, *features), dtype)
        self.tracer = tracer

    @property
    def device(self) -> Device:
        return self.tracer.device

    def detach(self) -> Tensor:
        return self

    def _updated(self, other: Any) -> Any:
        """Only what depends on what matters here, and that is the same for each operator."""
        return self + other

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _updated
    add_ = sub_ = mul_ = div_ = _updated  # type: ignore[assignment]


def _features(x: Any, *axes: int) -> Shape:
    """The shape of one token of x. The `axes` that an op works along must lie within it."""
    if not isinstance(x, _Tokens):
        raise Untraceable("it combines tokens with a tensor from outside")
    if any(axis % x.ndim < LEADING for axis in axes):
        raise Untraceable("it works along the tokens or the batch")
    return x.shape[LEADING:]


def _shadow(x: Tensor) -> NDArray[np.bool_]:
    """An array of x's shape without memory, for NumPy to work out the shape of a view."""
    return np.broadcast_to(False, x.shape)


def _is_traced(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_is_traced, value))
    return isinstance(value, _Tokens)


class _Tracer:
    """Has a method `_op_NAME` for each op that can keep to a token. It logs what they do."""

    def __init__(self, device: Device, leading: Shape) -> None:
        self.device = device
        self.leading = leading
        self.positions = Positions()  # only attention layers hand this very record to `rope`
        self.log: list[Any] = []
        self.layout: list[tuple[int, int]] = []

    def __call__(self, call: Call) -> Any:
        rule = getattr(self, f"_op_{call.name}", None)
        if rule and _is_traced([*call.args, *call.kwargs.values()]):
            return rule(*call.arguments.values())
        return run_untraced(call)

    def result(self, what: Any, features: Shape, dtype: DType = float32) -> Tensor:
        self.log.append((what, features))
        return _Tokens(self, features, dtype)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        heads, dim = _features(q)
        self.layout.append((heads, dim))
        return self.result("attention", (heads, dim))

    def _op_rope(self, x: Tensor, frequencies: Tensor, positions: Positions) -> Tensor:
        if positions is not self.positions:
            raise Untraceable("it has rotary attention where no cache can reach")
        return self.result("rope", _features(x))

    def _op_linear(self, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        if _is_traced([weight, bias]):
            raise Untraceable("it multiplies tokens by tokens")
        return self.result(("linear", settings), (*_features(x, -1)[:-1], len(weight)))

    def _op_elementwise(self, formula: str, operands: Sequence[Any]) -> Tensor:
        tensors = [x for x in operands if isinstance(x, Tensor)]
        shape = broadcast_shapes(*(x.shape for x in tensors))
        for x in tensors:
            spans = ((1,) * (len(shape) - x.ndim) + x.shape)[:LEADING]
            if x.ndim != len(shape) if _is_traced(x) else spans != (1, 1):
                raise Untraceable("it has a value for each position")
        numbers = [_number(x) for x in operands if not _is_traced(x)]
        dtypes = {"bool": boolean, "float": float32}
        dtype = dtypes.get(FORMULAS[formula].result, common_dtype(tuple(operands)))
        return self.result((formula, numbers), shape[LEADING:], dtype)

    def _op_normalize_rows(self, x: Tensor, weight: Any, bias: Any, *settings: Any) -> Tensor:
        return self.result(("normalize", settings), _features(x, -1))

    def _op_glu(self, x: Tensor, dim: int) -> Tensor:
        sizes = enumerate(_features(x, dim), LEADING)
        return self.result(("glu", dim), tuple(n // 2 if axis == dim else n for axis, n in sizes))

    def _op_softmax(self, x: Tensor, dim: int, log: bool) -> Tensor:
        return self.result(("softmax", dim, log), _features(x, dim))

    def _op_sum(self, x: Tensor, axes: list[int], keepdim: bool, correction: Any) -> Tensor:
        sizes = enumerate(_features(x, *axes), LEADING)
        kept = [1 if axis in axes else size for axis, size in sizes if keepdim or axis not in axes]
        return self.result(("sum", axes, correction), tuple(kept))

    def _op_cat(self, tensors: Sequence[Tensor], dim: int) -> Tensor:
        shapes = [list(_features(x, dim)) for x in tensors]
        axis = dim % tensors[0].ndim - LEADING
        shapes[0][axis] = sum(shape[axis] for shape in shapes)
        return self.result(("cat", dim), tuple(shapes[0]), common_dtype(tuple(tensors)))

    def _op_index_select(self, table: Tensor, dim: int, ids: Tensor, from_end: bool) -> Tensor:
        if _is_traced(table) or dim != 0:
            raise Untraceable("it picks among tokens")
        return self.result("embedding", (*_features(ids), *table.shape[1:]), table.dtype)

    def _view(self, what: Any, x: Tensor, shape: Shape, keeps_tokens: bool = True) -> Tensor:
        if not keeps_tokens or shape[:LEADING] != self.leading:
            raise Untraceable("it rearranges tokens")
        return self.result(what, shape[LEADING:], x.dtype)

    def _op_reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return self._view("reshape", x, _shadow(x).reshape(shape).shape)

    def _op_permute(self, x: Tensor, dims: Shape) -> Tensor:
        keeps_tokens = [dim % x.ndim for dim in dims[:LEADING]] == [0, 1]
        return self._view(("permute", dims), x, _shadow(x).transpose(dims).shape, keeps_tokens)

    def _op_slice(self, x: Tensor, items: list[Any]) -> Tensor:
        keeps_tokens = items[:LEADING] == [slice(None)] * LEADING
        return self._view(("slice", items), x, _shadow(x)[tuple(items)].shape, keeps_tokens)

    def _op_split(self, x: Tensor, size: int | Sequence[int], dim: int) -> tuple[Tensor, ...]:
        _features(x, dim)
        total = x.shape[dim]
        ends = range(size, total, size) if isinstance(size, int) else np.cumsum(size)[:-1]
        return tuple(self._view("split", x, part.shape) for part in np.split(_shadow(x), ends, dim))

    def _op_clone(self, x: Tensor) -> Tensor:
        return self.result("clone", _features(x), x.dtype)

    def _op_cast(self, x: Tensor, dtype: DType) -> Tensor:
        return self.result("cast", _features(x), dtype)


def _number(operand: Any) -> str | None:
    """A scalar's value, which may have come from the number of tokens. As text, NaN equals NaN."""
    if isinstance(operand, Tensor):
        return str(operand.item()) if operand.numel() == 1 else None
    return str(operand)


def _traced(function: Callable[..., Any], examples: Sequence[Tensor], leading: Shape) -> _Tracer:
    tracer = _Tracer(examples[0].device, leading)
    inputs = [_Tokens(tracer, x.shape[LEADING:], x.dtype) for x in examples]
    with no_grad(), decoding(tracer.positions, tracer.attend):
        result = trace(tracer, function, *inputs)
    for output in result if isinstance(result, tuple) else [result]:
        _features(output)
    return tracer


def cache_layout(
    function: Callable[..., Any], examples: Sequence[Tensor], max_tokens: int
) -> list[tuple[int, int]]:
    """The heads and their size for each `Cache` that `function` needs under `decoding`, in order.

    Args:
        function: From tensors [batch, tokens, ...] to one or a tuple of such. It is only traced.
        examples: Its inputs, for their devices, dtypes and further axes.
        max_tokens: The longest sequence that it will see.

    Raises:
        ValueError: It may not give the same on a cache, or on a `Fork`. The text says why.
    """
    try:
        step = _traced(function, examples, (2, 1))
        for tokens in (2, max_tokens):
            if _traced(function, examples, (3, tokens)).log != step.log:
                raise Untraceable("it depends on the number of tokens")
    except Exception as error:  # a layer may do anything with a stand-in
        note_unfused(examples[0].device, "KV cache", str(error))
        raise ValueError(str(error)) from error
    return step.layout
