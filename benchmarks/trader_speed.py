"""How fast the trader's parts run: python benchmarks/trader_speed.py"""

import tempfile
import time

import numpy as np

import rmat_cl as rc
from rmat_models.bars import synthetic_bars
from rmat_models.trader import Settings, backtest, signal, train
from rmat_models.trader.learning.learner import Learner
from rmat_models.trader.learning.preparation import prepare
from rmat_models.trader.market.simulator import Passes


def seconds(work, repeats=3):
    """The median, after one run that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def main():
    print(rc.current_device())
    bars = synthetic_bars(21_000, lags={1: 0.3})
    prepared = prepare(bars, Settings(), None, None, own_encoder=False)
    simulator = prepared.environment.simulator
    actions = np.random.default_rng(0).random((20_000, 6), np.float32)  # trades on nearly every bar
    count = 256 if rc.current_device().is_cpu else 16_384

    def simulate():
        passes = Passes(simulator, simulator.new_accounts(np.zeros(count)), len(actions), journal=False)
        passes.follow(actions, first_rows=np.arange(count) * 77)
        passes.accounts()

    print(
        f"simulator, {count} passes: {count * len(actions) / seconds(simulate) / 1e6:,.0f} million bar-steps a second"
    )

    learner = Learner(prepared.environment, prepared.studied, Settings(), None)
    print(f"study step: {1e3 * seconds(lambda: learner.study().numpy(), 30):.2f} ms")
    print(f"research, 256 passes over 4,096 bars: {seconds(lambda: learner.research(0), 1):.2f} s")

    with tempfile.TemporaryDirectory() as folder:
        trader = train(bars.iloc[:1000], folder, Settings(steps=1))
    print(f"backtest of 500 bars: {seconds(lambda: backtest(trader, bars.iloc[:1500])):.2f} s")
    print(f"backtest of 20,000 bars: {seconds(lambda: backtest(trader, bars), 1):.2f} s")
    print(f"signal: {1e3 * seconds(lambda: signal(trader, bars.iloc[-520:], force=True, replay=True), 9):.0f} ms")


if __name__ == "__main__":
    main()
