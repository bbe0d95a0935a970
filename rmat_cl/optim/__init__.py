"""Optimisers. Each updates all its parameters in one launch."""

# ruff: noqa: F401
from . import lr_scheduler
from .adam import Adam, AdamW
from .optimizer import Optimizer, soft_update
from .rmsprop import RMSprop
from .sgd import SGD
