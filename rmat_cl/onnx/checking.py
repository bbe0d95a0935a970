"""Comparing a graph with its model, under ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ..tensor import Tensor
from .graph import ExportError, required
from .tracer import tensors_in

TOLERANCE = 1e-4  # of an output's largest value: what rounding adds up to in a deep model
MIN_SCALE = 1e-2  # an output counts as at least this large

Array = npt.NDArray[Any]


def outputs_of(model: Callable[..., Any], inputs: Sequence[Tensor]) -> list[Array]:
    """The tensors that the model returns. It gets copies, which it may write to."""
    outputs = [y.numpy() for y in tensors_in(model(*(x.clone() for x in inputs)))]
    if not outputs:
        raise ExportError("the model returns no tensor")
    return outputs


class Checker:
    """Raises an `ExportError` where the graph does not give the model's outputs.

    Args:
        content: The bytes of the .onnx file.
        model: What it was traced from.
        usual: The model's outputs on the examples. They give the scale of rounding errors.
    """

    def __init__(self, content: bytes, model: Callable[..., Any], usual: Sequence[Array]) -> None:
        runtime = required("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # it would print the errors that it raises
        try:
            self.session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no common base
            raise ExportError(f"ONNX Runtime cannot load the graph: {error}") from None
        self.model = model
        self.scales = [_scale(y) for y in usual]

    def check(self, inputs: Sequence[Tensor], may_refuse: bool = False) -> None:
        """With `may_refuse`, the model or the graph may raise, but not give another answer."""
        try:
            expected = outputs_of(self.model, inputs)
            found = self._run(inputs)
        except (ValueError, IndexError):
            if may_refuse:
                return
            raise
        for number, outputs in enumerate(zip(found, expected, self.scales, strict=True)):
            if not _agree(*outputs):
                raise ExportError(
                    f"on inputs of shapes {[x.shape for x in inputs]}, the graph's output {number} "
                    "is not the model's, so nothing was written; the model must depend on its "
                    "inputs alone, and take the same steps for every batch size"
                )

    def _run(self, inputs: Sequence[Tensor]) -> list[Array]:
        pairs = zip(self.session.get_inputs(), inputs, strict=True)
        feeds = {declared.name: x.numpy() for declared, x in pairs}
        try:
            return list(self.session.run(None, feeds))
        except Exception as error:
            shapes = [x.shape for x in inputs]
            raise ExportError(f"ONNX Runtime fails on inputs of shapes {shapes}: {error}") from None


def _scale(y: Array) -> float:
    return float(np.abs(y[np.isfinite(y)].astype(np.float64)).max(initial=MIN_SCALE))


def _agree(found: Array, expected: Array, scale: float) -> bool:
    """Axes of size one do not count: `squeeze()` drops a batch of one, which a graph keeps."""
    found = found.squeeze()
    expected = expected.squeeze()
    slack = TOLERANCE * max(scale, _scale(expected)) if expected.dtype.kind == "f" else 0
    return found.shape == expected.shape and np.allclose(found, expected, 0, slack, equal_nan=True)
