"""Trade histories."""

from os import PathLike

import pandas as pd


def read_trades(
    path: str | PathLike[str], *, date_order: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Closed trades in order of opening.

    Columns: `open_time`, `close_time`, `side` (1 buys, -1 sells), `volume`, `open_price` and `close_price`, plus
    `symbol`, `stop_loss`, `take_profit` (NaN where none was set) and `profit` where the file has them.
    """
    trades = pd.read_csv(path, parse_dates=["open_time", "close_time"])
    trades["side"] = trades["side"].astype(str).str.lower().map({"buy": 1, "sell": -1, "1": 1, "-1": -1})
    return trades.sort_values("open_time", ignore_index=True)
