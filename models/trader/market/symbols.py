"""What a symbol's name, or a file's, says about the instrument."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, TypeVar

from .terms import Kind

Value = TypeVar("Value")

FOREX_LOT = 100_000  # units of the base currency
CURRENCIES = (
    "USD|EUR|GBP|JPY|CHF|AUD|NZD|CAD|SEK|NOK|DKK|PLN|CZK|HUF|TRY|ZAR|MXN|SGD|HKD|CNH|CNY|RUB|INR"
    "|BRL|THB|TWD|ILS|KRW|RON|IDR|CLP|COP|AED|SAR|MYR|PHP"
)
DOLLAR_COINS = "USDT|USDC|BUSD"
COINS = "BTC|XBT|BITCOIN|ETHEREUM|ETH|SOL|XRP|BNB|ADA|DOGE|LTC"
ALIASES = {"XBT": "BTC", "BITCOIN": "BTC", "ETHEREUM": "ETH", "GOLD": "XAU", "SILVER": "XAG"}


class Symbol(NamedTuple):
    """`base` is what is bought, by its usual name, and `quote` the currency of its price."""

    kind: Kind
    base: str
    quote: str | None


# Brokers have their own names for these.
NAMED = {
    Symbol("index", "US500", "USD"): "US500|USA500|SPX500|SP500|SPX|GSPC",
    Symbol("index", "US100", "USD"): "US100|USTEC|USATECH|NAS100|NDX100|NDX",
    Symbol("index", "US30", "USD"): "US30|USA30|DJ30|WS30|DJI30|DJI",
    Symbol("index", "US2000", "USD"): "US2000|RUSS2000",
    Symbol("index", "DE40", "EUR"): "(?:DE|GER|DEU|DAX)[34]0|GDAXI|DAX",
    Symbol("index", "FR40", "EUR"): "FR40|FRA40|CAC40|F40",
    Symbol("index", "EU50", "EUR"): "EU50|STOXX50|EUSTX50",
    Symbol("index", "UK100", "GBP"): "UK100|FTSE100|FTSE",
    Symbol("index", "JP225", "JPY"): "JP225|JPN225|NIKKEI225|NIKKEI|N225",
    Symbol("index", "AUS200", "AUD"): "AUS200|AU200|ASX200",
    Symbol("index", "HK50", "HKD"): "HK50|HSI",
    Symbol("oil", "WTI", "USD"): "WTI|XTI|USOIL|USOUSD|LIGHTCMD|CRUDE",
    Symbol("oil", "BRENT", "USD"): "BRENT|XBR|UKOIL|UKOUSD",
}
_START = "(?<![A-Z])"
_JOIN = "[-_/ ]?"
_QUOTE = f"{_JOIN}({DOLLAR_COINS}|{CURRENCIES})"
# Each has the groups base and quote. The first that fits counts: USDTRY is no USDT.
PAIRS: tuple[tuple[Kind, str], ...] = (
    ("gold", f"(XAU|{_START}GOLD(?![A-Z]))(?:{_QUOTE})?"),
    ("silver", f"(XAG|{_START}SILVER(?![A-Z]))(?:{_QUOTE})?"),
    ("forex", f"{_START}({CURRENCIES}){_JOIN}(?!USD[TC](?![A-Z]))({CURRENCIES})"),
    ("crypto", f"{_START}({COINS})(?:{_JOIN}({DOLLAR_COINS}|{CURRENCIES}|{COINS})|(?![A-Z]))"),
    ("crypto", f"([A-Z0-9]+?){_JOIN}(USDT|USDC(?![A-Z]))"),
    ("crypto", f"{_START}(USDT|USDC){_JOIN}({CURRENCIES})"),
)
MAX_NAME = 255
TIMEFRAME = "M(?:[1-6]|1[025]|[23]0)|H(?:[1-468]|12)|[DW]1|MN1|Daily|Weekly|Monthly"
# As MetaTrader saves a chart, in GOLDH1, and as brokers mark a kind of account, in US30m.
GLUED_TIMEFRAME = re.compile(f"(?<=[A-Za-z0-9]{{3}})(?i:{TIMEFRAME})(?![A-Za-z0-9])")
ACCOUNT_ENDING = re.compile(
    r"(?<=[A-Z0-9]{2})(?:[a-z]|micro|mini|pro|ecn|raw|spot|std)(?![A-Za-z])"
)
# As in EURUSD_H1_202001020000_202412312300, AAPL_1h, "BTCUSD, 60" and EURUSD.csv.gz.
FILE_ENDING = re.compile(
    rf"(?:[-_,] ?(?:[MH]\d+|{TIMEFRAME}|\d+(?:[mhdw]|min)|20[1-9]\d|\d{{6,}}|Candlestick)"
    r"|, ?\d+|\.(?:csv|txt))(?:[-_. ].*)?$",
    re.IGNORECASE,
)
# These come before a ticker, as in NYSE_KO.
EXCHANGES = "NYSE|AMEX|ARCA|BATS|NAS|OTC|US|LSE|XETR|FWB|TSX|ASX|NSE|BSE|MOEX|HKEX|TSE|SSE|SZSE|CFD"


def identify(name: str) -> Symbol | None:
    """The instrument that a symbol or a file's name stands for, if it is a well-known one."""
    return _identify(name) or _identify(_without_endings(name))


def terminal_name(name: str, timeframe: str, minutes: int) -> str:
    """The symbol within the name of a file of such bars, with any ending of the broker's."""
    name = FILE_ENDING.sub("", name[:MAX_NAME])
    known = identify(name)
    # MetaTrader 4 adds the minutes, as in EURUSD60. But DAX30 and SE30 are whole names.
    if known is None:
        number = "" if minutes == 30 else f"|(?<!\\d){minutes}"
        return re.sub(f"(?:(?<=...){timeframe}|Daily|Weekly{number})$", "", name)
    for ending in (TIMEFRAME, minutes, f"(?i:{timeframe})"):
        shorter = re.sub(f"(?:{ending})$", "", name)
        is_whole = re.fullmatch(NAMED.get(known, ""), name.upper())
        if shorter != name and identify(shorter) == known and not is_whole:
            name = shorter
            break
    words = name.split("_")  # a vendor's come first, as in BINANCE_BTCUSDT
    first = next((at for at, word in enumerate(words) if identify(word) == known), 0)
    return "_".join(words[first:])


def are_different(first: str, second: str) -> bool:
    """Whether two names plainly stand for different instruments. "bars" stands for any."""
    one = identify(first)
    other = identify(second)
    if one and other:
        quotes = {re.sub(DOLLAR_COINS, "USD", each.quote) for each in (one, other) if each.quote}
        return one.base != other.base or len(quotes) > 1
    if one or other:
        return False
    # What follows a ticker may be shared, as in AAPL.US and MSFT.US.
    ones, others = _tickers(first), _tickers(second)
    return bool(ones and others) and ones[0] not in others and others[0] not in ones


def is_other_symbol(symbol: str, name: str) -> bool:
    """As `are_different`, for what is surely a `symbol`: a ticker is then no well-known one."""
    if bool(identify(symbol)) == bool(identify(name)):
        return are_different(symbol, name)
    return bool(_tickers(name if identify(symbol) else symbol))


def find_symbol(name: str, among: Iterable[str]) -> str | None:
    """`name` itself, or else the only one of `among` that plainly stands for its instrument."""
    among = list(among)
    if name in among:
        return name

    def is_same(other: str) -> bool:
        if identify(name) and identify(other):
            return not are_different(name, other)
        return bool(_tickers(name)) and set(_tickers(name)) == set(_tickers(other))

    found = list(filter(is_same, among))
    return found[0] if len(found) == 1 else None


def renamed(by_symbol: Mapping[str, Value], names: Collection[str]) -> dict[str, Value]:
    """Each value under the one of `names` that stands for its symbol, if they all stay apart."""
    found = {find_symbol(name, names) or name: value for name, value in by_symbol.items()}
    return found if len(found) == len(by_symbol) else dict(by_symbol)


def _identify(name: str) -> Symbol | None:
    # A small c is a cent account's ending, as in EURUSDc.
    name = re.sub("(?<=USD)c", "", name[:MAX_NAME]).upper()
    for kind, pattern in PAIRS:
        if found := re.search(pattern, name):
            base, quote = (ALIASES.get(part, part) for part in found.groups())
            return Symbol(kind, base, quote)
    for symbol, pattern in NAMED.items():
        if re.search(f"{_START}(?:{pattern})(?:CASH|ROLL|IDX|USD|(?![A-Z]))", name):
            return symbol
    return None


def _without_endings(name: str) -> str:
    return ACCOUNT_ENDING.sub("", GLUED_TIMEFRAME.sub("", name[:MAX_NAME]))


def _tickers(name: str) -> list[str]:
    """The words that may be one. Before an exchange's ending any will do: F.US, 7203.T."""
    name = re.sub(f"^(?:{EXCHANGES})[-_: ](?=[A-Z]{{2,5}}(?![A-Z0-9]))", "", _without_endings(name))
    return re.findall(r"^[A-Z0-9]+(?=\.[A-Z])|(?<![^\W_])[A-Z]{2,5}(?![^\W_])", name)
