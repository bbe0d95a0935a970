"""Own features, extra columns and related series, and the look-aheads that they invite."""

import functools
import json
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import BarsWarning, as_bars, read_bars, synthetic_bars, usable_bars
from rmat_models.trader import Settings, Trader, backtest, signal, train
from rmat_models.trader.deployment.guards import closed_related
from rmat_models.trader.evaluation.null_markets import bid_bars
from rmat_models.trader.learning.inputs import all_features, with_related
from rmat_models.trader.learning.look_ahead import check_no_look_ahead

BARS = synthetic_bars(3000, seed=1, lags={1: 0.4})
OTHER = synthetic_bars(3000, seed=2)
DAILY = BARS.resample("D").agg({"open": "first", "high": "max", "low": "min", "close": "last"}).dropna()
TINY = ["--encoder=linear", "--steps=4", "--set=window=8", "--set=passes=16", "--set=rounds=1", "--end=2020-05-15"]


def check(feature, bars=BARS, **settings):
    check_no_look_ahead(bars, Settings(**settings), lambda bars: pd.DataFrame({"peek": feature(bars)}), [])


def shifted(bars, other, by):
    return other["close"].shift(by).reindex(bars.index)


class Holder:
    def __init__(self):
        self.frames = {"other": OTHER.reset_index()}

    def __call__(self, bars):
        return shifted(bars, self.frames["other"].set_index("time"), -1)


@pytest.mark.parametrize(
    "feature",
    [
        lambda bars: shifted(bars, OTHER, -1),
        lambda bars, other=OTHER: shifted(bars, other, -30).fillna(0),
        functools.partial(shifted, other=OTHER, by=-1),
        Holder(),
        Holder().__call__,
        lambda bars: (OTHER["close"] / OTHER["close"].mean()).loc[bars.index],
        lambda bars: OTHER["volume"].to_numpy()[1:][np.arange(len(bars)).clip(max=2998)],
        lambda bars: DAILY["close"].reindex(bars.index, method="ffill"),
    ],
)
def test_later_rows_of_a_captured_frame_are_a_look_ahead_even_if_they_foretell_nothing(feature):
    with pytest.raises(ValueError, match=r"ahead.*data that the function captured"):
        check(feature)


@pytest.mark.parametrize(
    "future",
    [
        BARS["close"].shift(-1),
        BARS["close"].shift(-24) / BARS["close"],
        BARS["close"].rolling(21, center=True).mean(),
        BARS["close"].diff().shift(-1) + 2.5 * OTHER["close"].diff(),  # a correlated symbol's next move
        DAILY["close"].reindex(BARS.index, method="ffill"),
    ],
)
def test_what_was_shifted_beforehand_gives_itself_away(future):
    future = future.ffill()
    with pytest.raises(ValueError, match="'peek' looks ahead: it has a rank correlation"):
        check(lambda bars: future.reindex(bars.index))
    with pytest.raises(ValueError, match="'column label' looks ahead"):
        check_no_look_ahead(BARS.assign(label=future), Settings(extra_columns=["label"]), None, [])
    check(lambda bars: future.reindex(bars.index), trust_inputs=True)


def test_so_does_the_empty_end_of_a_column_that_the_function_reads():
    other = OTHER.assign(later=OTHER["close"].pct_change().shift(-1))
    check(lambda bars: other["close"].reindex(bars.index))
    with pytest.raises(ValueError, match="ends in empty rows"):
        check(lambda bars: other["later"].reindex(bars.index).fillna(0), BARS.iloc[:2000])


def test_a_weak_fit_with_the_next_bar_is_news_and_one_with_a_later_bar_alone_is_another_clock():
    bars, noise = (synthetic_bars(12_000, seed) for seed in (6, 7))
    loosely_related = 0.1 * bars["close"] + noise["close"]

    def check_column(bars_early):
        merged = bars.assign(other=loosely_related.shift(-bars_early).ffill())
        check_no_look_ahead(merged, Settings(extra_columns="other"), lambda bars: bars[["volume"]], [])

    check_column(0)
    check_column(1)
    with pytest.raises(ValueError, match=r"'column other' looks ahead.* 3 bars later"):
        check_column(3)


def test_the_clock_may_foretell_the_rollover():
    bars = bid_bars(30, length="15min", noise=30)
    check(lambda bars: pd.Series((bars.index.hour == 20) & (bars.index.minute == 0), bars.index), bars)


@pytest.mark.parametrize(
    "feature",
    [
        lambda bars: shifted(bars, OTHER, 0),
        lambda bars: shifted(bars, BARS, 1).diff(),
        lambda bars: BARS["close"].diff().reindex(bars.index),  # this foretells, and honestly
        lambda bars: bars["close"].diff(),
        lambda bars: pd.Series(bars.index.hour, bars.index),
    ],
)
def test_honest_features_pass(feature):
    assert check(feature) is None


def test_a_related_series_is_joined_as_known_at_each_close():
    settings = Settings()
    joined = with_related(BARS, {"hourly": OTHER.drop(OTHER.index[50]), "daily": DAILY}, settings)
    assert joined["hourly"].iloc[49:52].tolist() == OTHER["close"].iloc[[49, 49, 51]].tolist()
    assert joined["daily"]["2020-01-08 22:00"] == DAILY["close"]["2020-01-07"]
    assert joined["daily"]["2020-01-08 23:00"] == DAILY["close"]["2020-01-08"]

    features = all_features(settings, None, ["daily"])
    cut = with_related(BARS.iloc[:1000], {"daily": DAILY[: BARS.index[999]] * 1}, settings)
    pd.testing.assert_frame_equal(features(cut), features(joined).iloc[:1000])
    with pytest.raises(ValueError, match=r"series early: its moves foretell.*trust_inputs"):
        with_related(BARS, {"early": BARS.shift(-2, freq="h")}, settings)
    with pytest.raises(ValueError, match="series short: it has no close near"):
        with_related(BARS, {"short": OTHER.iloc[:2000]}, settings)


def test_an_edge_in_a_related_series_is_learned_and_signalled(small, tmp_path):
    lead = synthetic_bars(4000, seed=3)
    bars = synthetic_bars(4000, seed=4)
    push = (0.4 * (lead["close"] - lead["open"])).round(5).shift(fill_value=0)
    bars[["open", "high", "low", "close"]] = bars[["open", "high", "low", "close"]].add(push.cumsum() - push, axis=0)
    bars["close"] += push
    bars["high"] = bars[["high", "close"]].max(axis=1)
    bars["low"] = bars[["low", "close"]].min(axis=1)
    run = train(bars, tmp_path, replace(small, trust_inputs=True), related={"GBPUSD": lead})
    test = backtest(run, bars, related={"GBPUSD_H1": lead})
    assert run.has_edge and test.summary["edge"]

    row = 700
    time = test.decisions.index[row]
    answer = signal(run, bars[:time], test.account_at(row), related={"GBPUSD": lead[:time]}, replay=True)
    assert answer.lots == test.decisions["lots"].iloc[row]
    for related, message in [
        (None, "add --with"),
        ({"USDCHF": lead}, "GBPUSD, not USDCHF"),
        ({"GBPUSD": lead[:time].iloc[:-1]}, "export it anew"),
    ]:
        with pytest.raises(ValueError, match=message):
            signal(run, bars[:time], related=related, replay=True)


def test_a_signal_does_not_take_a_related_series_shorter_forming_bar_for_closed(tmp_path):
    quarters = synthetic_bars(960, seed=5).set_axis(pd.date_range("2020-01-06", periods=960, freq="15min", name="time"))
    bars = synthetic_bars(240).set_axis(quarters.index[::4])

    def closed(saved):
        quarters.to_csv(path := tmp_path / "other.csv")
        os.utime(path, (pd.Timestamp(saved, tz="UTC").timestamp(),) * 2)
        return closed_related(bars, {"other": read_bars(path)}, "UTC", None, "2020-01-16 00:05", False)["other"]

    assert len(closed("2020-01-16 00:01")) == 960
    with pytest.warns(BarsWarning, match="forming"), pytest.raises(ValueError, match="export it anew"):
        closed("2020-01-15 23:50")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_extra_columns_are_read_only_when_asked_for(tmp_path, suffix):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    bars = BARS.iloc[:50]
    sparse = np.where(np.arange(50) % 5, np.nan, np.arange(50))
    written = bars.assign(**{"Mood (5d)": sparse, "comment": "text", "price": 7.0}).iloc[[*range(49, -1, -1), 3]]
    getattr(written, f"to_{suffix}")(path := tmp_path / f"bars.{suffix}")
    expected = bars.assign(**{"Mood (5d)": sparse, "price": 7.0})
    found = usable_bars(read_bars(path, extra=True), extra=True)
    pd.testing.assert_frame_equal(found, expected)
    assert read_bars(path).equals(bars) and as_bars(found).equals(bars)


def test_an_empty_cell_holds_the_value_before_it_and_an_unreadable_one_is_refused(tmp_path):
    def column(*cells):
        BARS.iloc[:4].assign(mood=cells).to_csv(tmp_path / "bars.csv")
        features = all_features(Settings(extra_columns="mood"), lambda bars: bars[["close"]], [])
        return features(read_bars(tmp_path / "bars.csv", extra=True))["column mood"]

    np.testing.assert_array_equal(column("", "2", "", "3"), [np.nan, 2, 2, 3])
    with pytest.raises(ValueError, match="'mood' is not a number at 2020-01-06 00:00"):
        column("3.25-", "2", "", "3")


def test_an_extra_column_never_takes_the_place_of_a_chosen_one(tmp_path):
    BARS.iloc[:50].assign(tickvol=1.0).to_csv(tmp_path / "bars.csv")
    bars = usable_bars(read_bars(tmp_path / "bars.csv", columns="volume=volume", extra=True), extra=True)
    assert bars["volume"].tolist() == BARS["volume"].iloc[:50].tolist() and set(bars["tickvol"]) == {1}


def test_the_commands_take_own_features_columns_and_series(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BARS.assign(Mood=OTHER["volume"], rate=OTHER["open"]).to_csv("EURUSD.csv")
    OTHER.to_csv("DXY.csv")
    code = "def mine(bars):\n    return bars[['close', 'rate', 'DXY']].diff()\n\n"
    code += "def faulty(bars):\n    return bars['none']\n"
    (tmp_path / "own.py").write_text(f"open('ran', 'w').close()\n{code}")
    own = ["--features=own.py:mine", "--with=DXY.csv"]
    cli("train", "EURUSD.csv", "--out=run", "--extra-column=mood", *own, *TINY)
    description = json.loads((tmp_path / "run/run.json").read_text())
    assert description["scaler"]["names"] == ["close", "rate", "DXY", "column mood", "DXY change", "DXY change over 24"]
    assert "own.py" not in json.dumps(description)
    assert not json.loads(cli("backtest", "run", "EURUSD.csv", *own, "--json"))["in_sample"]
    assert json.loads(cli("signal", "run", "EURUSD.csv", *own, "--replay", "--force"))["symbol"] == "EURUSD"

    (tmp_path / "edited.py").write_text(code.replace("diff()", "diff(2)"))
    edited = ["--features=edited.py:mine", own[1]]
    assert "other values than in training" in cli("signal", "run", "EURUSD.csv", *edited, status=1)

    (tmp_path / "ran").unlink()
    assert "give --features" in cli("signal", "run", "EURUSD.csv", own[1], status=1)
    with pytest.raises(ValueError, match="its own features"):
        Trader.load("run")
    assert not (tmp_path / "ran").exists()
    for flag, message in [
        ("--features=own.py", "takes FILE.py:FUNCTION"),
        ("--features=own.py:other", "no function called other"),
        ("--features=own.py:faulty", "own.py, line 6: KeyError: 'none'"),
        ("--features=DXY.csv:mine", "is not Python"),
        ("--extra-column=none", "their extra ones are: Mood, rate"),
    ]:
        assert message in cli("train", "EURUSD.csv", "--out=new", flag, *TINY, status=1)
    assert not (tmp_path / "new").exists()
