"""Ops that treat the real and the imaginary part alike, and apart."""

from __future__ import annotations

from typing import Any

from ..ops.registry import EXPORTS
from ..tensor import Tensor
from .tensor import ComplexTensor, Function, either, is_complex_value, overload, parts_of

# Their first argument alone holds values. A view of both parts is a view of the tensor.
_OF_ONE = """
    __getitem__ __neg__ broadcast_to chunk clone contiguous cumsum diagonal expand
    flatten flip gather index_select mean movedim narrow neg permute repeat repeat_interleave
    reshape roll select split squeeze sum swapaxes t take_along_dim tile transpose tril triu unbind
    unflatten unfold unsqueeze view
"""
# The positions and names of the arguments that hold values.
_OF_SEVERAL: dict[str, tuple[int | str, ...]] = {
    "cat concat concatenate stack": (0, "tensors"),
    "diff": (0, 3, 4, "x", "prepend", "append"),
    "masked_fill": (0, 2, "x", "value"),
    "scatter scatter_add": (0, 3, "x", "source", "src", "value"),
    "pad": (0, 3, "x", "value"),
    "copy_ fill_": (0, 1, "source", "src", "value"),
    "__setitem__": (0, 2),
}
_WRITES = {"copy_", "fill_", "__setitem__"}


def _joined(real: Any, imag: Any) -> Any:
    if isinstance(real, tuple):
        return tuple(map(ComplexTensor, real, imag))
    return ComplexTensor(real, imag)


def _part(value: Any, number: int) -> Any:
    if isinstance(value, list | tuple):
        return [_part(item, number) for item in value]
    return None if value is None else parts_of(value)[number]


def _partwise(holders: tuple[int | str, ...], writes: bool = False) -> Function:
    def definition(real_op: Function, *args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        if any(is_complex_value(given[key]) for key in given if key not in holders):
            raise TypeError(f"{real_op.__name__} takes complex numbers only as its values")
        if writes and not isinstance(args[0], ComplexTensor):
            raise TypeError("complex values do not fit a real tensor; take .real or .abs()")
        results = []
        for number in range(2):
            own: dict[Any, Any]
            own = given | {key: _part(given[key], number) for key in holders if key in given}
            positional = [own.pop(at) for at in range(len(args))]
            results.append(real_op(*positional, **own))
        return args[0] if writes else _joined(*results)

    return definition


for _name in _OF_ONE.split():
    _definition = _partwise((0, "x"))
    if _name in EXPORTS["rc"]:
        EXPORTS["rc"][_name] = either(EXPORTS["rc"][_name], _definition)
    if _name in EXPORTS["Tensor"]:  # on the subclass, so that real tensors pay nothing
        setattr(ComplexTensor, _name, either(getattr(Tensor, _name), _definition))

for _names, _holders in _OF_SEVERAL.items():
    for _name in _names.split():
        overload(_name)(_partwise(_holders, _name in _WRITES))

# rc.where takes its condition first, and the method takes it second.
EXPORTS["rc"]["where"] = either(EXPORTS["rc"]["where"], _partwise((1, 2, "a", "b")))
Tensor.where = either(Tensor.where, _partwise((0, 2, "other")))  # type: ignore[method-assign]


@overload("zero_")
def _zero(real_op: Function, z: ComplexTensor) -> Tensor:
    return z.copy_(0)
