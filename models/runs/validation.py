"""Checking values with pydantic, and saying what is wrong in one line."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import AfterValidator, ValidationError, ValidationInfo

# By the first word of pydantic's error type, as in `int_type` or `float_parsing`.
_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "string": "text",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "a table of named values",
    "model": "a table of named values",
    "dataclass": "a table of named values",
}
_LIMITS = {
    "greater_than": "above",
    "greater_than_equal": "at least",
    "less_than": "below",
    "less_than_equal": "at most",
}
MAX_SHOWN = 80  # characters of a wrong value


def within(low: float, high: float) -> AfterValidator:
    """Limits for a field, as in `Annotated[int, within(2, 1024)]`. None passes, and NaN fails.

    Args:
        low: The lowest value allowed.
        high: The highest value allowed.
    """

    def check(value: float | None, info: ValidationInfo) -> float | None:
        if value is not None and not low <= value <= high:
            raise ValueError(f"{info.field_name} must be from {low:g} to {high:g}, not {value!r}")
        return value

    return AfterValidator(check)


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Turn pydantic's report into a ValueError that names the first wrong field."""
    try:
        yield
    except ValidationError as error:
        raise ValueError(_explain(error)) from None


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    kind = first["type"]
    context = first.get("ctx", {})
    name = next((part for part in reversed(first["loc"]) if isinstance(part, str)), "it")
    found = repr(first["input"])[:MAX_SHOWN]

    if kind == "value_error":  # a validator's own sentence
        return str(context["error"])
    if kind.startswith("missing"):
        return f"it lacks {name!r}"
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"it has the unknown entry {name!r}"
    if kind == "literal_error":
        choices = context["expected"].replace("'", "").replace(" or ", ", ")
        return f"{name} must be one of {choices}, not {found}"
    if kind in _LIMITS:
        return f"{name} must be {_LIMITS[kind]} {next(iter(context.values())):g}, not {found}"
    if wanted := _WANTED.get(kind.partition("_")[0]):
        return f"{name} must be {wanted}, not {found}"
    return f"{name} cannot be {found}: {first['msg']}"
