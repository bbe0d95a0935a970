"""MetaTrader's statements and reports give the same trades in every container and language."""

import csv
import io

import pandas as pd
import pytest

from rmat_models.bars import BarsWarning, read_trades

# Open time, side, volume, symbol, open price, close time, close price, profit.
TRADES = [
    ("2024.01.02 10:00:00", "buy", 0.1, "EURUSD", 1.095, "2024.01.02 11:15:00", 1.0962, 12.0),
    ("2024.01.03 09:30:00", "sell", 1.5, "XAUUSD", 2050.5, "2024.01.15 16:00:00", 2058.75, -1237.5),
]
POSITIONS = {
    "English": "Time|Position|Symbol|Type|Volume|Price|S / L|T / P|Time|Price|Commission|Swap|Profit",
    "Russian": "Время|Позиция|Символ|Тип|Объем|Цена|S / L|T / P|Время|Цена|Комиссия|Своп|Прибыль",
    "Portuguese": "Horário|Position|Ativo|Tipo|Volume|Preço|S / L|T / P|Horário|Preço|Comissão|Swap|Lucro",
    "German": "Zeit|Position|Symbol|Typ|Volumen|Preis|S / L|T / P|Zeit|Preis|Kommission|Swap|Gewinn",
    "Chinese": "时间|持仓|交易品种|类型|交易量|价位|止损|止盈|时间|价位|手续费|库存费|盈利",
    "Turkish": "Zaman|Pozisyon|Sembol|Tür|Hacim|Fiyat|S / L|T / P|Zaman|Fiyat|Komisyon|Swap|Kâr|Not",
    "Japanese": "時間|ポジション|銘柄|タイプ|数量|価格|S / L|T / P|時間|価格|手数料|スワップ|損益",
}
ORDERS = "Open Time|Order|Symbol|Type|Volume|Price|S / L|T / P|Time|State||Comment"
DEALS = "Time|Deal|Symbol|Type|Direction|Volume|Price|Order|Commission|Swap|Profit|Balance|Comment"
SUMMARY = [["Balance:", "", "", "3 774.50"], ["Results"], ["Total Net Profit:", "", "", "-1 225.50"]]


def deal(number, time, side, entry, volume, price, profit=0.0, symbol="EURUSD"):
    return [time, number, symbol, side, entry, volume, price, number, 0, 0, profit, 5000, ""]


def later_sections(deals_header=DEALS):
    opened, side, *_ = TRADES[0]
    orders = [[opened, 7, "EURUSD", side, "0.1 / 0.1", "market", "", "", opened, "filled"]] * 150
    deals = [deal(1, "2024.01.01 00:00:00", "balance", "", "", "", 5000, "")]
    for opened, side, volume, symbol, entry, closed, exit_, profit in TRADES:
        other = "sell" if side == "buy" else "buy"
        deals.append(deal(len(deals) + 1, opened, side, "in", volume, entry, 0, symbol))
        deals.append(deal(len(deals) + 1, closed, other, "out", volume, exit_, profit, symbol))
    totals = [""] * 8 + [0, 0, -1225.5, 3774.5]
    return [
        *(["Orders"], ORDERS.split("|"), *orders, []),
        *(["Deals"], deals_header.split("|"), *deals, totals, *SUMMARY),
    ]


def history(language="English"):
    rows = [["Trade History Report"], ["Name:", "", "", "A <b> & Co"], ["Positions"]]
    rows.append(POSITIONS[language].split("|"))
    for ticket, (opened, side, volume, symbol, entry, closed, exit_, profit) in enumerate(TRADES):
        rows.append([opened, ticket, symbol, side, volume, entry, "", "", closed, exit_, 0, 0, profit])
    return rows + later_sections()


def mt4_statement():
    header = "Ticket|Open Time|Type|Size|Item|Price|S / L|T / P|Close Time|Price|Commission|Taxes|Swap|Profit"
    time = TRADES[0][0]
    rows = [["Account: 1"], ["Closed Transactions:"], header.split("|")]
    rows.append([1, time, "balance", "Deposit", *[""] * 9, "5 000.00"])
    rows.append([2, time, "buy limit", 0.1, "EURUSD", 1.08, 0, 0, time, 1.09, "cancelled"])
    for ticket, (opened, side, volume, symbol, entry, closed, exit_, profit) in enumerate(TRADES, 3):
        money = f"{profit:,.2f}".replace(",", "\xa0")
        rows.append([ticket, opened, side, volume, symbol, entry, 0, 0, closed, exit_, 0, 0, 0, money])
        rows.append([*[""] * 9, 777, "my robot[tp]"])
    rows += [[*[""] * 10, 0, 0, 0, -1225.5], ["Closed P/L:", -1225.5], ["Open Trades:"]]
    rows.append(header.replace("Close Time", "").split("|"))
    return [*rows, [9, time, "buy", 0.2, "EURUSD", 1.08, 0, 0, "", 1.09, 0, 0, 0, 200], *SUMMARY]


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def as_html(rows):
    lines = []
    for row in rows:
        cells = [f"<td nowrap><b>{str(cell).replace('<', '&lt;')}</b></td>" for cell in row]
        if len(row) == 13 and row[3] in ("buy", "sell"):
            cells.insert(4, '<td class="hidden" colspan="8">a comment</td>')
        if len(row) == 13:
            cells[-1] = cells[-1].replace("nowrap", 'colspan="2"')
        lines.append(f"<tr align=right>{''.join(cells)}</tr>")
    page = f"<!DOCTYPE html>\r\n<html><style>td {{}}</style><table>{''.join(lines)}</table></html>"
    return page.encode("utf-16")


@pytest.fixture(params=["csv", "html", "xlsx"])
def save(request, write, workbook):
    writers = {"csv": as_csv, "html": as_html, "xlsx": workbook}
    return lambda rows: write(writers[request.param](rows), "report")


def check(path):
    trades = read_trades(path)
    names = ["open_time", "side", "volume", "symbol", "open_price", "close_time", "close_price"]
    expected = [
        (pd.Timestamp(opened), 1 if side == "buy" else -1, *middle, pd.Timestamp(closed), *last)
        for opened, side, *middle, closed, exit_, profit in TRADES
        for last in [(exit_, profit)]
    ]
    assert list(trades[[*names, "profit"]].itertuples(index=False, name=None)) == expected


@pytest.mark.parametrize("language", POSITIONS)
def test_a_metatrader_5_history(save, language):
    check(save(history(language)))


def test_a_metatrader_4_statement(save):
    check(save(mt4_statement()))


@pytest.mark.parametrize(
    "header",
    [DEALS, "Время|Сделка|Символ|Тип|Направление|Объем|Цена|Ордер|Комиссия|Своп|Прибыль|Баланс|Комментарий"],
)
def test_a_testers_report(save, header):
    check(save([["Strategy Tester Report"], *SUMMARY, *later_sections(header)]))


def test_joined_reports_lose_no_trade(save):
    first, second = history(), history("Portuguese")
    del first[5], second[4]
    check(save(first + second))
    check(save(later_sections() * 2))


def test_a_faulty_row_is_named_where_it_stands(save):
    rows = history("Portuguese")
    rows[5][9] = "soon"
    with pytest.raises(ValueError, match=r"(line|row) 6: close_price is 'soon'"):
        read_trades(save(rows))


def test_a_report_that_was_cut_short_is_refused(write):
    text = as_csv(history("Portuguese")[:6])
    with pytest.raises(ValueError, match="line 6: the last row is cut short"):
        read_trades(write(text[: text.index(b"2058.75") + 3]))


def paired(write, *deals):
    rows = [deal(number, f"2024.01.02 10:{number:02}:00", *rest) for number, rest in enumerate(deals)]
    trades = read_trades(write(as_csv([DEALS.split("|"), *rows[::-1]])))
    return trades[["side", "volume", "open_price", "close_price", "profit"]].to_numpy().tolist()


def test_a_netting_account_adds_reduces_and_reverses(write):
    assert paired(
        write,
        ("buy", "in", 0.1, 1.1),
        ("buy", "in", 0.2, 1.2),
        ("sell", "in/out", 0.7, 1.3, 30),
        ("buy", "out", 0.1, 1.4, -10),
    ) == [pytest.approx(row) for row in ([1, 0.1, 1.1, 1.3, 10], [1, 0.2, 1.2, 1.3, 20], [-1, 0.1, 1.3, 1.4, -10])]


def test_an_exit_without_its_entry_is_named(write):
    deals = [("sell", "out", 0.5, 1, 9), ("buy", "in", 1, 2, 0, "eurusd"), ("sell", "out", 1, 3, 5)]
    with pytest.warns(BarsWarning, match="1 exit whose entry"):
        assert paired(write, *deals) == [[1, 1, 2, 3, 5]]


def test_deals_with_units_or_in_another_order(save):
    rows = later_sections()[154:-4]
    check(save([row[::-1] for row in rows]))
    check(save([rows[0], ["unit"] * 13, *rows[1:]]))


def test_a_hedging_account_closes_in_any_order(write):
    assert paired(
        write,
        ("buy", "in", 0.1, 1.0),
        ("sell", "out", 0.1, 1.1, 1000),
        ("buy", "in", 0.1, 1.1),
        ("buy", "in", 0.1, 1.2),
        ("sell", "in", 0.1, 1.25),
        ("sell", "out", 0.1, 1.3, 1000),
        ("sell", "out", 0.1, 1.4, 3000),
    ) == [[1, 0.1, 1.0, 1.1, 1000], [1, 0.1, 1.1, 1.4, 3000], [1, 0.1, 1.2, 1.3, 1000]]


def test_deals_that_close_nothing_or_have_no_direction_are_refused(write):
    with pytest.raises(ValueError, match="no closed trades"):
        paired(write, ("buy", "in", 0.1, 1.1))
    with pytest.raises(ValueError, match="line 3: the direction is 'up'"):
        paired(write, ("buy", "up", 0.1, 1.1), ("buy", "in", 0.1, 1.1))
