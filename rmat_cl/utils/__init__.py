"""PyTorch's path to loading data."""

from . import data  # noqa: F401
