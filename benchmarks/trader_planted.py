"""How much of a planted edge the trader finds, beside an oracle and boosted trees. trader_sweeps.py runs these."""

import tempfile
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from rmat_models.bars import read_bars
from rmat_models.trader import backtest, relative_features, train
from rmat_models.trader.market.instrument import COSTS
from rmat_models.trader.market.returns import sharpe
from trader_patterns import EXITS, FAINT, PATTERNS, planted, with_spikes

SPLIT = 28_000  # bars before it are for training
YEAR = 6240  # bars
FREE = dict.fromkeys(COSTS, 0)


def recent_deviation(bars):
    return (np.log(bars["close"] / bars["open"]) ** 2).rolling(100).mean().shift() ** 0.5


def tree_features(bars):
    logs = np.log(bars[["open", "high", "low", "close"]])
    deviation = recent_deviation(bars)
    move = logs["close"] - logs["open"]
    hour = 2 * np.pi * bars.index.hour.to_numpy() / 24
    volume = bars["volume"] + 1
    columns = {
        "move": move / deviation,
        "upper": (logs["high"] - np.maximum(logs["open"], logs["close"])) / deviation,
        "lower": (np.minimum(logs["open"], logs["close"]) - logs["low"]) / deviation,
        "volume": np.log(volume / volume.rolling(100).mean()),
        "calm": np.log(((move**2).rolling(10).mean() ** 0.5 + 1e-6) / deviation),
        "top": (logs["close"].rolling(20).max() - logs["close"]) / deviation / 4,
        "bottom": (logs["close"] - logs["close"].rolling(20).min()) / deviation / 4,
        "sin": np.sin(hour),
        "cos": np.cos(hour),
    }
    return pd.DataFrame(columns)


def trees(bars, features=tree_features):
    """What a quant would try first: boosted trees on four bars' features and 120 moves. A position during each bar."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    table = features(bars)
    lagged = [table.shift(lag) for lag in range(1, 5)] + [table["move"].shift(lag) for lag in range(5, 121)]
    inputs = pd.concat(lagged, axis=1).to_numpy()
    model = HistGradientBoostingRegressor(
        learning_rate=0.03,
        max_iter=500,
        max_leaf_nodes=12,
        min_samples_leaf=150,
        early_stopping=True,
        n_iter_no_change=30,
        validation_fraction=0.2,
        random_state=0,
    )
    model.fit(inputs[300:SPLIT], table["move"].clip(-4, 4).to_numpy()[300:SPLIT])
    return np.nan_to_num(model.predict(inputs) / recent_deviation(bars).to_numpy())


def free_sharpe(positions, bars, test):
    """Of `positions` over the bars of a backtest, without costs, and flat where the simulator pauses."""
    market = test.ledger.market
    allowed = market.can_trade[test.ledger.journal["before"]["bar"]]
    gains = (positions * np.log(bars["close"] / bars["open"]).to_numpy())[-len(allowed) :]
    return sharpe(gains * allowed, market.instrument.bars_per_year)


def closed_inside(test):
    """The share of the trades that a stop or a target closed."""
    return float(test.trades["closed_by"].isin(["stop", "target"]).sum() / max(len(test.trades), 1))


def trained(bars, settings, count=SPLIT):
    """A run on the first `count` bars of one table, or of each in a dictionary."""
    first = next(iter(bars.values())) if isinstance(bars, dict) else bars
    symbol = None if isinstance(bars, dict) else "EURUSD"
    with tempfile.TemporaryDirectory() as folder:
        return train(bars, folder, replace(settings, symbol=symbol, end=str(first.index[count - 1])))


def run_pattern(path, name, settings, growth=1, with_trees=False):
    bars, oracle = planted(read_bars(path), PATTERNS[name], settings.seed, growth)
    start = time.perf_counter()
    run = trained(bars, replace(settings, **FREE))
    seconds = time.perf_counter() - start
    test = backtest(run, bars)
    best = free_sharpe(oracle, bars, test)
    row = {"oracle": best, "share": test.summary["sharpe"] / best, "certified": run.has_edge, "training": seconds}
    row["stops and targets"] = closed_inside(test)
    if with_trees:
        row["trees"] = free_sharpe(trees(bars), bars, test) / best
        row["trees, our features"] = free_sharpe(trees(bars, relative_features), bars, test) / best
    return row


def run_slow(path, name, settings):
    """Trained with the default costs, and tested with and without them."""
    bars, oracle = planted(read_bars(path), PATTERNS[name], settings.seed)
    run = trained(bars, settings)
    paid = backtest(run, bars)
    free = backtest(run, bars, **FREE).summary["sharpe"]
    summary = paid.summary
    return {
        "oracle": free_sharpe(oracle, bars, paid),
        "free": free,
        "sharpe": summary["sharpe"],
        "kept": summary["sharpe"] / free if free else 0,
        "bars a trade": summary["bars"] * summary["exposure"] / max(summary["trades"], 1),
        "certified": run.has_edge,
    }


def run_exits(path, name, settings):
    """With the default costs, as it trades and with the actor's wide stops and targets."""
    pattern, has_spikes = EXITS[name]
    bars, oracle = planted(read_bars(path), pattern, settings.seed)
    bars = with_spikes(bars, oracle, settings.seed) if has_spikes else bars
    run = trained(bars, settings)
    target, stop = (run.instrument.max_moves * run.agent.exits.numpy()).tolist()
    test = backtest(run, bars)
    run.agent.exits.fill_(1)
    return {
        "target": target,
        "stop": stop,
        "sharpe": test.summary["sharpe"],
        "wide": backtest(run, bars).summary["sharpe"],
        "stops and targets": closed_inside(test),
    }


def run_faint(path, name, count, settings):
    """`count` series share an edge. Their directions are independent."""
    pattern, costs = FAINT[name]
    real = read_bars(path)
    symbols = ["EURUSD", "GBPUSD", "AUDUSD", "NZDUSD", "EURGBP", "EURCHF", "AUDCAD", "AUDNZD"][:count]
    bars = {symbol: planted(real, pattern, 100 * settings.seed + n)[0] for n, symbol in enumerate(symbols)}
    run = trained(bars, settings if costs else replace(settings, **FREE))
    return {"certified": run.has_edge, "validation": run.validation["sharpe"].max()}


def run_no_edge(path, settings):
    """A year of training, and then the policy trades all later bars at the default costs."""
    bars, _ = planted(read_bars(path), PATTERNS["none"], 500 + settings.seed)
    run = trained(bars, settings, YEAR)
    summary = backtest(run, bars).summary
    return {
        "a year": summary["return"] * YEAR / summary["bars"],
        "trades": summary["trades"],
        "certified": run.has_edge,
    }


def run_real(path, settings):
    """The bars as they are, before costs, beside the trees; and the trader after costs."""
    bars = read_bars(path).iloc[-44_400:]
    symbol = path.name.split("_")[0]
    with tempfile.TemporaryDirectory() as folder:
        run = train(bars, folder, replace(settings, symbol=symbol, end=str(bars.index[SPLIT - 1])))
    paid = backtest(run, bars)
    return {
        "free": backtest(run, bars, **FREE).summary["sharpe"],
        "trees": free_sharpe(trees(bars), bars, paid),
        "certified": run.has_edge,
        **{key: paid.summary[key] for key in ("sharpe", "return", "trades")},
        **paid.summary["forecast"],
    }
