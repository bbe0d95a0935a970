"""Records that pydantic checks, with errors of one line that name the field."""

from typing import Any, TypeVar, dataclass_transform

import pydantic
from pydantic import ConfigDict

from ..runs.validation import one_line_errors

Record = TypeVar("Record", bound=type)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def record(cls: Record) -> Record:
    """Make `cls` a frozen dataclass whose fields are checked against their annotations."""
    config = ConfigDict(extra="forbid")
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)
    validate = checked.__init__

    def __init__(self: object, **values: Any) -> None:
        with one_line_errors():
            validate(self, **values)

    checked.__init__ = __init__
    return cls
