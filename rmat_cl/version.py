"""The release, and the version that PyTorch code asks for."""

import re
from typing import Any

RELEASE = "0.2.0"
PYTORCH = "2.13.0"  # whose behaviour the framework follows


def _numbers(version: Any) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    if not found:
        raise ValueError(f"expected a version such as '1.5.0', got {version!r}")
    return tuple(map(int, f"{found[0]}.0.0".split(".")[:3]))


class Version(str):
    """Text that is ordered by its numbers, as `torch.__version__` is: "2.13" is after "2.4"."""

    def __lt__(self, other: Any) -> bool:
        return _numbers(self) < _numbers(other)

    def __le__(self, other: Any) -> bool:
        return _numbers(self) <= _numbers(other)

    def __gt__(self, other: Any) -> bool:
        return _numbers(self) > _numbers(other)

    def __ge__(self, other: Any) -> bool:
        return _numbers(self) >= _numbers(other)


# Code that compares it gets PyTorch's answer, and a bug report shows ours after the plus sign.
VERSION = Version(f"{PYTORCH}+rmat.cl.{RELEASE}")
