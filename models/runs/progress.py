"""The progress bar of the commands, and of the library calls that draw one as upstream's do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from .terminal import printable


class Report(Protocol):
    def __call__(self, done: int, total: int | None = None, status: str = "") -> None: ...


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Report]:
    """A progress bar on standard error, drawn only on a terminal.

    with progress("Training", steps) as report:
        report(step, status=f"loss {loss:.3f}")

    Args:
        label: What is being done.
        total: The number of steps, if it is known before the first report.
    """
    if not sys.stderr.isatty():
        yield lambda done, total=None, status="": None
        return

    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeRemainingColumn,
    )

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(printable(label), total=total, status="")
        yield lambda done, total=None, status="": bar.update(
            task, completed=done, total=total, status=printable(status)
        )
