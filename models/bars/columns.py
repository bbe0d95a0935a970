"""What vendors call each column, and the layouts of files without a header."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

QUALIFIER = re.compile(r"[\d(\[]")


@dataclass(frozen=True)
class Schema:
    """The columns of one kind of table."""

    # Our name: the vendors' names as `spelling` writes them, best first.
    # "time#2" is the second column called "time".
    names: Mapping[str, str]
    required: tuple[str, ...]
    prices: tuple[str, ...]
    times: tuple[str, ...]
    words: tuple[str, ...] = ()
    # A pattern over the kinds of a row's cells (see `kind_of`): the columns of such a row,
    # with "-" for one to ignore.
    layouts: Mapping[str, str] = field(default_factory=dict)
    end: str = ""  # a pattern for the heading of a further table in the same file

    def match(self, header: Sequence[object]) -> dict[str, int]:
        """The position of each column that the header names."""
        positions: dict[str, int] = {}
        # Plain names go first, so that "close" wins over "close_1" or "Close (adjusted)".
        cells = sorted(enumerate(header), key=lambda item: bool(QUALIFIER.search(str(item[1]))))
        for position, cell in cells:
            name = spelling(cell)
            positions.setdefault(f"{name}#2" if name in positions else name, position)
        found = {}
        for ours, theirs in self.names.items():
            if name := next((name for name in theirs.split() if name in positions), ""):
                found[ours] = positions[name]
        # Such as "Volume BTC".
        by_coin = [position for name, position in positions.items() if name.startswith("volume")]
        if by_coin:
            found.setdefault("volume", by_coin[0])
        if all(f"{name}#2" in positions for name in ("open", "high", "low", "close")):
            raise ValueError(
                "the price columns repeat, as for several instruments; keep one instrument"
            )
        return found

    def match_layout(self, row: Sequence[str]) -> dict[str, int]:
        """The position of each column in a file without a header, if the layout is a known one."""
        kinds = "".join(map(kind_of, row))
        layout = next(
            (names for pattern, names in self.layouts.items() if re.match(pattern, kinds)), ""
        )
        return {
            name: position
            for position, name in enumerate(layout.split()[: len(row)])
            if name != "-"
        }

    def missing(self, found: Mapping[str, int]) -> list[str]:
        return [name for name in self.required if name not in found]

    def holds_numbers(self, name: str) -> bool:
        return name not in self.times and name not in self.words


def spelling(name: object) -> str:
    """A column's name in small letters alone: `<TICKVOL>` is tickvol, `Time (UTC)` is time."""
    return re.sub(r"\(.*\)|\[.*\]|[\W\d_]", "", str(name).casefold().replace("ё", "е"))


KINDS = {
    "e": re.compile(r"\d{8,}(\.0*)?"),  # an epoch, or a date without separators
    "c": re.compile(r"\d\d?:\d\d[\d:.]*( ?[AP]M)?"),  # a clock time
    "d": re.compile(
        r"\d+([-./]\d\d?[-./]\d+|[- ][A-Za-z]{3}[- ]\d+).*|[A-Za-z]{3} \d\d?, \d+.*|\d{8}[ T]\d.*"
    ),  # a date
    "n": re.compile(r"[-+−$]*[\d.,][\d.,'\s]*([eE][-+]?\d+)?"),  # a number
    "_": re.compile(""),
}


def kind_of(cell: str) -> str:
    """One letter for what a cell looks like; "w" is a word."""
    return next((kind for kind, pattern in KINDS.items() if pattern.fullmatch(cell.strip())), "w")


BARS = Schema(
    names={
        "time": "datetime timestamps gmttime localtime time opentime timestamp datetimeutc "
        "timeutc unix unixtime unixtimestamp время 时间",
        "date": "date tradedate day дата 日期",
        "open": "open openprice bidopen o откр открытие 开盘 开盘价",
        "high": "high highprice bidhigh h макс максимум 最高 最高价",
        "low": "low lowprice bidlow l мин минимум 最低 最低价",
        "close": "close closeprice closelast bidclose c last price цена закр закрытие 收盘 收盘价",
        # MetaTrader's forex bars have their activity in the tick volume.
        "volume": "tickvolume tickvol volume vol basevolume realvolume v объем 成交量",
        "amount": "amount quotevolume quoteassetvolume 成交额",
        "spread": "spread спред",
        "symbol": "symbol ticker тикер 股票代码",
    },
    required=("open", "high", "low", "close"),
    prices=("open", "high", "low", "close"),
    times=("time", "date"),
    words=("symbol",),
    layouts={
        "e[ne]{5}e[ne]{5}": "time open high low close volume - amount",  # Binance
        "w.[de][nc].{4}": "symbol - date time open high low close volume",  # Finam
        "[de]c[ne]{7}$": "date time open high low close volume - spread",  # MetaTrader 5 export
        "[de]c.{4,7}_*$": "date time open high low close volume",  # MetaTrader 4
        "[de][^c].{3,7}_*$": "time open high low close volume",  # MetaTrader 5 chart, HistData
    },
)

# MetaTrader calls both the opening and the closing column Time, and likewise Price.
TRADES = Schema(
    names={
        "open_time": "opentime opendate entrytime времяоткрытия time время",
        "close_time": "closetime closedate exittime времязакрытия time#2 время#2",
        "side": "side buysell action direction type тип",
        "volume": "volume lots unitslots size quantity объем",
        "open_price": "openprice entryprice ценаоткрытия price цена",
        "close_price": "closeprice exitprice ценазакрытия price#2 цена#2",
        "symbol": "symbol item instrument символ",
        "stop_loss": "stoploss sl",
        "take_profit": "takeprofit tp",
        "profit": "profit прибыль",
        "ticket": "ticket position order позиция ордер",
    },
    required=("open_time", "close_time", "side", "volume", "open_price", "close_price"),
    prices=("open_price", "close_price"),
    times=("open_time", "close_time"),
    words=("side", "symbol", "ticket"),
    end=r'\n"?(Orders|Deals|Open Positions|Open Trades|Ордера|Сделки)[":,;\t ]*[\r\n]',
)
