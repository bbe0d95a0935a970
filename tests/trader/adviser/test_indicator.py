"""The indicator's own source, compiled as C++ and driven by the stand-in terminal."""

import ctypes
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rmat_models.trader.deployment.metatrader.exporting import export_indicator
from terminal import Program, Terminal, compiled

DRAW = """
extern "C" void draw(long *opens, int count, double *lines) {
    const Array<datetime> time(opens, opens + count);
    const Array<double> none;
    Array<double> *buffers[] = {&Line05, &Line25, &Line50, &Line75, &Line95};
    for (auto buffer : buffers) buffer->resize(count);
    OnCalculate(count, 0, time, none, none, none, none, {}, {}, {});
    for (auto buffer : buffers) lines = std::copy(buffer->begin(), buffer->end(), lines);
}
"""


@pytest.mark.slow
def test_indicator_draws_a_forecasts_bands_over_the_weekend(planted, cli, tmp_path):
    bars = planted[: 5 * 24 * 5 - 2]  # up to Friday 21:00
    for name in ("EURUSD_H1", "EURUSDT_H1"):
        (bars * (1 if name == "EURUSD_H1" else 2)).to_csv(tmp_path / f"{name}.csv")
    model = ("--model", Path(__file__).parents[2] / "kronos" / "fixtures" / "tiny")
    cli("forecast", *sorted(tmp_path.glob("*.csv")), *model, "--horizon", 4, "--out", tmp_path / "bands.csv")
    written = pd.read_csv(tmp_path / "bands.csv").query("symbol == 'EURUSD_H1'")
    library = compiled(export_indicator(tmp_path / "indicator"), DRAW)

    def drawn(count, **values):
        terminal = Terminal(tmp_path, **values)
        program = Program(library, terminal)
        assert program("OnInit") == 0
        opens = planted.index[:count].to_numpy("M8[s]").astype(np.int64)
        lines = np.zeros((5, count))
        program("draw", ctypes.c_void_p(opens.ctypes.data), count, ctypes.c_void_p(lines.ctypes.data))
        places = np.flatnonzero(lines[0] < 1e300)
        return (places + terminal.plots[0, 0]).tolist(), lines[:, places].T, terminal.alerts[-1]

    for count in (len(bars), len(bars) + 3, len(bars) + 50):
        places, values, comment = drawn(count)
        assert (places, comment) == (list(range(len(bars), len(bars) + 4)), "")
        np.testing.assert_allclose(values, written[["q05", "q25", "q50", "q75", "q95"]])
    assert drawn(len(bars), _Symbol="GBPUSD")[::2] == ([], "bands.csv has no rows for GBPUSD.")
    assert drawn(len(bars), _Period=14400)[::2] == ([], "bands.csv is for another timeframe.")
    (tmp_path / "bands.csv").unlink()
    assert drawn(len(bars))[::2] == ([], "bands.csv is not in MQL5/Files.")
