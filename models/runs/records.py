"""Stored descriptions and results: JSON files with a format number, checked when they are read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from rmat_cl import write_atomically

from .validation import one_line_errors


class Record(BaseModel):
    """The fields of one kind of JSON file.

    To change them, raise `FORMAT`, and say in `upgrade` how an older file's values carry over.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    FORMAT: ClassVar[int] = 1

    @classmethod
    def upgrade(cls, values: dict[str, Any], found: int) -> dict[str, Any]:
        """The values of a file of the older format `found`, as format `found + 1` has them."""
        raise NotImplementedError

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and check a file of this format or an older one."""
        with damage_named(path):
            values = json.loads(path.read_text(encoding="utf-8-sig"))
            found = values.pop("format")
            if found not in range(1, cls.FORMAT + 1):
                raise ValueError(
                    f"it has format {found!r}, and this release reads format {cls.FORMAT}; "
                    "upgrade rmat-cl"
                )
            for older in range(found, cls.FORMAT):
                values = cls.upgrade(values, older)
            # Strict checking of JSON takes an object for a dataclass, but no text for a number.
            return cls.model_validate_json(json.dumps(values), strict=True)

    def write(self, path: Path) -> None:
        """Replace the file atomically. A field that is None is left out."""
        fields = {name: value for name, value in self.model_dump().items() if value is not None}
        values = {"format": self.FORMAT, **fields}
        write_atomically(path, json.dumps(values, indent=1, allow_nan=False).encode())


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    """Turn whatever a damaged or mismatched file causes into one error that names the file."""
    try:
        with one_line_errors():
            yield
    except KeyError as error:
        raise ValueError(f"{path} cannot be used: it lacks {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} cannot be used: {error}") from None
