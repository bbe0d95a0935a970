"""Export to ONNX. Writing a file needs the `onnx` extra; importing this does not."""

from .exporting import export
from .graph import ExportError, Graph, Value, cat, where
from .tracer import trace

__all__ = ["ExportError", "Graph", "Value", "cat", "export", "trace", "where"]
