"""Taking smaller tiles when the device refuses a kernel.

Planners keep within the limits that a device reports, but only its driver knows what a kernel
really takes. A refusal (LimitError) comes before anything has run or been recorded. The tiles that
a call ends with depend on nothing but that call, so results stay reproducible.
"""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, Self, TypeVar

from ..runtime.errors import LimitError


class Shrinkable(Protocol):
    """A section of `Tuning`."""

    def smaller(self) -> Self | None:
        """Numbers that ask less of the device, or None if there are none."""


Section = TypeVar("Section", bound=Shrinkable)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def with_fallback(
    launch: Callable[Concatenate[Section, Arguments], Result],
    section: Section,
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    """launch(section, ...), with ever smaller numbers while the device refuses its kernel."""
    while True:
        try:
            return launch(section, *args, **kwargs)
        except LimitError:
            smaller = section.smaller()
            if smaller is None:
                raise
            section = smaller
