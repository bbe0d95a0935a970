"""Signals for several symbols that share one account."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..evaluation.portfolio import terms_for_each
from ..learning.inputs import NamedBars
from ..market.account import Account
from ..market.instrument import TERMS
from ..market.portfolio import naming_symbol
from ..trader import Trader
from .signals import Signal, signal


@dataclass(frozen=True, kw_only=True)
class PortfolioSignal:
    """The positions to hold in several symbols.

    Args:
        signals: Each symbol's answer, by its name.
        notional: What all the positions are worth, without signs. None if currencies differ.
        currency: Of the notional.
        edge: Whether validation showed one.
    """

    signals: dict[str, Signal]
    notional: float | None
    currency: str | None
    edge: bool


def signal_portfolio(
    trader: Trader,
    bars: NamedBars,
    accounts: Mapping[str, Account] | None = None,
    *,
    balance: float | None = None,
    terms_by_symbol: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> PortfolioSignal:
    """Each symbol's decision at the close of its last closed bar.

    Args:
        trader: The run.
        bars: Each symbol's, by its name.
        accounts: The open positions, by the same names. A symbol without one is flat.
        balance: Of the whole account. Each symbol gets an equal share of it.
        terms_by_symbol: Terms for single symbols, by the same names.
        options: Those of `signal`, and terms for all symbols.
    """
    accounts = accounts or {}
    if unknown := accounts.keys() - bars.keys():
        raise ValueError(f"there is a position in {min(unknown)}, but no bars of that name")
    traders = trader.on_each(list(bars))
    shared = {name: options.pop(name) for name in TERMS if name in options}
    terms = terms_for_each(traders, balance, shared, terms_by_symbol)
    signals = {}
    for name, data in bars.items():
        with naming_symbol(name, len(bars)):
            account = accounts.get(name, Account())
            if balance is not None:
                account = replace(account, balance=terms[name]["balance"])
            signals[name] = signal(traders[name], data, account, **options, **terms[name])
    currency, *others = {answer.currency for answer in signals.values()}
    return PortfolioSignal(
        signals=signals,
        notional=None if others else sum(answer.notional for answer in signals.values()),
        currency=None if others else currency,
        edge=trader.has_edge,
    )
