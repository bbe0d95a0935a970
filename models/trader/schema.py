"""Records that pydantic checks, with errors of one line that name the field."""

from typing import Any, TypeVar, dataclass_transform

import pydantic
from pydantic import AfterValidator, ConfigDict, ValidationError

Record = TypeVar("Record", bound=type)

EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "string_type": "text",
    "bool_type": "true or false",
}


@dataclass_transform(kw_only_default=True, frozen_default=True)
def record(cls: Record) -> Record:
    """Make `cls` a frozen dataclass whose fields are checked against their annotations."""
    config = ConfigDict(extra="forbid")
    checked: Any = pydantic.dataclasses.dataclass(cls, frozen=True, kw_only=True, config=config)
    validate = checked.__init__

    def __init__(self: object, **values: Any) -> None:
        try:
            validate(self, **values)
        except ValidationError as error:
            raise ValueError(explain(error)) from None

    checked.__init__ = __init__
    return cls


def within(low: float, high: float) -> AfterValidator:
    """A number's limits, both included."""

    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"must be from {low:g} to {high:g}")
        return value

    return AfterValidator(check)


def explain(error: ValidationError) -> str:
    """The first of pydantic's complaints, in a user's words."""
    first = error.errors()[0]
    kind = first["type"]
    context = first.get("ctx", {})
    name = first["loc"][-1] if first["loc"] else "it"
    if kind == "missing":
        return f"it lacks {name!r}"
    if kind == "unexpected_keyword_argument":
        return f"there is no field {name!r}"
    if kind == "value_error":
        rule = str(context["error"])
    elif kind == "literal_error":
        choices = context["expected"].replace("'", "").replace(" or ", ", ")
        rule = f"must be one of {choices}"
    elif kind in EXPECTED:
        rule = f"must be {EXPECTED[kind]}"
    else:
        rule = first["msg"].replace("Input should", "must")
    return f"{name} {rule}, not {first['input']!r}"
