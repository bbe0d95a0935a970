"""What a GEMM does with its finished sums (kernels/include/epilogue.cl)."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor
from .formulas import FORMULAS
from .grid import GPU_LANES


class Rotation(NamedTuple):
    """RoPE on the first outputs of each row.

    Attributes:
        cos_sin: The table of cosines and sines, with a row for each position.
        step: An int32 on the device that is added to every position, or None.
        first_position: The position of a sequence's first token.
        head: The head size.
        rotated_columns: How many outputs are rotated.
        tokens: The rows are sequences of this many tokens.
        shared: The tokens of history in each, as in `Fork`.
        branch: The tokens in each branch after it.
    """

    cos_sin: Tensor
    step: Tensor | None
    first_position: int
    head: int
    rotated_columns: int
    tokens: int
    shared: int
    branch: int


@dataclass
class Epilogue:
    """activation(sums + bias) + residual. Its tensors are dense.

    Attributes:
        bias: [columns], or None.
        activation: A name in FORMULAS. "swiglu" gates pairs of columns, halving their number.
        slope: The activation's parameter.
        residual: [rows, columns], or None.
        rotation: RoPE, in place of an activation.
    """

    bias: Tensor | None = None
    activation: str | None = None
    slope: float = 0.0
    residual: Tensor | None = None
    rotation: Rotation | None = None

    @property
    def columns_per_output(self) -> int:
        return 2 if self.activation == "swiglu" else 1

    def compile(self, template: str, name: str, b: Tensor, **values: Any) -> Kernel:
        """The kernel of a schedule of a·bᵀ that ends with this epilogue."""
        device = b.storage.device
        if not device.is_cpu:  # a CPU checks these as it runs, and so compiles fewer kernels
            values.update(self._layout(b.shape[-2]))
        return kernel(
            template,
            name,
            device=device,
            activation=self.activation and FORMULAS[self.activation].value,
            gate=self.activation == "swiglu",
            rotate=self.rotation is not None,
            **values,
        )

    def arguments(self) -> dict[str, Any]:
        """The kernel's arguments that belong to the epilogue."""
        arguments = {"bias": self.bias, "residual": self.residual, "slope": self.slope}
        return arguments | self.rotation._asdict() if self.rotation else arguments

    def _layout(self, columns: int) -> dict[str, Hashable]:
        head = self.rotation.head if self.rotation else 0
        sizes = [columns, head]
        sizes += [x.offset for x in (self.bias, self.residual) if x is not None]
        return {
            "whole_vectors": math.gcd(*sizes) % GPU_LANES == 0,
            "fixed_head": head,
            "with_bias": self.bias is not None,
            "with_residual": self.residual is not None,
        }


PLAIN = Epilogue()
