"""The tensors that modules learn."""

from __future__ import annotations

import copy
from typing import Any

import numpy.typing as npt

from ..complex_numbers.creation import as_tensor
from ..complex_numbers.tensor import ComplexTensor, parts_of
from ..ops.aliases import overlaps_itself
from ..tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module learns. Assign it to an attribute, and `parameters()` finds it.

    Args:
        data: Its values: a tensor, whose memory it shares unless that is expanded, or an array.
        requires_grad: With False it is frozen.
    """

    __slots__ = ()

    def __new__(cls, data: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(ComplexParameter if isinstance(data, ComplexTensor) else cls)

    def __init__(self, data: Tensor | npt.ArrayLike = (), requires_grad: bool = True) -> None:
        x = as_tensor(data)
        if overlaps_itself(x.shape, x.strides):
            x = x.detach().clone()
        super().__init__(x.storage, x.offset, x.shape, x.strides, x.dtype)
        self.requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        twin = Parameter(self.detach().clone(), self.requires_grad)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


class ComplexParameter(ComplexTensor, Parameter):
    """What `Parameter` makes of a complex tensor. Optimisers update its two parts."""

    __slots__ = ()

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        super().__init__(*(Parameter(part.detach(), requires_grad) for part in parts_of(data)))
