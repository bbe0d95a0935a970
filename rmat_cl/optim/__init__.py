"""Optimisers. Each updates all its parameters in one launch."""

# ruff: noqa: F401
from . import lr_scheduler
from .adam import Adam, AdamW
from .averaging import soft_update
from .optimizer import Optimizer
from .rmsprop import RMSprop
from .sgd import SGD
