"""What vendors call each column, and the layouts of files without a header.

Each line of names is one language: English, Russian, then those of Investing.com, Stooq and
spreadsheet users. Case, accents, digits and punctuation do not count.
"""

from .schema import Schema

COLUMNS = ("open", "high", "low", "close", "volume", "amount", "spread")  # of checked bars

BARS = Schema(
    names={
        "time": """
            datetime timestamps gmttime localtime time opentime timestamp datetimeutc timeutc
            unix unixtime unixtimestamp
            время
            fechahora datahora hora heure zeit uhrzeit ora czas saat tijd waktu
            时间 交易时间 時間 時刻 日時 시간 일시""",
        "date": """
            date tradedate day
            дата
            fecha data datum tarih tanggal ngày
            日期 交易日期 日付 日付け 날짜 일자""",
        "open": """
            open openprice bidopen o
            откр открытие
            apertura abertura ouverture ouv eröffnung eröffn eröffnungskurs erster otwarcie açılış
            opening pembukaan mở
            开盘 开盘价 開盤 開盤價 開市 始値 시가 오픈""",
        "high": """
            high highprice bidhigh h
            макс максимум
            máximo máxima massimo plushaut haut hoch najwyższy yüksek hoog tertinggi cao max
            最高 最高价 最高價 高 高値 고가""",
        "low": """
            low lowprice bidlow l
            мин минимум
            mínimo mínima plusbas bas tief najniższy düşük laag terendah thấp min
            最低 最低价 最低價 低 安値 저가""",
        "close": """
            close closeprice closelast bidclose c last price
            цена закр закрытие
            cierre fechamento chiusura clôture fermeture schluss schlusskurs zamknięcie kapanış slot
            penutupan último dernier zuletzt ostatnio şimdi laatste terakhir lầncuối
            收盘 收盘价 收盤 收盤價 收市 終値 종가""",
        # MetaTrader's forex bars have their activity in the tick volume.
        "volume": """
            tickvolume tickvol volume vol basevolume realvolume v totaltradedquantity sharestraded
            объём
            volumen volumi wolumen wol hacim hac kl
            成交量 交易量 出来高 거래량""",
        "amount": "amount quotevolume quoteassetvolume 成交额 成交額",
        "spread": "spread спред",
        "symbol": "symbol ticker тикер 股票代码",
        "adj_close": "adjclose adjustedclose closeadj cierreajustado fechamentoajustado 調整後終値",
        "split": "stocksplits splits splitratio splitfactor splitcoefficient",
    },
    required=("open", "high", "low", "close"),
    prices=("open", "high", "low", "close"),
    times=("time", "date"),
    words=("symbol", "split"),
    layouts={
        "e[ne]{5}e[ne]{5}": "time open high low close volume - amount",  # Binance
        "w.[de][nc].{4}": "symbol - date time open high low close volume",  # Finam
        "[de]c[ne]{7}$": "date time open high low close volume - spread",  # MetaTrader 5 export
        "[de]c.{4,7}_*$": "date time open high low close volume",  # MetaTrader 4
        "[de][^c].{3,7}_*$": "time open high low close volume",  # MetaTrader 5 chart, HistData
    },
)

# MetaTrader calls both the opening and the closing column Time, and likewise Price. Its reports are
# also known by their shape, whatever the language; see statements.py.
TIME = "time время fechahora horário hora heure zeit ora 时间 時間"
PRICE = "price цена precio preço prix preis prezzo 价位 价格 価格"


def _second(names: str) -> str:
    return " ".join(f"{name}#2" for name in names.split())


TRADES = Schema(
    names={
        "open_time": f"opentime opendate entrytime времяоткрытия {TIME}",
        "close_time": f"closetime closedate exittime времязакрытия {_second(TIME)}",
        "side": "side buysell action direction type тип tipo typ 类型 タイプ",
        "volume": "volume lots unitslots size quantity объем volumen 交易量 数量",
        "open_price": f"openprice entryprice ценаоткрытия {PRICE}",
        "close_price": f"closeprice exitprice ценазакрытия {_second(PRICE)}",
        "symbol": "symbol item instrument символ símbolo ativo symbole 交易品种 銘柄",
        "stop_loss": "stoploss sl 止损",
        "take_profit": "takeprofit tp 止盈",
        "profit": "profit прибыль beneficio lucro bénéfice gewinn profitto 盈利 損益",
        "ticket": "ticket position order позиция ордер posición posizione 持仓 ポジション",
    },
    required=("open_time", "close_time", "side", "volume", "open_price", "close_price"),
    prices=("open_price", "close_price"),
    times=("open_time", "close_time"),
    words=("side", "symbol", "ticket"),
    end=r'\n"?(Orders|Deals|Open Positions|Open Trades|Ордера|Сделки)[":,;\t ]*[\r\n]',
)

# Entries and exits, a row each.
DEALS = Schema(
    names={
        "time": "time",
        "ticket": "ticket deal",
        "symbol": "symbol",
        "side": "side type",
        "entry": "direction",
        "volume": "volume",
        "price": "price",
        "profit": "profit",
    },
    required=("time", "ticket", "symbol", "side", "entry", "volume", "price"),
    prices=("price",),
    times=("time",),
    words=("ticket", "symbol", "side", "entry"),
)

# In small letters.
BUY = ("buy", "long", "покупка", "compra", "achat", "kauf", "acquisto", "买入")
SELL = ("sell", "short", "продажа", "venta", "venda", "vente", "verkauf", "vendita", "卖出")
ENTRY = ("in", "вход", "entrada")
EXIT = ("out", "out by", "выход", "salida", "saída")
REVERSAL = ("in/out", "inout", "in / out", "вход/выход", "entrada/salida", "entrada/saída")
