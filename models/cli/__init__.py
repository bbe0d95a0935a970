"""The `rmat-cl` command. Subcommands import heavy libraries late, so that `--help` is quick."""

import atexit
import gc
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from ..runs.terminal import guarded_terminal
from .ranks import fail, on_ranks

# In the order of `--help`. Each has a module of its name, with a function of that name.
COMMANDS = (
    *("demo", "forecast", "evaluate", "finetune", "train", "backtest", "signal", "export"),
    *("compare", "judge", "walk-forward", "devices", "tune"),
)

USER_ERRORS = (ValueError, OSError, FloatingPointError, OverflowError, MemoryError)


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    @app.callback(invoke_without_command=True)
    def overview(
        context: typer.Context,
        version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    ) -> None:
        """Forecast markets with Kronos or Chronos-2, and train the R-MAT trader, on OpenCL."""
        if version:
            from importlib import metadata

            print("rmat-cl", metadata.version("rmat-cl"))
            raise typer.Exit
        if context.invoked_subcommand is None:
            print(context.get_help())

    for command in COMMANDS:
        module = command.replace("-", "_")
        function = getattr(import_module(f"{__name__}.{module}"), module)
        summary = function.__doc__.partition("\n\n")[0]
        app.command(command, short_help=summary)(on_ranks(command, function))
    return app


def describe(error: BaseException) -> str:
    """The error as one line."""
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, OverflowError):
        message = f"a number is too large ({error})"
    else:
        message = str(error) or type(error).__name__
    return " ".join(line.strip() for line in message.splitlines())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command.

    Args:
        arguments: The words after `rmat-cl`; by default, those of the command line.

    Returns:
        The exit status: 1 for a user's mistake, 2 for wrong usage, 130 after Ctrl-C.
    """
    if arguments is None:  # the process ends with the command
        atexit.register(gc.freeze)  # spares Python a tenth of a second of collecting as it exits
    try:
        with guarded_terminal():
            # Given None, Typer reads the command line itself, and expands *.csv on Windows.
            status = build_app()(arguments, prog_name="rmat-cl", standalone_mode=False)
    except typer.Abort:
        return fail("", 130)
    except typer.TyperException as error:
        return fail(f"error: {error.format_message()} (see --help)", 2)
    except USER_ERRORS as error:
        return fail(f"error: {describe(error)}", 1)
    return fail("", status) if status else 0
