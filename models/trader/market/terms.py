"""The terms of trading that a user may set, and the limits of each."""

from typing import Annotated, Literal

from pydantic import StrictFloat, StrictInt, StrictStr

from ...runs.validation import within
from ..schema import record

Kind = Literal["forex", "gold", "silver", "crypto", "share"]
Point = Annotated[StrictFloat, within(1e-18, 1e6)]
ContractSize = Annotated[StrictFloat, within(1e-6, 1e12)]
Lots = Annotated[StrictFloat, within(1e-9, 1e12)]
Balance = Annotated[StrictFloat, within(1e-9, 1e15)]
Volatility = Annotated[StrictFloat, within(0.1, 200)]
Leverage = Annotated[StrictInt, within(1, 2000)]
StopOut = Annotated[StrictInt, within(0, 100)]
Distance = Annotated[StrictInt, within(1, 1e9)]
Points = Annotated[StrictInt, within(0, 1e9)]
Commission = Annotated[StrictFloat, within(0, 2)]
Swap = Annotated[StrictFloat, within(-100, 100)]


@record
class Terms:
    """`Instrument`'s fields. What is left as None is inferred from the symbol and the bars."""

    symbol: StrictStr | None = None
    kind: Kind | None = None
    point: Point | None = None
    contract_size: ContractSize | None = None
    lot_step: Lots | None = None
    minimum_lots: Lots | None = None
    balance: Balance | None = None
    volatility_percent: Volatility | None = None
    leverage: Leverage | None = None
    stop_out_percent: StopOut | None = None
    max_distance: Distance | None = None
    spread: Points | None = None
    slippage: Points | None = None
    commission_percent: Commission | None = None
    swap_long_percent: Swap | None = None
    swap_short_percent: Swap | None = None
