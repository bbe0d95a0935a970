"""The options that `reads_bars` gives a command."""

from pathlib import Path

import pytest

from rmat_models import cli
from rmat_models.bars import closed_bars, synthetic_bars
from rmat_models.cli.reading import LastBar, Reading, Timezone, naming, reads_bars


@reads_bars
def show(path: Path, timezone: Timezone = None, last_bar: LastBar = None, *, reading: Reading):
    bars = reading.bars(path)
    with naming(path):
        bars = closed_bars(bars, timezone, last_bar)
    print(len(bars), round(bars["open"].iloc[0], 2))


@pytest.fixture
def run(write, monkeypatch, capsys):
    """Run `show` on two days of bars, between which the price halves."""
    bars = synthetic_bars(48)
    bars.iloc[:24, :4] *= 2
    text = bars.rename(columns={"close": "Slut"}).to_csv(date_format="%d/%m/%Y %H:%M")
    app = cli.build_app()
    app.command("show")(show)
    monkeypatch.setattr(cli, "build_app", lambda: app)
    start = ["show", str(write(text)), "--date-order", "dmy", "--columns", "close=Slut"]
    return lambda flags: (cli.main([*start, *flags.split()]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("flags", "status", "output", "message"),
    [
        ("", 1, "", "bars.csv: the price jumps"),
        ("--split 2020-01-07=2:1", 0, "48 1.1\n", "bars.csv: Adjusted the bars before 2020-01-07"),
        ("--split 2020-01-07=1", 0, "48 2.2\n", ""),
        ("--real-jumps --timezone broker", 0, "48 2.2\n", ""),
        ("--no-adjust --last-bar forming", 0, "47 2.2\n", "bars.csv: Left out the last bar, 2020-01-07 23:00"),
        ("--split 2020-01-07", 1, "", "DATE=RATIO"),
        ("--real-jumps --timezone Mars", 1, "", "not a time zone"),
    ],
)
def test_options(run, flags, status, output, message):
    result = run(flags)
    assert result[:2] == (status, output)
    assert message in result[2] and result[2].count("\n") == bool(message)


@pytest.mark.parametrize(
    "command", ["forecast", "evaluate", "finetune", "train", "backtest", "signal", "walk-forward", "judge"]
)
def test_every_command_that_reads_bars_has_them(capsys, command):
    assert cli.main([command, "--help"]) == 0
    text = capsys.readouterr().out
    wanted = ["--date-order", "--decimal", "--columns", "--split", "--real-jumps", "--no-adjust"]
    wanted += ["--timezone", "--last-bar"] if command in ("signal", "forecast") else []
    assert [flag for flag in wanted if flag not in text] == []
