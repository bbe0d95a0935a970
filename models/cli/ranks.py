"""Running a subcommand under an MPI launcher."""

import functools
import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from ..runs.terminal import printable

# Rank 0 does the others alone.
SHARED_COMMANDS = {"forecast", "evaluate", "finetune", "train", "walk-forward"}


def on_ranks(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Join the other ranks first, if there are any, and let only rank 0 print."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        from rmat_cl import distributed as dist

        dist.init(options.get("device"))
        if dist.get_world_size() > 1 and "device" in options:
            options["device"] = None  # each rank has its own by now
        if name not in SHARED_COMMANDS:
            if dist.get_rank() == 0:
                with dist.alone():
                    command(**options)
        elif dist.get_rank() == 0:
            command(**options)
        else:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                command(**options)

    return run


def fail(message: str, status: int) -> int:
    """Report a failure and give its exit status. It ends the other ranks, which would wait."""
    message = printable(message)
    dist = sys.modules.get("rmat_cl.distributed")
    if dist and dist.get_world_size() > 1:
        dist.abort(message, status)
    if message:
        print(message, file=sys.stderr)
    return status
