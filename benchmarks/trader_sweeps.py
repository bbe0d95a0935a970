"""What the trader learns, over many seeds: the tables of docs/trader-evidence.md.

    python benchmarks/trader_sweeps.py OUT --bars EURUSD_H1.csv --jobs 4
    python benchmarks/trader_sweeps.py OUT --only planted --only walk:mlp
    python benchmarks/trader_sweeps.py OUT --only false --only cheap --only rollover --rollover-bars GBPCHF_H1.csv.gz

Each training is a piece of its own. Results are added to OUT/results.jsonl as they finish, and a restart skips them.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rmat_models.bars import read_bars, synthetic_bars
from rmat_models.trader import Settings, WalkForward, backtest, bar_features, train
from rmat_models.trader.evaluation.baselines import hold
from rmat_models.trader.evaluation.null_markets import bid_bars
from rmat_models.trader.evaluation.statistics import performance
from rmat_models.trader.evaluation.summary import walk_text
from rmat_models.trader.market.instrument import COSTS
from rmat_models.trader.market.ledger import Ledger
from rmat_models.trader.market.simulator import Simulator

BARS = 20_000  # for training, and as many unseen
SEEDS = 5  # on real bars
EDGES = {
    "planted": {f"0.3 at {lag}": {lag: 0.3} for lag in (1, 5, 20)},
    "fading": {
        "0.2 at 5": {5: 0.2},
        "0.1 at 5": {5: 0.1},
        "0.05 at 5": {5: 0.05},
        "mixed": {2: -0.2, 11: 0.15, 60: -0.15},
        "size": "size",
        "product": "product",
    },
}
# Markets with nothing to foresee: the arguments of `bid_bars`, and whether the file has its spread column.
FALSE_EDGES = {
    "rollover": ({}, True),
    "rollover, no spread column": ({}, False),
    "rollover, no spread column, UTC": ({"timezone": "UTC"}, False),
    "drift": ({"drift": 9, "widening": 0}, True),  # buy and hold has a Sharpe ratio of 7
}
FALSE_EDGE_SEEDS = 20
CHEAP = {"encoder": "mlp", "window": 8}  # with the hour as a feature, this finds a rollover at once
# Expected returns, in points, that no linear model can see. `past` ends with the latest return.
NONLINEAR = {
    "size": lambda past: 0.5 * (np.minimum(np.abs(past[-1]), 300) - 80),
    "product": lambda past: 0.3 * np.sign(past[-1]) * past[-2],
}


def edged_bars(edge, seed):
    """Bars, and for each the expected return of the next one."""
    if isinstance(edge, dict):
        bars = synthetic_bars(2 * BARS, seed, edge)
        returns = bars["close"] - bars["open"]
        return bars, sum(weight * returns.shift(lag - 1) for lag, weight in edge.items())
    bars = synthetic_bars(2 * BARS, seed)
    shocks = np.rint((bars["close"] - bars["open"]).to_numpy() * 1e5)
    returns = [0, 0]
    expected = [0]
    for shock in shocks:
        returns.append(round(shock + expected[-1]))
        expected.append(NONLINEAR[edge](returns))
    above = bars["high"] - bars[["open", "close"]].max(axis=1)
    below = bars[["open", "close"]].min(axis=1) - bars["low"]
    bars["close"] = (110_000 + np.cumsum(returns[2:])) / 1e5
    bars["open"] = bars["close"].shift(fill_value=1.1)
    bars["high"] = bars[["open", "close"]].max(axis=1) + above
    bars["low"] = bars[["open", "close"]].min(axis=1) - below
    return bars.round(5), pd.Series(expected[1:], bars.index)


def figures(result):
    summary = result.summary
    kept = ("sharpe", "sharpe_interval", "return", "trades", "win_rate", "validation_edge", "edge", "random_as_good")
    return {key: summary[key] for key in kept} | {name: row["sharpe"] for name, row in summary["baselines"].items()}


def with_hours(bars):
    return bar_features(bars).assign(**{f"hour {hour}": bars.index.hour == hour for hour in range(24)})


def train_and_test(bars, settings, end=None, features=None):
    with tempfile.TemporaryDirectory() as folder:
        return backtest(train(bars, folder, settings, features=features), bars, end=end)


def run_edge(edge, settings):
    # Bars have seeds of their own, apart from those that the recipe was chosen on.
    bars, expected = edged_bars(edge, 1000 + settings.seed)
    result = train_and_test(bars, replace(settings, end=str(bars.index[BARS - 1])))
    market = result.ledger.market
    first = result.ledger.journal["before"]["bar"][0]
    oracle = hold(Simulator(market), expected[result.decisions.index].to_numpy(), first)
    return figures(result) | {"oracle": performance(Ledger(oracle, market))["sharpe"]}


def run_random_walk(settings):
    bars = synthetic_bars(2 * BARS, 2000 + settings.seed)
    return figures(train_and_test(bars, replace(settings, end=str(bars.index[BARS - 1]), **dict.fromkeys(COSTS, 0))))


def run_false_edge(case, settings):
    market, has_spreads = FALSE_EDGES[case]
    bars = bid_bars(BARS // 120 + 26, 3000 + settings.seed, **market)
    bars = bars if has_spreads else bars.drop(columns="spread")
    settings = replace(settings, symbol="EURUSD", end=str(bars.index[BARS - 1]))
    return figures(train_and_test(bars, settings, features=with_hours))


def run_rollover(path, has_spreads, settings):
    bars = read_bars(path) if has_spreads else read_bars(path).drop(columns="spread")
    settings = replace(settings, symbol=path.stem, start="2019-01-01", end="2022-06-30")
    return figures(train_and_test(bars, settings, features=with_hours))


def run_article(path, settings):
    settings = replace(settings, symbol="EURUSD", start="2023-01-01", end="2023-12-31")
    return figures(train_and_test(read_bars(path), settings, end="2024-01-31"))


def walk(path, out, encoder):
    settings = Settings(symbol="EURUSD", encoder=encoder)
    return WalkForward(read_bars(path), out / f"walk-{encoder}", settings, start="2019-01-01", seeds=SEEDS)


def run_walk_piece(path, out, encoder, piece):
    walk(path, out, encoder).run_piece(piece)
    return {}


def plan(path, rollover_path, out):
    """(sweep, case, seed, function, arguments) for every piece."""
    for sweep, edges in EDGES.items():
        for case, edge in edges.items():
            for seed in range(3):
                yield sweep, case, seed, run_edge, (edge, Settings(seed=seed))
    for seed in range(10):
        yield "random", "no costs", seed, run_random_walk, (Settings(seed=seed),)
    for seed in range(FALSE_EDGE_SEEDS):
        for case in FALSE_EDGES:
            yield "utc" if "UTC" in case else "false", case, seed, run_false_edge, (case, Settings(seed=seed, **CHEAP))
    for case, edge in {"0.3 at 1": {1: 0.3}, "0.3 at 5": {5: 0.3}, "0.2 at 5": {5: 0.2}}.items():
        for seed in range(3):
            yield "cheap", case, seed, run_edge, (edge, Settings(seed=seed, **CHEAP))
    for case, has_spreads in {"spread column": True, "no spread column": False}.items() if rollover_path else ():
        yield "rollover", case, 0, run_rollover, (rollover_path, has_spreads, Settings(**CHEAP))
    for encoder in ("rmat", "mlp") if path else ():
        for seed in range(SEEDS):
            yield f"article:{encoder}", encoder, seed, run_article, (path, Settings(seed=seed, encoder=encoder))
        study = walk(path, out, encoder)
        study.open()
        for piece in sorted(study.pieces, key=lambda piece: piece.seed):
            yield f"walk:{encoder}", piece.test_start[:10], piece.seed, run_walk_piece, (path, out, encoder, piece)


def run_piece(piece):
    sweep, case, seed, function, arguments = piece
    start = time.perf_counter()
    return {"sweep": sweep, "case": case, "seed": seed, **function(*arguments), "seconds": time.perf_counter() - start}


def print_tables(rows, path, out):
    for sweep, table in pd.DataFrame(rows).groupby("sweep", sort=False):
        print(f"\n{sweep}")
        if sweep.startswith("walk") and path:
            study = walk(path, out, sweep.removeprefix("walk:"))
            done = [piece for piece in study.pieces if study.is_done(piece)]
            is_whole = len(done) == len(study.pieces)
            print(walk_text(study.collect().summary) if is_whole else f"{len(done)} of {len(study.pieces)} pieces")
            continue
        table = table.dropna(axis=1, how="all").drop(columns="sweep").sort_values(["case", "seed"])
        table[["low", "high"]] = table.pop("sharpe_interval").tolist()
        if "oracle" in table:
            table["share"] = table["sharpe"] / table["oracle"].where(table["oracle"] > 1)  # else it earns nothing
        print(table.round(4).to_string(index=False))
        print(table.groupby("case").agg(runs=("seed", "size"), certified=("validation_edge", "sum")))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--bars", type=Path, help="EURUSD hourly bars from 2018 on, for article and walk")
    parser.add_argument("--rollover-bars", type=Path, help="GBPCHF hourly bars from 2019 on, for rollover")
    sweeps = "planted, fading, random, false, utc, cheap, rollover, article[:ENCODER], walk[:ENCODER]"
    parser.add_argument("--only", action="append", help=sweeps)
    parser.add_argument("--jobs", type=int, default=1, help="processes, which share the device")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "results.jsonl"
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    done = {(row["sweep"], row["case"], row["seed"]) for row in rows}
    pieces = [piece for piece in plan(options.bars, options.rollover_bars, options.out) if piece[:3] not in done]
    chosen = [piece for prefix in options.only or [""] for piece in pieces if piece[0].startswith(prefix)]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool, log.open("a") as file:
        for row in pool.imap_unordered(run_piece, chosen):
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    print_tables(rows, options.bars, options.out)


if __name__ == "__main__":
    main()
