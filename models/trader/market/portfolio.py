"""What must hold of several symbols that are traded together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pandas as pd

from ...bars import bar_length
from ...bars.related import check_same_clock
from .instrument import Instrument

MAX_SYMBOLS = 256


@contextmanager
def naming_symbol(symbol: str, count: int) -> Iterator[None]:
    """Put the symbol before an error of the block, if it is one of several."""
    try:
        yield
    except ValueError as error:
        if count == 1:
            raise
        raise ValueError(f"{symbol}: {error}") from error


def check_comparable(bars: Mapping[str, pd.DataFrame]) -> None:
    """Refuse symbols whose bars cannot be lined up in time."""
    if not 1 <= len(bars) <= MAX_SYMBOLS:
        raise ValueError(f"give the bars of 1 to {MAX_SYMBOLS} symbols, not of {len(bars)}")
    (first_name, first), *others = bars.items()
    for name, other in others:
        try:
            check_same_clock(first, other)
            if len({str(pd.DatetimeIndex(each.index).tz) for each in (first, other)}) > 1:
                raise ValueError("it has another time zone; convert both to one")
            if (length := bar_length(other.index)) != (own := bar_length(first.index)):
                raise ValueError(f"its bars last {length}, not {own}; export both alike")
        except ValueError as error:
            raise ValueError(f"{name} does not line up with {first_name}: {error}") from None


def check_one_account(instruments: Sequence[Instrument], shares_balance: bool) -> None:
    """Refuse one balance, or one exchange rate, for what counts in different currencies."""
    currencies = {each.account_currency for each in instruments} - {None}
    if shares_balance and len(currencies) > 1:
        raise ValueError(
            f"the symbols count money in {', '.join(sorted(map(str, currencies)))}; "
            "name the balance's with --currency"
        )
    quotes: dict[float, str | None] = {}
    for each in instruments:
        is_converted = each.account_currency != each.price_currency and not each.counts_base
        if (
            is_converted
            and quotes.setdefault(each.rate, each.price_currency) != each.price_currency
        ):
            raise ValueError(
                f"one exchange rate cannot serve {quotes[each.rate]} and {each.price_currency}; "
                "give each symbol its own --terms"
            )
