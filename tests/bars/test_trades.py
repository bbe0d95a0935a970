import numpy as np
import pandas as pd
import pytest

from rmat_models.bars import read_trades

EXPECTED = pd.DataFrame(
    {
        "open_time": pd.to_datetime(["2024-01-02 10:00", "2024-01-03 09:30"]).as_unit("us"),
        "close_time": pd.to_datetime(["2024-01-02 11:15", "2024-01-15 16:00"]).as_unit("us"),
        "side": [1, -1],
        "volume": [0.1, 1.5],
        "open_price": [1.095, 2050.5],
        "close_price": [1.0962, 2058.75],
        "symbol": ["EURUSD", "XAUUSD"],
        "stop_loss": [np.nan, 2058.75],
        "take_profit": [1.1, np.nan],
        "profit": [12.0, -1237.5],
    }
)
MT4_SIGNAL = """Time;Type;Volume;Symbol;Price;S/L;T/P;Time;Price;Commission;Swap;Profit;Comment
2024.01.16 08:00:00;Buy;0.20;EURUSD;1.09100;;;;;;;;
2024.01.04 08:00:00;Buy Limit;0.20;EURUSD;1.08000;;;2024.01.05 08:00:00;1.09000;;;;cancelled
2024.01.03 09:30:00;Sell;1.50;XAUUSD;2 050.50;2 058.75;;2024.01.15 16:00:00;2 058.75;-7.00;;-1 237.50;[sl]
2024.01.02 10:00:00;Buy;0.10;EURUSD;1.09500;;1.10000;2024.01.02 11:15:00;1.09620;-0.70;;12.00;
2024.01.01 09:00:00;Balance;;;;;;;;;;5 000.00;Deposit
2023.03.01 12:00:00;Buy;0.10;profit;;;;2023.12.29 16:00:00;;;-30.00;613.00;
"""
HISTORIES = {
    "mt4 signal": MT4_SIGNAL,
    "mt4 signal from excel": MT4_SIGNAL.replace(".", ",")
    .replace(",01,", ".01.")
    .upper()
    .replace("PROFIT;;", "profit;;"),
    "mt5 signal": """\ufeffTime;Type;Volume;Symbol;Price;Volume;Time;Price;Commission;Swap;Profit
2024.01.03 09:30:00;Sell;1.5;XAUUSD;2050.5;1.5;2024.01.15 16:00:00;2058.75;-7;;-1237.5
2024.01.02 10:00:00;Buy;0.1;EURUSD;1.095;0.1;2024.01.02 11:15:00;1.0962;-0.7;;12
2024.01.01 09:00:00;Balance;;;;;;;;;5000
""",
    "mt5 report": """Trade History Report,,,,,,,,,,,,
Positions,,,,,,,,,,,,
Time,Position,Symbol,Type,Volume,Price,S / L,T / P,Time,Price,Commission,Swap,Profit
2024.01.02 10:00:00,71,EURUSD,buy,0.1,1.095,,1.1,2024.01.02 11:15:00,1.0962,-0.7,0,12
2024.01.02 10:00:00,71,EURUSD,buy,0.1,1.095,,1.1,2024.01.02 11:15:00,1.0962,-0.7,0,12
2024.01.03 09:30:00,72,XAUUSD,sell,1.5,2050.5,2058.75,,2024.01.15 16:00:00,2058.75,-7,0,-1237.5
,,,,,,,,,,-7.7,0,-1225.5
Orders,,,,,,,,,,,,
Open Time,Order,Symbol,Type,Volume,Price,S / L,T / P,Time,State,,Comment,
2024.01.02 10:00:00,71,EURUSD,buy,0.1 / 0.1,market,,,2024.01.02 10:00:00,filled,,,
""",
    "myfxbook": """Tags,Ticket,Open Date,Close Date,Symbol,Action,Units/Lots,SL,TP,Open Price,Close Price,Profit
,72,01/03/2024 09:30,01/15/2024 16:00,XAUUSD,Sell,1.50,2058.75,0,2050.50,2058.75,"(1,237.50)"
,71,01/02/2024 10:00,01/02/2024 11:15,EURUSD,Buy,0.10,0,1.1,1.09500,1.09620,12.00
,70,01/01/2024 09:00,,,Deposit,0.01,0,0,0,0,5000.00

Open Trades
Tags,Ticket,Open Date,Symbol,Action,Lots,Open Price
,73,01/16/2024 08:00,EURUSD,Buy,0.2,1.091
""",
    "our own": EXPECTED.to_csv(),
}


@pytest.mark.parametrize("source", HISTORIES)
def test_history(write, source):
    absent = ["stop_loss", "take_profit"] if source == "mt5 signal" else []
    pd.testing.assert_frame_equal(read_trades(write(HISTORIES[source])), EXPECTED.drop(columns=absent))


def test_parquet(tmp_path):
    EXPECTED.to_parquet(tmp_path / "trades.parquet")
    pd.testing.assert_frame_equal(read_trades(tmp_path / "trades.parquet"), EXPECTED)


def test_equal_trades_without_tickets_are_all_kept(write):
    assert len(read_trades(write(MT4_SIGNAL + MT4_SIGNAL.splitlines(keepends=True)[4]))) == 3


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("Sell", "Hold", "line 4: the side is 'Hold'"),
        ("Sell", "0", "line 4: the side is '0'"),
        ("1.50", "0", "line 4: volume '0' is not above zero"),
        ("1.09620", "", "line 5: close_price is missing"),
        ("2024.01.02 11:15:00", "", "line 5: the close time '' is missing"),
        ("2024.01.15", "2024.01.01", "line 4: the trade closes at .* before it opens"),
        (";1.10000;", ";soon;", "line 5: take_profit is 'soon'"),
        ("T/P;Time", "T/P;State", "line 1: the header has no column for close_time"),
    ],
)
def test_a_faulty_trade_is_named(write, good, bad, cause):
    with pytest.raises(ValueError, match=cause):
        read_trades(write(MT4_SIGNAL.replace(good, bad)))


def test_ambiguous_dates_need_their_order(write):
    path = write(HISTORIES["myfxbook"].replace("01/15", "01/05"))
    with pytest.raises(ValueError, match=r"line 2: the open time .* --date-order"):
        read_trades(path)
    assert read_trades(path, date_order="mdy")["close_time"][1] == pd.Timestamp("2024-01-05 16:00")


def test_a_history_without_trades_is_refused(write):
    lines = MT4_SIGNAL.splitlines(keepends=True)
    with pytest.raises(ValueError, match="no closed trades"):
        read_trades(write(lines[0] + lines[5]))
