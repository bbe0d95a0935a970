"""Bars on another clock than a run's. Never make format-5/ anew.

It was trained on `planted` with the settings `small`, as EURUSD within 08:00-17:00, and timezone="UTC". Of its
checkpoint, only what loading reads was kept.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import as_bars, known_closes, read_bars, split_factor, usable_bars
from rmat_models.bars.related import check_same_clock
from rmat_models.bars.zones import converted, stated_clock, with_clock
from rmat_models.trader import Trader, backtest, backtest_portfolio, compare, export, signal, train
from rmat_models.trader.clocks import clock_of, on_own_clock
from rmat_models.trader.deployment.metatrader.comparison import LOG_FIELDS
from rmat_models.trader.deployment.metatrader.target import Target

FORMAT_5 = Path(__file__).parent / "format-5"
pytestmark = pytest.mark.filterwarnings("ignore::rmat_models.bars.BarsWarning")


@pytest.fixture(scope="module")
def run():
    return Trader.load(FORMAT_5)


@pytest.fixture(scope="module")
def utc(planted):
    """From winter into summer. The last bar is at 15:00, so that the next is the last within the hours."""
    return planted[600:3064]


def changed(run, **fields):
    return replace(run, description=run.description.model_copy(update=fields))


def on_brokers_clock(bars):
    return bars.tz_localize("UTC").tz_convert("America/New_York").tz_localize(None).shift(7, freq="h")


def test_a_run_of_format_5_knows_its_clock_and_decides_as_it_did(run, utc):
    assert (run.description.timezone, run.description.weekends) == ("UTC", [0])
    assert backtest(run, utc).decisions["lots"].tolist()[7:12] == pytest.approx([0.0, -0.86, 0.21, 0.4, 0.0], abs=0.011)


def test_the_same_bars_on_another_clock_get_the_same_answers(cli, run, utc, tmp_path):
    on_brokers_clock(utc).to_csv(tmp_path / "broker.csv")
    utc.tz_localize("UTC").tz_convert("Australia/Sydney").to_csv(tmp_path / "offsets.csv")
    answer = signal(run, utc, replay=True)
    test = backtest(run, utc, start="2020-03-02", end="2020-04-10")
    assert answer.lots and test.summary["trades"]
    for file, flags, last_bar in (("broker.csv", ["--timezone=broker"], "18:00"), ("offsets.csv", [], "01:00")):
        other = json.loads(cli("signal", FORMAT_5, tmp_path / file, "--replay", *flags))
        assert (other["lots"], other["stop"], other["last_bar"][11:16]) == (answer.lots, answer.stop, last_bar)
        flags += ["--start=2020-03-02", "--end=2020-04-10", "--json"]
        summary = json.loads(cli("backtest", FORMAT_5, tmp_path / file, *flags))
        assert summary["profit_by"] == test.summary["profit_by"] and "run's clock, UTC" in summary["notes"][0]
    both = {"EURUSD": on_brokers_clock(utc), "GBPUSD": on_brokers_clock(utc)}
    portfolio = backtest_portfolio(run, both, "2020-03-02", "2020-04-10", timezone="broker")
    pd.testing.assert_frame_equal(portfolio.tests["GBPUSD"].fills, test.fills)


def test_another_clock_that_cannot_be_converted_is_refused(run, trained, utc):
    for call in (signal, backtest):
        with pytest.raises(ValueError, match=r"3 hours later .* give theirs with --timezone"):
            call(run, on_brokers_clock(utc))
        with pytest.raises(ValueError, match=r"7 hours earlier .* export them on the clock of training"):
            call(trained, utc.shift(-7, freq="h"), timezone="America/New_York")
        with pytest.raises(ValueError, match="do not show theirs"):
            call(changed(run, weekends=None), utc)
        with pytest.raises(ValueError, match="begin at other moments"):
            call(run, utc, timezone="Asia/Kolkata")
        with pytest.raises(ValueError, match="state the run's own clock, UTC, but --timezone says broker"):
            call(run, utc.tz_localize("UTC"), timezone="broker")


def test_summer_time_and_a_part_of_the_training_file_are_no_other_clock(run, trained, utc, tmp_path):
    assert backtest(trained, utc.shift(1, freq="h")).summary["trades"]
    utc.tz_localize("UTC").to_csv(tmp_path / "bars.csv")
    part = read_bars(tmp_path / "bars.csv")[:-1]
    assert signal(changed(run, weekends=None), part, replay=True) == signal(run, utc[:-1], replay=True)


def test_daily_bars_are_converted_only_if_they_are_the_same_days(run, utc):
    daily = changed(run, weekends=None, priced_at="2020-06-30").description
    days = utc.resample("D").last().dropna()
    assert clock_of(daily, days.tz_localize("UTC"), "America/New_York") == "UTC"
    for bars in (days, on_brokers_clock(days)):
        assert on_own_clock(daily, bars, None, "broker")[0].index.equals(days.index)


def test_related_series_and_splits_move_with_the_bars(run, utc):
    share = on_brokers_clock(utc)
    share.loc[:"2020-04-01 23:00", "open":"close"] *= 4
    bars = usable_bars(as_bars(share, splits={"2020-04-02": 4}))
    days = utc.resample("D").last().dropna()
    moved, related = on_own_clock(run.description, bars, {"hours": on_brokers_clock(utc), "days": days}, "broker")
    assert moved.index.equals(utc.index) and related["hours"].index.equals(utc.index)
    assert related["days"].index.equals(days.index)
    assert split_factor(moved, np.array(["2020-04-01T20", "2020-04-01T21"], "M8[h]")).tolist() == [4, 1]


def test_a_related_series_is_never_moved_on_a_guess(run, utc):
    athens = utc.tz_localize("UTC").tz_convert("Europe/Athens")
    with pytest.raises(ValueError, match="other: it does not state its clock"):
        on_own_clock(run.description, athens, {"other": utc}, None)


def test_a_related_day_is_over_only_when_it_is_on_both_clocks(run, utc):
    days = utc.resample("D").last().dropna()
    moved, related = on_own_clock(
        changed(run, timezone="broker", weekends=None).description, utc, {"days": days}, "UTC"
    )
    np.testing.assert_array_equal(*(known_closes(*pair, True) for pair in ((moved, related["days"]), (utc, days))))


@pytest.mark.parametrize("length", ["h", "D"])
def test_a_signal_reads_the_related_closes_that_a_backtest_reads(run, utc, monkeypatch, length):
    seen = []
    monkeypatch.setattr(
        Trader, "with_related", lambda _, bars, x: seen.append(known_closes(bars, x["x"], True)) or bars
    )
    other = utc.resample("D").last().dropna() if length == "D" else utc.tz_localize("UTC")
    bars = on_brokers_clock(utc) if length == "D" else other.tz_convert("Europe/Athens")
    options = {"related": {"x": other}, "timezone": "broker" if length == "D" else None}
    signal(run, bars, replay=True, **options)
    backtest(run, bars, start="2020-06-01", **options)
    np.testing.assert_array_equal(*seen)
    np.testing.assert_array_equal(seen[0], known_closes(utc, other.tz_localize(None), True))


def test_a_comparison_converts_the_terminals_related_series(run, utc, monkeypatch, tmp_path):
    seen = []
    monkeypatch.setattr(Trader, "with_related", lambda _, bars, related: seen.append(related["x"]) or bars)
    bars = on_brokers_clock(utc)
    lots = {"contract_size": 1e5, "lot_step": 0.01, "minimum_lots": 0.01, "maximum_lots": 100}
    row = {"run": Target.of(run, None, None, None, {}).number, "opening": bars.index[-2].timestamp(), "balance": 1e5}
    pd.DataFrame([dict.fromkeys(LOG_FIELDS, 0) | lots | row]).to_csv(tmp_path / "log.csv", index=False)
    compare(run, tmp_path / "log.csv", bars, related={"x": bars})
    assert seen[0].index.equals(utc.index)


def test_a_run_that_saw_one_season_of_a_zone_keeps_its_wall_clock(run, utc, tmp_path):
    season = {"first_bar": "2019-08-01", "last_bar": "2019-10-30", "weekends": None}
    summer = changed(run, timezone="UTC-04:00", **season)
    new_york = utc.tz_localize("UTC").tz_convert("America/New_York")
    winter = new_york[:"2020-02-28"].tz_localize(None)
    for bars, timezone in ((new_york, None), (winter, "UTC-05:00"), (winter, "America/New_York")):
        assert on_own_clock(summer.description, bars, None, timezone)[0].index.equals(bars.index)
    assert on_own_clock(summer.description, utc, None, "UTC")[0].index.equals(utc.shift(-4, freq="h").index)
    with pytest.raises(ValueError, match="may be one season of a zone"):
        export(summer, tmp_path / "adviser")


def test_another_season_keeps_its_zone_for_a_run_that_goes_on(run, utc):
    summer = changed(run, timezone="UTC-04:00", first_bar="2019-08-01", last_bar="2019-10-30", weekends=None)
    winter = utc.shift(-5, freq="h")[:"2020-02-28"]
    for earlier in (summer, changed(run, timezone="America/New_York", weekends=None)):
        assert stated_clock(on_own_clock(earlier.description, winter, None, "UTC-05:00")[0]) == "America/New_York"


def test_a_winter_run_on_utc_converts_berlins_summer(run, utc):
    winter = changed(run, first_bar="2019-11-01", last_bar="2020-02-28")
    summer = utc["2020-04-01":]
    berlin = with_clock(summer.shift(2, freq="h"), "UTC+02:00")
    assert on_own_clock(winter.description, berlin, None, None)[0].index.equals(summer.index)


def in_zone(bars, zone, file):
    bars.tz_localize("UTC").tz_convert(zone).to_csv(file)
    return read_bars(file)


def test_stated_clocks_are_compared_over_all_that_two_series_share(planted, tmp_path):
    autumn = planted[:3000].set_axis(pd.date_range("2020-08-01", periods=3000, freq="h", name="time"))
    london = in_zone(autumn, "Europe/London", tmp_path / "a.csv")
    with pytest.raises(ValueError, match="another UTC offset"):
        known_closes(london, in_zone(autumn, "UTC", tmp_path / "b.csv"))
    for part in (autumn[:"2020-10-01"], autumn["2020-10-25 01:00":]):  # one season each
        check_same_clock(london, in_zone(part, "Europe/London", tmp_path / "b.csv"))


def test_series_that_do_not_overlap_must_share_a_clock_too(utc, tmp_path):
    early = in_zone(utc[:500], "Asia/Tokyo", tmp_path / "a.csv")
    check_same_clock(early, in_zone(utc[-500:], "Asia/Tokyo", tmp_path / "b.csv"))
    with pytest.raises(ValueError, match="another UTC offset"):
        check_same_clock(early, in_zone(utc[-500:], "UTC", tmp_path / "b.csv"))


def test_an_end_does_not_hide_a_related_series_clock(run, utc, brief, tmp_path):
    bars = in_zone(utc, "UTC", tmp_path / "a.csv")
    related = {"x": in_zone(utc, "America/New_York", tmp_path / "b.csv")}
    with pytest.raises(ValueError, match="another UTC offset"):
        train(bars, tmp_path / "run", replace(brief, end="2020-05-30"), related=related)
    with pytest.raises(ValueError, match="another UTC offset"):
        backtest(changed(run, related=["x"]), bars, "2020-03-02", "2020-05-30", related=related)


def test_a_related_day_waits_for_the_later_clock_of_each_season(run, planted):
    hours = planted[:3000].set_axis(pd.date_range("2020-08-01", periods=3000, freq="h", name="time"))
    days = hours.resample("D").last()
    london = changed(run, timezone="Europe/London", weekends=None).description
    moved, related = on_own_clock(london, hours, {"days": days}, "UTC")
    np.testing.assert_array_equal(known_closes(moved, related["days"], True), known_closes(hours, days, True))


@pytest.mark.slow
def test_a_run_resumes_only_on_the_clock_that_it_began_on(planted, brief, tmp_path):
    train(planted, tmp_path, brief, timezone="UTC")
    with pytest.raises(ValueError, match="started on the clock UTC, not broker"):
        train(planted, tmp_path, resume=True, timezone="broker")
    for timezone in (None, "GMT"):
        assert train(planted, tmp_path, resume=True, timezone=timezone).description.timezone == "UTC"


def test_weekends_move_two_hours_on_a_southern_clock(run, utc):
    sydney = changed(run, timezone="Australia/Sydney").description
    assert len(on_own_clock(sydney, utc.shift(-2, freq="h"), None, "Australia/Sydney")[0]) == len(utc)
    with pytest.raises(ValueError, match="2 hours earlier"):
        on_own_clock(run.description, utc.shift(-2, freq="h"), None, "UTC")


def test_training_never_puts_only_some_of_its_inputs_on_another_clock(run, utc, brief, tmp_path):
    with pytest.raises(ValueError, match="the bars and the trades must both be on the earlier run's clock"):
        train(on_brokers_clock(utc), tmp_path / "a", timezone="broker", start_from=run, trades=pd.DataFrame())
    utc.tz_localize("UTC").to_csv(tmp_path / "stated.csv")
    both = {"EURUSD": on_brokers_clock(utc), "GBPUSD": read_bars(tmp_path / "stated.csv")}
    with pytest.raises(ValueError, match="another UTC offset"):
        train(both, tmp_path / "b", brief, timezone="broker")


@pytest.mark.parametrize("zone", ["Europe/London", "America/Chicago", "Australia/Sydney", "Asia/Tokyo"])
def test_offsets_are_converted_through_both_changes_of_a_year(planted, tmp_path, zone):
    times = pd.date_range("2020-03-01", "2020-11-15", freq="30min", tz="UTC", unit="us", name="time")
    planted.iloc[np.arange(len(times)) % 100].set_axis(times.tz_convert(zone)).to_csv(tmp_path / "bars.csv")
    bars = read_bars(tmp_path / "bars.csv")
    in_utc = converted(bars, stated_clock(bars), "UTC")
    assert in_utc.index.equals(times.tz_localize(None))
    assert as_bars(converted(in_utc, "UTC", zone)).index.equals(bars.index)


def test_an_export_converts_to_the_runs_clock_by_default(run, tmp_path):
    export(run, tmp_path / "default")
    export(changed(run, timezone=None), tmp_path / "stated", timezone="UTC")
    for name in ("policy.onnx", "Instructions.html"):
        assert (tmp_path / "default" / name).read_bytes() == (tmp_path / "stated" / name).read_bytes()


@pytest.mark.slow
def test_a_run_keeps_the_clock_of_its_file_or_of_the_run_that_it_goes_on_from(run, planted, brief, tmp_path):
    stated = train(planted.tz_localize("Asia/Tokyo"), tmp_path / "stated", brief)
    assert stated.description.timezone == "Asia/Tokyo"
    settings = replace(run.description.settings, end=None, steps=4)
    later = train(on_brokers_clock(planted), tmp_path / "later", settings, timezone="broker", start_from=run)
    assert (later.description.timezone, later.description.last_bar) == ("UTC", str(planted.index[-1]))
