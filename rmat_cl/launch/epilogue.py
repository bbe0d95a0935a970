"""What a GEMM does with its finished sums."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..runtime.kernel import kernel
from ..tensor import Tensor
from .formulas import FORMULAS


class Rotation(NamedTuple):
    """Rotary position embedding of the first `columns` outputs, for rows that are sequences of `tokens`."""

    turns: Tensor
    step: Tensor | None
    first_position: int
    head: int
    columns: int
    tokens: int
    shared: int
    branch: int


@dataclass
class Epilogue:
    """What happens to finished sums (include/epilogue.cl). Its tensors are dense."""

    bias: Tensor | None = None
    activation: str | None = (
        None  # a name in FORMULAS; "swiglu" gates pairs of columns, halving their number
    )
    slope: float = 0.0
    residual: Tensor | None = None
    rotation: Rotation | None = None

    def launch(
        self,
        template: str,
        name: str,
        groups: tuple[int, ...],
        group: int,
        out: Tensor,
        *first: Any,
        **values: Any,
    ) -> None:
        gate = self.activation == "swiglu"
        height, width = out.shape[-2], out.shape[-1] * (1 + gate)
        if (
            not out.storage.device.is_cpu
        ):  # a CPU checks these as it runs, and so compiles fewer kernels
            given = [x for x in (self.bias, self.residual) if x is not None]
            sizes = width, self.rotation.head if self.rotation else 0, *(x.offset for x in given)
            values["whole_vectors"] = all(size % 4 == 0 for size in sizes)
            values |= {
                "with_bias": self.bias is not None,
                "with_residual": self.residual is not None,
            }
        formula = self.activation and FORMULAS[self.activation].value
        values |= {"activation": formula, "gate": gate, "rotate": self.rotation is not None}
        run = kernel(template, name, device=out.storage.device, group=group, **values)
        run(
            groups,
            *first,
            out,
            self.bias,
            self.residual,
            self.slope,
            *(self.rotation or ()),
            height,
            width,
        )


PLAIN = Epilogue()
