"""Optimisers. Each updates all its parameters in one launch."""

# ruff: noqa: F401
from .adam import Adam, AdamW
from .optimizer import Optimizer, soft_update
