"""What the trader learns, over many seeds: the tables of docs/trader-evidence.md.

    python benchmarks/trader_sweeps.py OUT --bars EURUSD_H1.csv --other GBPCHF_H1.csv.gz --other BTCUSDT_H1.csv --jobs 4
    python benchmarks/trader_sweeps.py OUT --bars EURUSD_H1.csv --only probes --only slow --set model=article

Each training is a piece of its own. Results are added to OUT/results.jsonl as they finish, and a restart skips them.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd

import trader_patterns as patterns
import trader_planted as planted
from rmat_models.bars import read_bars
from rmat_models.trader import Settings, WalkForward, backtest, relative_features, train
from rmat_models.trader.evaluation.null_markets import bid_bars
from rmat_models.trader.evaluation.summary import walk_text
from rmat_models.trader.evaluation.walk_records import RESULT, PieceResult

BARS = 20_000  # for training on an invented market
SEEDS = 3
NULL_SEEDS = 20
SETS = {
    "probes": patterns.PROBES,
    "textbook": patterns.TEXTBOOK,
    "held-out": patterns.HELD_OUT,
    "development": patterns.DEVELOPMENT,
}
# The sweeps of the page, and those that only --only runs.
PUBLISHED = [f"{kind}{name}" for kind in ("", "trees:", "growth:") for name in ("probes", "textbook", "held-out")]
PUBLISHED += ["slow", "exits", "faint", "real", "trees:real", "none", "false", "walk"]
FURTHER = "[trees:|growth:]development, stem:SET, article, utc, rollover"
# Markets with nothing to foresee: the arguments of `bid_bars`, and whether the file has its spread column.
FALSE_EDGES = {
    "rollover": ({}, True),
    "rollover, no spread column": ({}, False),
    "drift": ({"drift": 9, "widening": 0}, True),  # buy and hold has a Sharpe ratio of 7
    "rollover, no spread column, UTC": ({"timezone": "UTC"}, False),
}


def with_hours(bars):
    return relative_features(bars).assign(**{f"hour {hour}": bars.index.hour == hour for hour in range(24)})


def train_and_test(bars, settings, end=None, features=None):
    with tempfile.TemporaryDirectory() as folder:
        summary = backtest(train(bars, folder, settings, features=features), bars, end=end).summary
    kept = {key: summary[key] for key in ("sharpe", "return", "trades", "edge")}
    return kept | {"certified": summary["validation_edge"], **summary["forecast"]}


def run_false_edge(case, settings):
    market, has_spreads = FALSE_EDGES[case]
    bars = bid_bars(BARS // 120 + 26, 3000 + settings.seed, **market)
    bars = bars if has_spreads else bars.drop(columns="spread")
    return train_and_test(bars, replace(settings, symbol="EURUSD", end=str(bars.index[BARS - 1])))


def run_rollover(path, has_spreads, features, settings):
    bars = read_bars(path) if has_spreads else read_bars(path).drop(columns="spread")
    settings = replace(settings, symbol=path.stem, start="2019-01-01", end="2022-06-30")
    return train_and_test(bars, settings, features=features)


def run_article(path, settings):
    settings = replace(settings, symbol="EURUSD", start="2023-01-01", end="2023-12-31")
    return train_and_test(read_bars(path), settings, end="2024-01-31")


def walk(path, out, settings):
    settings = replace(settings, symbol="EURUSD")
    return WalkForward(read_bars(path), out / "walk", settings, start="2019-01-01", seeds=SEEDS)


def run_walk_piece(path, out, settings, piece):
    study = walk(path, out, settings)
    study.run_piece(piece)
    result = PieceResult.read(study.out / piece.name / RESULT)
    returns = (1 + pd.DataFrame(result.returns)).prod() - 1
    return {**returns, "trades": result.summary["trades"], "certified": result.summary["validation_edge"]}


def plan(path, others, out, base):
    """(sweep, case, seed, function, arguments) for every piece."""
    for seed in range(SEEDS):
        settings = replace(base, seed=seed)
        for sweep, names in SETS.items():
            for name in names:
                yield sweep, name, seed, planted.run_pattern, (path, name, settings)
                yield f"trees:{sweep}", name, seed, planted.run_trees, (path, name, seed)
                yield f"growth:{sweep}", name, seed, planted.run_pattern, (path, name, settings, 5)
                stem = replace(settings, encoder="linear")
                yield f"stem:{sweep}", name, seed, planted.run_pattern, (path, name, stem)
        for name in patterns.SLOW:
            yield "slow", name, seed, planted.run_slow, (path, name, settings)
        for name in patterns.EXITS:
            yield "exits", name, seed, planted.run_exits, (path, name, settings)
        for name in patterns.FAINT:
            for count in (8, 1):
                yield "faint", f"{name}, {count}", seed, planted.run_faint, (path, name, count, settings)
        for real in (path, *others):
            yield "real", real.name, seed, planted.run_real, (real, settings)
        yield "article", "January 2024", seed, run_article, (path, settings)
    for real in (path, *others):
        yield "trees:real", real.name, 0, planted.run_real_trees, (real,)

    for seed in range(NULL_SEEDS):
        settings = replace(base, seed=seed)
        yield "none", "a year of training", seed, planted.run_no_edge, (path, settings)
        for case in FALSE_EDGES:
            yield "utc" if "UTC" in case else "false", case, seed, run_false_edge, (case, settings)
    for other in (other for other in others if "GBPCHF" in other.name):
        for case, has_spreads in {"spread column": True, "no spread column": False}.items():
            yield "rollover", case, 0, run_rollover, (other, has_spreads, None, base)
            yield "rollover", f"{case}, hour columns", 0, run_rollover, (other, has_spreads, with_hours, base)
    study = walk(path, out, base)
    study.open()
    for piece in study.pieces:
        yield "walk", piece.test_start[:10], piece.seed, run_walk_piece, (path, out, base, piece)


def run_piece(piece):
    sweep, case, seed, function, arguments = piece
    start = time.perf_counter()
    return {"sweep": sweep, "case": case, "seed": seed, **function(*arguments), "seconds": time.perf_counter() - start}


def print_tables(rows, study):
    for sweep, table in pd.DataFrame(rows).groupby("sweep", sort=False):
        print(f"\n{sweep}")
        if sweep == "walk":
            done = [piece for piece in study.pieces if study.is_done(piece)]
            is_whole = len(done) == len(study.pieces)
            print(walk_text(study.collect().summary) if is_whole else f"{len(done)} of {len(study.pieces)} pieces")
            continue
        table = table.dropna(axis=1, how="all").drop(columns="sweep").set_index(["case", "seed"]).astype(float)
        print(table.sort_index().round(4).to_string())
        print("Means:", table.groupby("case").mean().round(4).to_string(), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--bars", type=Path, required=True, help="EURUSD hourly bars from 2018 on")
    parser.add_argument("--other", type=Path, action="append", default=[], help="more hourly bars, for real")
    parser.add_argument("--only", action="append", help=f"by default {', '.join(PUBLISHED)}; also {FURTHER}")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=TEXT", help="model or encoder")
    parser.add_argument("--jobs", type=int, default=1, help="processes, which share the device")
    options = parser.parse_args()
    base = Settings.from_mapping(dict(text.split("=") for text in options.set))

    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "results.jsonl"
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    done = {(row["sweep"], row["case"], row["seed"]) for row in rows}
    pieces = [piece for piece in plan(options.bars, options.other, options.out, base) if piece[:3] not in done]
    chosen = [piece for prefix in options.only or PUBLISHED for piece in pieces if piece[0].startswith(prefix)]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool, log.open("a") as file:
        for row in pool.imap_unordered(run_piece, chosen):
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    print_tables(rows, walk(options.bars, options.out, base))


if __name__ == "__main__":
    main()
