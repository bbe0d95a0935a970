"""The adviser's own source, compiled as C++ and put on a chart of the stand-in terminal."""

from types import SimpleNamespace

import pandas as pd

from rmat_models.trader import export
from rmat_models.trader.learning.rollout import rollout
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.quotes import Market
from terminal import DEAL, Program, Terminal, compiled

FIRST = 2450  # the first bar that is traded
HEDGING = {"ACCOUNT_MARGIN_MODE": 2}
LOG = "rmat_EURUSD_16097_7.csv"


def built(run, bars, folder, **terms):
    """The adviser of `run`, with the backtest that it should repeat."""
    export(run, folder / "adviser", symbol="EURUSD", **terms)
    instrument = run.instrument.with_terms(**terms)
    environment, first = run.environment(bars, FIRST - 1, instrument)
    accounts = environment.simulator.new_accounts(first)
    journal = rollout(run.agent, environment, accounts, len(bars) - FIRST).journal()[0]
    decisions = Ledger(journal, environment.simulator.market).decisions
    return SimpleNamespace(
        folder=folder / "adviser",
        library=compiled(folder / "adviser" / "Adviser.mq5"),
        market=Market(bars, instrument),
        decisions=decisions.set_axis(range(FIRST, len(bars))).fillna(0),
    )


class Chart(Terminal):
    """A terminal with the adviser on a chart."""

    def __init__(self, adviser, files, inputs=None, **values):
        super().__init__(files, adviser.market, (adviser.folder / "policy.onnx").read_bytes(), **values)
        self.library = adviser.library
        self.start(**inputs or {})

    def start(self, **inputs):
        self.program = Program(self.library, self, **inputs)
        self.has_started = self.program("OnInit") == 0

    def restart(self, **inputs):
        self.program("OnDeinit", 0)
        self.start(**inputs)

    def tick(self, seconds=0):
        self.time += seconds
        self.program("OnTick")
        return self.lots()

    def trade(self, bars):
        """The lots after each bar's first tick, and the levels of the oldest position."""
        found = []
        for bar in bars:
            self.open_bar(bar)
            lots = self.tick()
            found.append((lots, self.positions[0].sl, self.positions[0].tp) if lots else (0, 0, 0))
            self.finish_bar()
        return pd.DataFrame(found, bars, ["lots", "stop", "target"])

    @property
    def deals_sent(self):
        return [request for request in self.requests if request.action == DEAL]
