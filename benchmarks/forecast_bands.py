"""Score default bands beside the seasonal walk, a plain random walk and GARCH, on your bar files.

python benchmarks/forecast_bands.py EURUSD_H1.csv --model amazon/chronos-2 --start 2023-01-01
python benchmarks/forecast_bands.py --planted 0.5 --model tests/kronos/fixtures/tiny

Each model's raw forecasts are kept in --cache, so a second run computes only the bands. --planted
fine-tunes a Kronos model on synthetic bars with that autocorrelation, and scores it on later ones.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
from scipy.special import ndtri, stdtrit

import rmat_cl as rc
from rmat_models.bars import period, read_bars, synthetic_bars, usable_bars
from rmat_models.forecasters import load_forecaster
from rmat_models.forecasting import WalkForward, earlier_windows, scores
from rmat_models.forecasting.bands import Bands
from rmat_models.forecasting.forecast import LEVELS
from rmat_models.forecasting.history import CLOSE, HIGH, LOW
from rmat_models.forecasting.metrics import LOWER, UPPER, Outcomes
from rmat_models.forecasting.predictions import Prediction
from rmat_models.forecasting.seasonality import spacing
from rmat_models.kronos import KronosPredictor, finetune
from rmat_models.runs.fingerprint import fingerprint

HORIZON = 24
SHOWN = [0, 5, 23]  # horizons 1, 6 and 24
PLAIN_BARS = 120
GARCH_BARS = 4000
GARCH_REFIT = 20  # origins between fits
PLANTED_TRAINING = 6000
PLANTED_LOOKBACK = 48


def keep_forecasts(predictor, cache):
    """Make the predictor look in `cache` before it runs."""
    predict, model = predictor.predict_windows, predictor.fingerprint()

    def cached(windows, settings, seed, progress=None):
        key = fingerprint([model, repr(settings), seed, *vars(windows).values()])
        path = cache / f"{key[:24]}.safetensors"
        if not path.exists():
            rc.save(predict(windows, settings, seed).arrays(), path)
        return Prediction.joined([rc.load_arrays(path)])

    predictor.predict_windows = cached
    return predictor


def plain_walk(closes, origins):
    """Quantiles and variances of a normal random walk with the last 120 bars' volatility."""
    variance = np.array([np.mean(np.diff(closes[at - PLAIN_BARS - 1 : at]) ** 2) for at in origins])
    summed = np.outer(variance, np.arange(1, HORIZON + 1))
    last = closes[np.subtract(origins, 1), None, None]
    return last + np.sqrt(summed)[..., None] * ndtri(LEVELS), summed


def garch(closes, origins):
    """Likewise of GARCH(1, 1) with Student's t, fitted on the bars before each origin."""
    from arch import arch_model

    returns = np.diff(np.log(closes), prepend=np.nan)
    quantiles, variances = [], []
    for number, origin in enumerate(origins):
        past = returns[max(1, origin - GARCH_BARS) : origin]
        if number % GARCH_REFIT == 0:
            unit = past.std()
            fitted = arch_model(past / unit, mean="Zero", dist="t").fit(disp="off").params
        fixed = arch_model(past / unit, mean="Zero", dist="t").fix(fitted)
        summed = np.cumsum(fixed.forecast(horizon=HORIZON).variance.to_numpy()[-1]) * unit**2
        df = fitted["nu"]
        moves = np.outer(np.sqrt(summed * (df - 2) / df), stdtrit(df, LEVELS))
        quantiles.append(closes[origin - 1] * np.exp(moves))
        variances.append(summed * closes[origin - 1] ** 2)
    return np.array(quantiles), np.array(variances)


def in_busy_hours(history, origins):
    """Whether each forecast starts in the half of the day's hours that has the larger ranges."""
    sizes = (history.values[HIGH] - history.values[LOW]) / history.values[CLOSE]
    by_hour = pd.Series(sizes).groupby(history.index.hour).mean()
    return (by_hour > by_hour.median())[history.index.hour[origins]].to_numpy()


def of_bands(bands):
    quantiles = np.array([one.quantiles(LEVELS) for one in bands])
    variances = np.cumsum([one.volatility**2 for one in bands], 1)
    return quantiles, variances, np.array([one.range for one in bands])


def measure(name, predictor, bars, options, lookback=None):
    room = (len(period(bars, options.start)) - HORIZON) // (options.origins - 1)
    stride = max(step for step in range(1, min(room, spacing(HORIZON)) + 1) if spacing(step) == step)
    walk = WalkForward(predictor, bars, HORIZON, lookback=lookback, start=options.start, stride=stride)
    pieces = [walk.run(piece) for piece in walk.pieces]
    known = list(walk.evidence(pieces))
    unaided = earlier_windows.affordable(predictor.cost(walk.settings, 0))

    def raw(key):
        return np.concatenate([piece[key] for piece in pieces])[-len(known) :]

    closes = walk.history.values[CLOSE]
    recorded = [Bands.of(*evidence, stride) for evidence in known]
    alone = [Bands.of(base, claims, record[max(0, len(record) - unaided) :], stride) for base, claims, record in known]
    forecasts = {
        "seasonal walk": of_bands([Bands.of_walk(base) for base, _, _ in known]),
        "plain walk": (*plain_walk(closes, walk.origins), None),
        "raw model": (raw("raw_quantiles"), None, raw("raw_ranges")),
        "default, with record": of_bands(recorded),
        f"default, {unaided} windows": of_bands(alone),
    }
    print(f"\n{name}: {len(known):,} origins, {stride} bars apart; at the last, {recorded[-1].weights}")
    if options.garch:
        forecasts["GARCH"] = (*garch(closes, walk.origins), None)
    outcomes = Outcomes.at(walk.history, walk.origins, HORIZON)
    report(forecasts, outcomes, in_busy_hours(walk.history, walk.origins))


def report(forecasts, outcomes, busy):
    def pinball(quantiles):
        return np.mean(scores.pinball(quantiles, LEVELS, outcomes.closes) / outcomes.last_close, 0)

    def shown(values, style):
        return " ".join(format(value, style) for value in values[SHOWN])

    realised = np.cumsum(np.diff(outcomes.closes, prepend=outcomes.last_close) ** 2, 1)
    seasonal, seasonal_variance, _ = forecasts["seasonal walk"]
    rows = {}
    for name, (quantiles, variance, ranges) in forecasts.items():
        hits = (quantiles[..., LOWER] <= outcomes.closes) & (outcomes.closes <= quantiles[..., UPPER])
        rows[name] = row = {
            "pinball/seasonal": shown(pinball(quantiles) / pinball(seasonal), ".3f"),
            "pinball/plain": shown(pinball(quantiles) / pinball(forecasts["plain walk"][0]), ".3f"),
            "80% band, all": shown(100 * hits.mean(0), ".1f"),
            "quiet": shown(100 * hits[~busy].mean(0), ".1f"),
            "busy": shown(100 * hits[busy].mean(0), ".1f"),
        }
        if variance is not None:
            row["QLIKE"] = shown(scores.qlike(variance, realised, seasonal_variance).mean(0), ".3f")
        if ranges is not None:
            row["log range"] = shown(np.nanmean(scores.log_error(ranges, outcomes.ranges), 0), ".3f")
    print("At horizons 1, 6 and 24:")
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(na_rep="-"), flush=True)


def measure_planted(model, weight, options):
    """Fine-tune on the first bars of a series with a pattern, and score on the rest."""
    count = PLANTED_TRAINING + (earlier_windows.MAX_DEFAULT_WINDOWS + options.origins + 1) * spacing(HORIZON)
    bars = synthetic_bars(count, seed=5, lags={1: weight}, price=5)
    untuned = KronosPredictor.from_pretrained(model)
    folder = options.cache / f"planted-{weight}-{untuned.fingerprint()[:8]}"
    sizes = {"lookback": PLANTED_LOOKBACK, "horizon": HORIZON}
    finetune(untuned, bars[:PLANTED_TRAINING], folder, lr=1e-3, resume=True, **sizes)
    options.start = bars.index[-(options.origins + 1) * spacing(HORIZON)]
    tuned = keep_forecasts(KronosPredictor.from_pretrained(folder), options.cache)
    measure(f"{model}, tuned on lags={{1: {weight}}}", tuned, bars, options, PLANTED_LOOKBACK)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="bar files")
    parser.add_argument("--model", action="append", required=True, help="repeat it for more")
    parser.add_argument("--start", help="the first day that is scored")
    parser.add_argument("--end", help="the last")
    parser.add_argument("--no-garch", dest="garch", action="store_false", help="do without the arch package")
    parser.add_argument("--origins", type=int, default=500, help="the least number of them")
    parser.add_argument("--planted", type=float, action="append", default=[], metavar="WEIGHT")
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("rmat-cl") / "forecast-bands")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for model in options.model:
        predictor = keep_forecasts(load_forecaster(model), options.cache)
        for file in options.files:
            bars = period(usable_bars(read_bars(file)), end=options.end)
            measure(f"{file.name}, {model}", predictor, bars, options)
    for model in options.model:
        for weight in options.planted:
            measure_planted(model, weight, options)


if __name__ == "__main__":
    main()
