"""An ONNX graph under construction, whose values have NumPy's operators."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

# ONNX Runtime 1.14 has these, and is the oldest in MetaTrader 5.
OPSET = 17
IR_VERSION = 8
MAX_BYTES = 2**31 - 2**24  # of a protobuf message, less room for the nodes
END = np.iinfo(np.int64).max

Dims = Sequence[int | str | None]  # a name or None marks a size that varies


class ExportError(ValueError):
    """A model has no ONNX graph, or the graph gave other results than the model."""


def required(package: str) -> ModuleType:
    """A package of the `onnx` extra."""
    try:
        return importlib.import_module(package)
    except ImportError:
        raise ExportError(
            f"exporting needs the package {package}: pip install onnx onnxruntime pycparser"
        ) from None


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Graph:
    """Inputs, constants and nodes. What no output needs is left out of the file."""

    def __init__(self) -> None:
        self.inputs: dict[str, tuple[np.dtype[Any], Dims]] = {}
        self.constants: dict[str, npt.NDArray[Any]] = {}
        self.nodes: list[Node] = []
        self.origins: dict[str, str] = {}  # for each value, the op that it was made for
        self.origin = ""
        self.slice_bounds: list[tuple[int, int]] = []  # each with the size of its axis

    def input(self, name: str, dtype: npt.DTypeLike, dims: Dims) -> Value:
        """Declare the next input."""
        self.inputs[name] = np.dtype(dtype), dims
        return Value(self, name, dtype)

    def constant(self, values: npt.ArrayLike, dtype: npt.DTypeLike | None = None) -> Value:
        """A value that the file holds."""
        name = self._new_name()
        array = self.constants[name] = np.asarray(values, dtype)
        return Value(self, name, array.dtype, array.shape)

    def arange(self, count: int) -> Value:
        """0 to `count` - 1. The file holds only the count."""
        return self.constant(0, np.int64).op("Range", count, 1)

    def add(
        self,
        operator: str,
        inputs: Sequence[Value | None],
        dtypes: Sequence[npt.DTypeLike],
        **attributes: Any,
    ) -> list[Value]:
        """Add a node, with an output for each of `dtypes`. None leaves an input out."""
        outputs = [Value(self, self._new_name(), dtype) for dtype in dtypes]
        names = tuple("" if value is None else value.name for value in inputs)
        self.nodes.append(Node(operator, names, tuple(y.name for y in outputs), attributes))
        return outputs

    def serialize(self, outputs: Mapping[str, tuple[Value, Dims]]) -> bytes:
        """The bytes of an .onnx file with these outputs, each a value and its sizes."""
        onnx = required("onnx")
        helper = onnx.helper
        ends = [Node("Identity", (y.name,), (name,), {}) for name, (y, _) in outputs.items()]
        needed = set(outputs)
        nodes = []
        for node in reversed(self.nodes + ends):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        constants = {name: array for name, array in self.constants.items() if name in needed}
        if (size := sum(array.nbytes for array in constants.values())) > MAX_BYTES:
            raise ExportError(f"an ONNX file holds up to 2 GB of weights, not {size / 1e9:.1f}")

        def declared(name: str, dtype: np.dtype[Any], dims: Dims) -> Any:
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)

        # ONNX Runtime 1.19 names a fused node after its first part, and refuses two of one name.
        named = [helper.make_node(*node[:3], node.outputs[0], **node.attributes) for node in nodes]
        graph = helper.make_graph(
            named[::-1],
            "model",
            [declared(name, *description) for name, description in self.inputs.items()],
            [declared(name, y.dtype, dims) for name, (y, dims) in outputs.items()],
            [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        model = helper.make_model(
            graph,
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="rmat-cl",
        )
        content: bytes = model.SerializeToString()
        onnx.checker.check_model(content, full_check=True)
        return content

    def _new_name(self) -> str:
        name = f"/{len(self.origins)}"
        self.origins[name] = self.origin
        return name


def _binary(operator: str, dtype: Any = None, swap: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        first, second = (self.like(other), self) if swap else (self, other)
        return first.op(operator, second, dtype=dtype)

    return method


class Value:
    """A tensor of a graph. Nothing is promoted: a number takes the dtype of the value beside it.

    `shape` is known for constants and after `reshape`, and within the rules of ops.
    """

    __array_ufunc__ = None  # NumPy defers to our operators

    def __init__(
        self, graph: Graph, name: str, dtype: npt.DTypeLike, shape: Sequence[int] | None = None
    ) -> None:
        self.graph = graph
        self.name = name
        self.dtype = np.dtype(dtype)
        if shape is not None:
            self.shape = tuple(shape)

    def shaped(self, shape: Sequence[int]) -> Value:
        """This value, known to have `shape`."""
        return Value(self.graph, self.name, self.dtype, shape)

    def like(self, other: Any) -> Value:
        """`other` if it is a value, or else a constant of this one's dtype."""
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def integers(self, values: Any) -> Value:
        """`values` if it is a value, or else an int64 constant."""
        return values if isinstance(values, Value) else self.graph.constant(values, np.int64)

    def op(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Any ONNX operator with one output, by default of this value's dtype."""
        inputs = [self, *(None if other is None else self.like(other) for other in others)]
        return self.graph.add(operator, inputs, [dtype or self.dtype], **attributes)[0]

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__ = _binary("Sub")
    __rsub__ = _binary("Sub", swap=True)
    __truediv__ = _binary("Div")  # of integers, it rounds toward zero
    __rtruediv__ = _binary("Div", swap=True)
    __matmul__ = _binary("MatMul")
    __lt__ = _binary("Less", bool)
    __le__ = _binary("LessOrEqual", bool)
    __gt__ = _binary("Greater", bool)
    __ge__ = _binary("GreaterOrEqual", bool)
    __and__ = __rand__ = _binary("And")
    __or__ = __ror__ = _binary("Or")
    eq = _binary("Equal", bool)
    maximum = _binary("Max")
    minimum = _binary("Min")

    def __neg__(self) -> Value:
        return self.op("Neg")

    def __abs__(self) -> Value:
        return self.op("Abs")

    def __invert__(self) -> Value:
        return self.op("Not")

    def __bool__(self) -> bool:
        raise TypeError("a graph's value is not known until it runs; use where")

    def __mod__(self, other: Any) -> Value:
        """With the divisor's sign, as in Python."""
        if self.dtype.kind == "i":
            return self.op("Mod", other)
        divisor = self.like(other)
        rest = self.op("Mod", divisor, fmod=1)
        return where(~rest.eq(0) & ~(rest < 0).eq(divisor < 0), rest + divisor, rest)

    def __floordiv__(self, other: Any) -> Value:
        quotient: Value = (self - self % other) / other
        return quotient if self.dtype.kind == "i" else quotient.op("Round")

    def __getitem__(self, key: Any) -> Value:
        """For integers, slices and None. It has no ellipsis."""
        items = key if isinstance(key, tuple) else (key,)
        y = self
        for axis, item in reversed(list(enumerate(one for one in items if one is not None))):
            if not isinstance(item, slice):
                y = y.take(item, axis)
            elif item != slice(None):
                y = y.slice(axis, item)
        kept = [item for item in items if item is None or isinstance(item, slice)]
        new = [axis for axis, item in enumerate(kept) if item is None]
        return y.op("Unsqueeze", self.integers(new)) if new else y

    def slice(self, axis: int, part: slice) -> Value:
        """A `part` of one axis, with a positive step."""
        bounds = part.start or 0, END if part.stop is None else part.stop, axis, part.step or 1
        return self.op("Slice", *(self.integers([bound]) for bound in bounds))

    def take(self, indices: Any, axis: int = 0) -> Value:
        """The entries along `axis` that `indices` name."""
        return self.op("Gather", self.integers(indices), axis=axis)

    def astype(self, dtype: npt.DTypeLike) -> Value:
        """Floats become integers by rounding toward zero."""
        if np.dtype(dtype) == self.dtype:
            return self
        code = required("onnx").helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.op("Cast", dtype=dtype, to=code)

    def reshape(self, *shape: int) -> Value:
        """One size may be -1."""
        return self.op("Reshape", self.integers(shape), allowzero=int(0 in shape)).shaped(shape)

    def expand(self, *shape: int) -> Value:
        """Broadcast against `shape`."""
        return self.op("Expand", self.integers(shape))

    def permute(self, *axes: int) -> Value:
        """The axes in this order."""
        return self if list(axes) == sorted(axes) else self.op("Transpose", perm=list(axes))

    def clip(self, low: Any, high: Any) -> Value:
        """Raised to `low`, and then lowered to `high`."""
        return self.maximum(low).minimum(high)

    def floor(self) -> Value:
        """ONNX Runtime 1.14's Floor has no float64, and overflows past 2**31."""
        nearest = self.op("Round")
        return where(nearest > self, nearest - 1, nearest)

    def ceil(self) -> Value:
        return -(-self).floor()

    def reduce(self, how: str, axes: Sequence[int], keepdim: bool = False) -> Value:
        """The "Sum", "Mean", "Max" or "Min" over `axes`."""
        if not axes:
            return self
        if how == "Sum":
            return self.op("ReduceSum", self.integers(axes), keepdims=int(keepdim))
        return self.op(f"Reduce{how}", axes=list(axes), keepdims=int(keepdim))


def where(condition: Value, a: Any, b: Any) -> Value:
    """`a` where `condition` holds, and `b` elsewhere. Two numbers give float64."""
    typed = a if isinstance(a, Value) else b
    if not isinstance(typed, Value):
        typed = a = condition.graph.constant(a, np.float64)
    if typed.dtype == bool:  # ONNX Runtime's Where has no such type
        return condition.op("And", a).op("Or", (~condition).op("And", b))
    return condition.op("Where", typed.like(a), typed.like(b), dtype=typed.dtype)


def cat(values: Sequence[Value], axis: int = 0) -> Value:
    """Join values of one dtype along `axis`."""
    return values[0].op("Concat", *values[1:], axis=axis)
