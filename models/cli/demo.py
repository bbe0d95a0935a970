import tempfile

from ..runs.outputs import check_outputs
from . import trader_options as options
from .common import Device, Overwrite, Seed, note, progress, use_device

TRAINING_BARS = 10_000
UNSEEN_BARS = 3000
MOMENTUM = 0.3


def demo(
    seed: Seed = 0,
    report: options.ReportFile = None,
    overwrite: Overwrite = False,
    device: Device = None,
) -> None:
    """Train a small trader on synthetic bars and test it on unseen ones. It needs no file."""
    from .. import trader
    from ..bars import synthetic_bars

    check_outputs([(report, options.REPORT)], overwrite=overwrite)
    use_device(device)
    bars = synthetic_bars(TRAINING_BARS + UNSEEN_BARS, seed, lags={1: MOMENTUM})
    settings = trader.Settings(
        symbol="Synthetic bars",
        seed=seed,
        window=24,
        steps=200,
        rounds=4,
        end=str(bars.index[TRAINING_BARS - 1]),
    )
    note(
        f"Training on {TRAINING_BARS:,} synthetic hourly bars. "
        f"Each return repeats {MOMENTUM:.0%} of the one before, and the trader is not told so."
    )
    with tempfile.TemporaryDirectory() as folder, progress("Training") as report_progress:
        trained = trader.train(bars, folder, settings, progress=report_progress)
    note(trained.verdict)
    note(f"Testing on {UNSEEN_BARS:,} unseen bars, with costs.")
    note("")
    options.show(trader.backtest(trained, bars, seed=seed), False, report)
    print(
        "\nThese bars are synthetic, and their edge was planted. "
        "Real markets offer nothing as strong."
    )
    print(
        "To try your own: rmat-cl train BARS.csv --out RUN --end DATE, "
        "then rmat-cl backtest RUN BARS.csv"
    )
