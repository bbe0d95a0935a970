"""Options and progress output that subcommands share. Use an option as `seed: Seed = 0`."""

import sys
from typing import Annotated

import typer

from ..runs.progress import progress as progress
from ..runs.terminal import printable

Device = Annotated[
    str | None,
    typer.Option(
        "--device", help="gpu, cpu, an index or part of a name, as `rmat-cl devices` lists them."
    ),
]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
Start = Annotated[
    str | None, typer.Option("--start", metavar="DATE", help="First day, as 2024-01-31.")
]
End = Annotated[
    str | None, typer.Option("--end", metavar="DATE", help="Last day, included in full.")
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace an output file even if it holds something else."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def use_device(device: str | None) -> None:
    """Apply --device; without it the framework makes its own choice."""
    if device is not None:
        import rmat_cl as rc

        rc.set_device(device)


def note(message: str) -> None:
    """Tell the user something that is not the result, in one line."""
    print(printable(message), file=sys.stderr)
