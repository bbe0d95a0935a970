"""Names come from files and folders, and a terminal obeys the control characters in them."""

import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

# C0 and C1 controls, the line and paragraph separators, and what reorders text for right-to-left.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    r"""`text` on one line, with each control character spelt out, as in `\x1b`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Likewise, but keeping the line breaks."""
    return "\n".join(map(printable, text.split("\n")))


@contextmanager
def guarded_terminal() -> Iterator[None]:
    """Within the block, results and warnings are printable whatever they hold.

    Standard error itself stays as it is, since progress bars draw with control characters.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the console cannot spell must not cost a result.
        sys.stdout.reconfigure(errors="backslashreplace")
    plain_format = warnings.formatwarning
    warnings.formatwarning = lambda *parts, **named: printable_lines(plain_format(*parts, **named))
    try:
        with redirect_stdout(cast(TextIO, _PrintableStream(sys.stdout))):
            yield
    finally:
        warnings.formatwarning = plain_format


class _PrintableStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable_lines(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
