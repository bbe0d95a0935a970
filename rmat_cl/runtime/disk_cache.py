"""What was slow to compile, in the user's cache folder. No state of that folder stops a program.

A file appears whole or not at all, so there is no lock. It carries a checksum, since damaged code
can crash a process. And any failure only means compiling again.
"""

import contextlib
import hashlib
import tempfile
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = 32


def path_of(folder: str, *key: object) -> Path:
    """The file for `key`, which must hold everything that its contents depend on."""
    digest = hashlib.sha256(repr(key).encode()).hexdigest()
    return platformdirs.user_cache_path("rmat-cl", appauthor=False) / folder / digest


def read(path: Path) -> bytes | None:
    """What was written there, unless it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    contents = stored[_CHECKSUM_BYTES:]
    return contents if stored[:_CHECKSUM_BYTES] == hashlib.sha256(contents).digest() else None


def write(path: Path, contents: bytes) -> None:
    """Keep `contents`, if the folder allows it."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(contents).digest() + contents)
            draft.replace(path)
