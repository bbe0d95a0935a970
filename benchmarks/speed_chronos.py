"""Time Chronos-2's quantiles, with the published weights, beside `chronos-forecasting` on eager PyTorch.

    POCL_MAX_PTHREAD_COUNT=1 python benchmarks/speed_chronos.py     # one thread on each side

Rows read groups, series in a group, context, horizon. A forecast of one symbol's bars is one group of six.
PyTorch gets as many threads as the device has compute units.
"""

import numpy as np

import sides
from rmat_models.chronos import Chronos2
from rmat_models.forecasting.checkpoints import locate

ROWS = [(1, 6, 512, 24), (1, 1, 512, 24), (1, 1, 2048, 64), (1, 7, 300, 48), (4, 6, 512, 24)]


def upstream(folder, theirs):
    from chronos.chronos2 import Chronos2Model, Chronos2Pipeline

    pipeline = Chronos2Pipeline(Chronos2Model.from_pretrained(folder, use_kernels=False).eval().to(theirs.device))
    return lambda context, horizon: theirs.lib.stack(pipeline.predict(theirs.lib.tensor(context), horizon)).mT.numpy()


def main():
    options, ours, theirs = sides.start(__doc__)
    folder = locate("amazon/chronos-2", None)
    predictors = [Chronos2.from_pretrained(folder).predict_quantiles]
    if theirs:
        theirs.lib.set_num_threads(ours.device.units)
        predictors.append(upstream(folder, theirs))
    print("| ms | rmat-cl | PyTorch | × |\n|---|--:|--:|--:|")
    for *shape, horizon in ROWS:
        name = "Chronos-2 " + ", ".join(map(str, [*shape, horizon]))
        if not any(text in name for text in options.only):
            continue
        context = np.random.default_rng(0).standard_normal(shape, np.float32).cumsum(-1)
        runs = [lambda predict=predict, given=(context, horizon): predict(*given) for predict in predictors]
        found = [run() for run in runs]
        assert np.linalg.norm(found[0] - found[-1]) < 1e-4 * np.linalg.norm(found[-1]), "the quantiles differ"
        times = sides.race([(run, ours.wait) for run in runs], options.seconds)
        cells = [f"{1e3 * time:,.0f}" for time in times] + [f"{times[-1] / times[0]:.2f}"] * bool(theirs)
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
        if options.profile:
            print(f"\n{sides.profile(runs[0])}\n")


if __name__ == "__main__":
    main()
