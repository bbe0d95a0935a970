"""How much of a planted edge the trader finds, beside an oracle and boosted trees. trader_sweeps.py runs these."""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd

from rmat_models.bars import read_bars
from rmat_models.trader import Instrument, Settings, backtest, relative_features, train
from rmat_models.trader.learning.validation import trade
from rmat_models.trader.market.instrument import COSTS
from rmat_models.trader.market.quotes import Market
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


def free_sharpe(positions, bars, symbol="EURUSD"):
    """Of `positions` over the unseen bars, without costs, and flat where the simulator pauses."""
    instrument = Instrument.infer(bars.iloc[:SPLIT], Settings(symbol=symbol))
    allowed = Market(bars, instrument).can_trade[SPLIT - 1 : -1]
    gains = (positions * np.log(bars["close"] / bars["open"]).to_numpy())[SPLIT:]
    return sharpe(gains * allowed, instrument.bars_per_year)


def trained(bars, settings, count=SPLIT):
    """A run on the first `count` bars of one table, or of each in a dictionary."""
    first = next(iter(bars.values())) if isinstance(bars, dict) else bars
    symbol = None if isinstance(bars, dict) else "EURUSD"
    with tempfile.TemporaryDirectory() as folder:
        return train(bars, folder, replace(settings, symbol=symbol, end=str(first.index[count - 1])))


def run_pattern(path, name, settings, growth=1):
    """Without costs a position does not depend on the last, so stretches of the test are traded side by side."""
    bars, oracle = planted(read_bars(path), PATTERNS[name], settings.seed, growth)
    run = trained(bars, replace(settings, **FREE))
    environment, first = run.environment(bars, SPLIT - 1, run.instrument)
    _, returns, _ = trade(run.agent, environment, range(first, len(environment.features) - 1))
    best = free_sharpe(oracle, bars)
    return {
        "oracle": best,
        "share": sharpe(returns, run.instrument.bars_per_year) / best,
        "certified": run.has_edge,
        "closer exits": bool(run.agent.exits.numpy().min() < 1),
    }


def run_trees(path, name, seed):
    bars, oracle = planted(read_bars(path), PATTERNS[name], seed)
    best = free_sharpe(oracle, bars)
    sets = {"trees": tree_features, "trees, our features": relative_features}
    return {key: free_sharpe(trees(bars, features), bars) / best for key, features in sets.items()}


def run_slow(path, name, settings):
    """Trained with the default costs, and tested with and without them."""
    bars, oracle = planted(read_bars(path), PATTERNS[name], settings.seed)
    run = trained(bars, settings)
    paid = backtest(run, bars)
    free = backtest(run, bars, **FREE).summary["sharpe"]
    summary = paid.summary
    return {
        "oracle": free_sharpe(oracle, bars),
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
        "stops and targets": float(test.trades["closed_by"].isin(["stop", "target"]).mean()),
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


def real_bars(path):
    """The file's last 44,400 bars, and its symbol."""
    return read_bars(path).iloc[-44_400:], path.name.split("_")[0]


def run_real_trees(path):
    bars, symbol = real_bars(path)
    return {"trees": free_sharpe(trees(bars), bars, symbol)}


def run_real(path, settings):
    """The bars as they are, before and after costs."""
    bars, symbol = real_bars(path)
    with tempfile.TemporaryDirectory() as folder:
        run = train(bars, folder, replace(settings, symbol=symbol, end=str(bars.index[SPLIT - 1])))
    paid = backtest(run, bars)
    return {
        "free": backtest(run, bars, **FREE).summary["sharpe"],
        "certified": run.has_edge,
        **{key: paid.summary[key] for key in ("sharpe", "return", "trades")},
        **paid.summary["forecast"],
    }
