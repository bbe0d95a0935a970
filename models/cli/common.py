"""Options and progress output that subcommands share. Use an option as `seed: Seed = 0`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, Protocol

import typer

Device = Annotated[
    str | None,
    typer.Option("--device", help="gpu, cpu, an index or part of a name, as `rmat-cl devices` lists them."),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
Start = Annotated[str | None, typer.Option("--start", metavar="DATE", help="First day, as 2024-01-31.")]
End = Annotated[str | None, typer.Option("--end", metavar="DATE", help="Last day, included in full.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

# Every command that reads a file passes these two on: read_bars(path, date_order=date_order, decimal=decimal).
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    typer.Option("--date-order", help="Whether 01/02/2024 has the day or the month first, if the file cannot tell."),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    typer.Option(
        "--decimal", help="The decimal mark, if the file cannot tell whether 1,234 is about one or a thousand."
    ),
]


def use_device(device: str | None) -> None:
    """Apply --device; without it the framework makes its own choice."""
    if device is not None:
        import rmat_cl as rc

        rc.set_device(device)


def note(message: str) -> None:
    """Tell the user something that is not the result."""
    print(message, file=sys.stderr)


class Report(Protocol):
    def __call__(self, done: int, total: int | None = None, status: str = "") -> None: ...


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Report]:
    """A progress bar on standard error, drawn only on a terminal.

    with progress("Training", steps) as report:
        report(step, status=f"loss {loss:.3f}")
    """
    if not sys.stderr.isatty():
        yield lambda done, total=None, status="": None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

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
        task = bar.add_task(label, total=total, status="")
        yield lambda done, total=None, status="": bar.update(task, completed=done, total=total, status=status)
