"""The base class through which mypy and editors see a tensor's ops.

Ops need the tensor, so the tensor cannot import them: `ops/registry.py` attaches each as it is
declared. methods.pyi lists them.
"""


class Methods:
    __slots__ = ()
