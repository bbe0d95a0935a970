"""Time published models' forward and backward pass beside eager PyTorch. Their source is unchanged but for the import.

    POCL_MAX_PTHREAD_COUNT=1 python benchmarks/speed_published.py     # one thread on each side

corpus/__init__.py says how to install them, and published_models.py checks their results. PyTorch gets as many threads
as the device has compute units. A model that cannot be replayed runs plainly in that column too.
"""

import statistics
import warnings

import corpus
import rmat_cl as rc
import sides

SIZES = corpus.Sizes(batch=32, steps=96, horizon=24, features=7, width=64)
FORECASTERS = "Autoformer DLinear Informer iTransformer NHITS PatchTST TCN TFT TiDE TimeMixer TimesNet TSMixer"
NAMES = [f"neuralforecast/{name}" for name in FORECASTERS.split()] + ["pypots/SAITS", "qlib/ALSTM", "qlib/Transformer"]


def step_of(name, side):
    """A function that gives the model's parameters new gradients."""
    model, run = corpus.build(name, side.lib, side.device, SIZES)

    def step():
        model.zero_grad()
        sum(y.square().mean() for y in run()).backward()

    return step


def contenders(name, ours, theirs):
    """Warm pairs of (function, wait): ours plain, ours replayed, and PyTorch."""
    found = [(step_of(name, ours), ours.wait), (rc.replay(step_of(name, ours)), ours.wait)]
    if theirs:
        found.append((step_of(name, theirs), theirs.wait))
    for step, wait in found * 5:  # a model that stores tensors in itself is fused at its fifth call
        step()
        wait()
    return found


def main():
    options, ours, theirs = sides.start(__doc__)
    warnings.simplefilter("ignore")
    if theirs:
        theirs.lib.set_num_threads(ours.device.units)
    print("| ms | rmat-cl | replayed | PyTorch | × | × replayed |\n|---|--:|--:|--:|--:|--:|")
    ratios = []
    for name in (name for name in NAMES if any(text in name for text in options.only)):
        steps = contenders(name, ours, theirs)
        times = sides.race(steps, options.seconds)
        ratios.append([times[2] / time for time in times[:2]] if theirs else [])
        cells = [f"{1e3 * time:,.1f}" for time in times] + [f"{ratio:.2f}" for ratio in ratios[-1]]
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
        if options.profile:
            print(f"\n{sides.profile(steps[0][0])}\n")
    for name, summary in {"Median": statistics.median, "Least": min}.items() if theirs else ():
        print(
            f"| {name} | | | | " + " | ".join(f"{summary(column):.2f}" for column in zip(*ratios, strict=True)) + " |"
        )


if __name__ == "__main__":
    main()
