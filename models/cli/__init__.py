"""The `rmat-cl` command. Subcommands import heavy libraries inside their function, so that `--help` is quick."""

import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from .ranks import fail, on_ranks

# Subcommand: the module of this package that holds a function of the same name. The order is that of `--help`.
COMMANDS: dict[str, str] = {
    "demo": "demo",
    "forecast": "forecast",
    "evaluate": "evaluate",
    "finetune": "finetune",
    "train": "train",
    "backtest": "backtest",
    "signal": "signal",
    "walk-forward": "walk_forward",
    "devices": "devices",
}

USER_ERRORS = (ValueError, OSError, FloatingPointError, MemoryError)


def build_app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def overview() -> None:
        """Forecast markets with Kronos and train the R-MAT trader, on any OpenCL device."""

    for command, module in COMMANDS.items():
        app.command(command)(on_ranks(command, getattr(import_module(f"{__name__}.{module}"), module)))
    return app


def describe(error: BaseException) -> str:
    """The error as one line."""
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        message = str(error) or type(error).__name__
    return " ".join(line.strip() for line in message.splitlines())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 1 for a user's mistake, 2 for wrong usage, 130 after Ctrl-C."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    try:
        status = build_app()(arguments or ["--help"], prog_name="rmat-cl", standalone_mode=False)
    except typer.Abort:
        return fail("", 130)
    except typer.TyperException as error:
        return fail(f"error: {error.format_message()} See --help.", 2)
    except USER_ERRORS as error:
        return fail(f"error: {describe(error)}", 1)
    return fail("", status) if status else 0
