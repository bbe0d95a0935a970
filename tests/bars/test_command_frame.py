"""What every subcommand gets from `main` and `common`."""

import io
import subprocess
import sys

import pytest

from rmat_models import cli
from rmat_models.cli.common import Device, End, Json, Seed, Start, progress
from rmat_models.cli.reading import Reading, reads_bars


@pytest.fixture
def run(monkeypatch, capsys):
    """Run `main` with the given function as the subcommand `try`."""

    def run(command, *arguments):
        app = cli.build_app()
        app.command("try")(command)
        monkeypatch.setattr(cli, "build_app", lambda: app)
        return cli.main(["try", *arguments]), *capsys.readouterr()

    return run


def test_help_imports_nothing_heavy():
    heavy = {"numpy", "pandas", "pyopencl", "matplotlib", "huggingface_hub", "rich"}
    heavy |= {"scipy", "filelock"}  # Typer itself loads pydantic
    code = f"import sys; from rmat_models.cli import main; main([]); print(sorted({heavy} & set(sys.modules)))"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.startswith("Usage: rmat-cl") and output.endswith("[]\n")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (ValueError("a [bad]\n  file"), 1, "error: a [bad] file\n"),
        (FileNotFoundError(2, "No such file", "x.csv"), 1, "error: x.csv: No such file\n"),
        (FloatingPointError("step 3 diverged"), 1, "error: step 3 diverged\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_mistake_is_one_line(run, error, status, message):
    def fail():
        raise error

    assert run(fail) == (status, "", message)


@pytest.mark.parametrize("arguments", [[], ["-h"], ["--help"]])
def test_the_overview_has_whole_sentences(capsys, arguments):
    assert cli.main(arguments) == 0
    assert "on unseen ones." in " ".join(capsys.readouterr().out.split())


def test_version(capsys, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", {"rmat-cl": "1.2"}.get)
    assert (cli.main(["--version"]), capsys.readouterr().out) == (0, "rmat-cl 1.2\n")


def test_a_name_that_the_console_cannot_spell_is_escaped(run, monkeypatch):
    def show():
        print("é茅", end="", flush=True)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert run(show)[0] == 0
    assert console.buffer.getvalue() == b"\xe9\\u8305"


def test_typer_reads_the_command_line_itself_so_that_windows_gets_wildcards(monkeypatch):
    given = []
    monkeypatch.setattr(cli, "build_app", lambda: lambda arguments, **_: given.append(arguments))
    assert (cli.main(), given) == (0, [None])


def test_shared_options(run):
    @reads_bars
    def show(
        device: Device = None,
        seed: Seed = 0,
        start: Start = None,
        end: End = None,
        json: Json = False,
        *,
        reading: Reading,
    ):
        print(device, seed, start, end, json, reading.date_order, reading.decimal)

    arguments = "--device cpu --seed 3 --start 2024 --end 2025 --json --date-order dmy --decimal comma"
    assert run(show, *arguments.split()) == (0, "cpu 3 2024 2025 True dmy comma\n", "")
    status, output, message = run(show, "--date-order", "ymd")
    assert (status, output, message.count("\n")) == (2, "", 1) and "dmy" in message


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal_and_leaves_results_alone(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[gold]", 3) as report:
        report(2, status="loss 0.5")
        print("result")
    output, shown = capsys.readouterr()
    assert output == "result\n"
    assert ("[gold]" in shown and "loss 0.5" in shown) if terminal else shown == ""
