"""Why a small account stays flat."""

import numpy as np
from numpy.typing import NDArray

from .quotes import Market

NEGLIGIBLE = 0.001  # of a full position


def wanted_share(actions: NDArray[np.float32]) -> NDArray[np.float32]:
    """The size of each action's position, as a share of a full one."""
    return np.asarray(np.abs(actions[:, 0] - actions[:, 3]))


def wanted_lots(
    actions: NDArray[np.float32], journal: NDArray[np.void], market: Market
) -> NDArray[np.float64]:
    """The size of the position that each action asked for, before rounding to the lot step."""
    account = journal["before"]
    instrument = market.instrument
    full_steps = account["balance"] * instrument.risk / market.table["move"][account["bar"]]
    return np.asarray(wanted_share(actions) * full_steps * instrument.lot_step)


def explain_small_position(lots: float, share: float, balance: float, market: Market) -> str:
    """That `lots`, a `share` of a full position, is too little, and which balance it needs."""
    if not share:
        return "The policy wants no position: it expects no gain that covers the cost."
    instrument = market.instrument
    minimum = max(instrument.minimum_lots, instrument.lot_step)
    currency = f" {instrument.account_currency}" if instrument.account_currency else ""
    text = (
        f"At a balance of {balance:,.10g}{currency} the policy wants about {lots:.2g} lots, "
        f"less than the minimum lot of {minimum:g}."
    )
    if share < NEGLIGIBLE:
        return f"{text} That is under {NEGLIGIBLE:.1%} of a full position: it wants to stay out."
    needed = float(f"{balance * minimum / lots:.2g}")
    return (
        f"{text} That is {share:.1%} of a full position, "
        f"and reaches the minimum at a balance of about {needed:,.10g}."
    )
