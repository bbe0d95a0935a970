"""Stored descriptions and results: JSON files with a format number and a checksum."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from rmat_cl import write_atomically

from .fingerprint import fingerprint
from .validation import one_line_errors

CHECKSUM = "checksum"
CHECKSUM_DIGITS = 16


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
            text = path.read_text(encoding="utf-8-sig")
            values = json.loads(text)
            values.pop(CHECKSUM, None)
            found = values.pop("format")
            if type(found) is not int or found < 1:
                raise ValueError(f"format must be a whole number from 1, not {found!r}")
            if found > cls.FORMAT:
                raise ValueError(
                    f"it has format {found!r}, and this release reads format {cls.FORMAT}; "
                    "upgrade rmat-cl"
                )
            for older in range(found, cls.FORMAT):
                values = cls.upgrade(values, older)
            # Strict checking of JSON takes an object for a dataclass, but no text for a number.
            record = cls.model_validate_json(json.dumps(values), strict=True)
            check_checksum(json.loads(text))  # last, since the other checks say more
        return record

    def write(self, path: Path) -> None:
        """Replace the file atomically. A field that is None is left out."""
        fields = {name: value for name, value in self.model_dump().items() if value is not None}
        values = with_checksum({"format": self.FORMAT, **fields})
        write_atomically(path, json.dumps(values, indent=1, allow_nan=False).encode())


def with_checksum(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` with an entry that holds their checksum. Order and layout do not count."""
    others = {name: value for name, value in values.items() if name != CHECKSUM}
    as_read = json.loads(json.dumps(others))  # so that every key is text
    digest = fingerprint([json.dumps(as_read, sort_keys=True).encode()])
    return others | {CHECKSUM: digest[:CHECKSUM_DIGITS]}


def check_checksum(values: Mapping[str, Any]) -> None:
    """Refuse values that have a checksum and do not match it."""
    if CHECKSUM in values and values[CHECKSUM] != with_checksum(values)[CHECKSUM]:
        raise ValueError(
            "its values do not match its checksum; restore it from a copy or, "
            f'if you changed it on purpose, delete its "{CHECKSUM}" entry'
        )


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    """Turn whatever a damaged or mismatched file causes into one error that names the file."""
    try:
        with one_line_errors():
            yield
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} cannot be used: it is not valid JSON ({error})") from None
    except KeyError as error:
        raise ValueError(f"{path} cannot be used: it lacks {error}") from None
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise ValueError(f"{path} cannot be used: {error}") from None
