"""Complex tensors. Each is two real tensors, so its ops are real ops, with their gradients."""

from . import algebra, creation, linear  # noqa: F401 (they declare overloads)
