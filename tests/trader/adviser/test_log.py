"""Reading the adviser's log, and comparing it with a backtest."""

import json

import pytest

from rmat_models.trader import compare
from rmat_models.trader.deployment.metatrader.comparison import LOG_FIELDS, read_log
from trader.adviser.charts import FIRST, LOG, Chart


@pytest.mark.parametrize("ending", ["-", "1.5e-", "\0" * 8])
@pytest.mark.parametrize("lost", [1, 9])
def test_row_that_a_crash_cut_within_a_number_spoils_no_other(lost, ending, tmp_path):
    header, row = ",".join(LOG_FIELDS), ",".join(["0.25"] * len(LOG_FIELDS))
    (tmp_path / LOG).write_text("\n".join([header, row, f"{row.rsplit(',', lost)[0]},{ending}", row]))
    assert read_log(tmp_path / LOG).to_numpy().tolist() == [[0.25] * len(LOG_FIELDS)] * 2


def test_command_compares_the_log(adviser, trained, run_folder, planted, cli, tmp_path):
    Chart(adviser, tmp_path, MQL_TESTER=1).trade(range(FIRST, FIRST + 100))
    log = tmp_path / "rmat_EURUSD_16097_tester.csv"
    bars = tmp_path / "EURUSD_H1.csv"
    planted.to_csv(bars)
    command = ("compare", run_folder, log, bars, "--symbol", "EURUSD")
    summary = json.loads(cli(*command, "--json"))
    assert (summary["decisions"], summary["different"], summary["same_side"]) == (100, 0, 1)
    assert summary["adviser_profit"] == pytest.approx(summary["backtest_profit"], abs=5)
    assert "is not the adviser's log" in cli("compare", run_folder, bars, bars, "--symbol", "EURUSD", status=1)

    log.write_bytes(log.read_bytes()[:-90])
    other = planted.copy()
    other.iloc[FIRST + 49, :4] += 0.004
    summary = compare(trained, log, other, symbol="EURUSD").summary
    assert (summary["decisions"], summary["other_closes"]) == (99, 1)
    assert summary["first_different"] == str(planted.index[FIRST + 50])
    summary = compare(trained, log, planted[FIRST - 800 :], symbol="EURUSD").summary
    assert summary["different"] == 0 and 0 < summary["without_bars"] < 99
    with pytest.raises(ValueError, match="export bars of that time"):
        compare(trained, log, planted[:2000], symbol="EURUSD")
