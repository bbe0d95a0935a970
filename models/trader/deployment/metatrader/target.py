"""What an export is for: one of a run's symbols, with a terminal's name and clock for it."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....bars.forming import parse_timezone
from ....bars.zones import seasonal_zones
from ...market.instrument import Instrument
from ...market.symbols import are_different, terminal_name
from ...run import Description
from ...trader import Trader
from .calendar import DAY, HOUR, WEEK, days_at_noon

TIMEFRAMES = {
    **{60 * count: f"M{count}" for count in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)},
    **{HOUR * count: f"H{count}" for count in (1, 2, 3, 4, 6, 8, 12)},
    DAY: "D1",
    WEEK: "W1",
}
SYMBOL = re.compile(r"[ !#-\[\]-~]{1,31}")  # printable ASCII, without what ends an MQL5 string


@dataclass(frozen=True)
class Target:
    """Make one with `Target.of`.

    Args:
        trader: The run, on the one symbol.
        instrument: Its terms.
        symbol: The terminal's name for it.
        length: Of a bar, in seconds.
        timezone: The clock of training, if it is known.
        shifts: For each day since 1970, the minutes from the server's clock to that of the bars
            of training. None if they are one clock.
    """

    trader: Trader
    instrument: Instrument
    symbol: str
    length: int
    timezone: str | None
    shifts: NDArray[np.int16] | None

    @classmethod
    def of(
        cls,
        trader: Trader,
        symbol: str | None,
        timezone: str | None,
        server_timezone: str | None,
        terms: dict[str, Any],
    ) -> Self:
        """The arguments are `export`'s."""
        trader = trader.on(symbol)
        trader.check_symbol(symbol or "")
        if are_different(symbol or "", own := trader.instrument.symbol):
            raise ValueError(f"the run was trained on {own}, not on {symbol}; train one on that")
        price = trader.description.last_price
        instrument = trader.instrument.with_terms(price, symbol=symbol, **terms).at_price(price)
        length = trader.description.bar_seconds
        if length not in TIMEFRAMES:
            raise ValueError(
                f"the run's bars last {pd.Timedelta(seconds=length)}; "
                f"an adviser takes {', '.join(TIMEFRAMES.values())}"
            )
        name = symbol or terminal_name(
            instrument.symbol, TIMEFRAMES[int(length)], int(length) // 60
        )
        if not SYMBOL.fullmatch(name):
            raise ValueError(
                f"{name!r} is no name of a symbol in MetaTrader; give yours with --symbol"
            )
        last_bar = pd.Timestamp(trader.description.last_bar)
        if length < DAY or last_bar != last_bar.normalize():  # a bare date has no clock
            timezone = timezone or _own_clock(trader.description)
        shifts = _shifts(timezone, server_timezone, int(length))
        return cls(trader, instrument, name, int(length), timezone, shifts)

    @property
    def timeframe(self) -> str:
        return TIMEFRAMES[self.length]

    @property
    def number(self) -> int:
        """Tells this run's rows in a log from another's."""
        losses = self.trader.losses.to_numpy().tobytes()
        digest = hashlib.sha256(self.trader.description.fingerprint.encode() + losses)
        return int(digest.hexdigest()[:7], 16)

    def on_own_clock(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """The server's times on the clock of training."""
        if self.shifts is None:
            return times
        days = times.to_numpy().astype("M8[D]").astype(np.int64)
        return times + self.shifts.take(days, mode="clip").astype("m8[m]")


def _own_clock(run: Description) -> str | None:
    clock = run.timezone
    if clock and clock != "UTC" and any(seasonal_zones(clock, run.first_bar, run.last_bar)):
        raise ValueError(
            f"the training bars were all on {clock}, which may be one season of a zone; "
            "name their clock with --timezone, such as America/New_York"
        )
    return clock


def _shifts(timezone: str | None, server: str | None, length: int) -> NDArray[np.int16] | None:
    if timezone is None:
        if server is not None:
            raise ValueError("--server-timezone needs --timezone, the clock of the training bars")
        return None
    instants = days_at_noon().tz_localize("UTC")
    own, servers = (
        instants.tz_convert(zone).tz_localize(None) + ahead
        for zone, ahead in map(parse_timezone, (timezone, server or "broker"))
    )
    minutes = np.asarray((own - servers) // pd.Timedelta(minutes=1), np.int16)
    if (60 * minutes[instants.year >= 2000].astype(np.int64) % length).any():
        raise ValueError(
            f"{TIMEFRAMES[length]} bars on the clock {timezone} begin at other moments than the "
            "server's; train on bars from the terminal, or give its --server-timezone"
        )
    return minutes if minutes.any() else None
