"""Store `chronos-forecasting`'s quantiles for the tests' synthetic cases, and print how far ours are.

    python benchmarks/chronos_references.py [--extremes]

It writes tests/chronos2/fixtures: a small random checkpoint, and the outputs of that and of the
published weights. --extremes also compares a context of three steps and a very long horizon.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from chronos.chronos2 import Chronos2Model, Chronos2Pipeline

import rmat_cl as rc
from rmat_models.chronos import Chronos2
from rmat_models.forecasting.checkpoints import locate

TESTS = Path(__file__).parent.parent / "tests/chronos2"
sys.path.append(str(TESTS))
import cases  # noqa: E402


def compare(folder, named_cases):
    """The oracle's quantiles [series, horizon, levels] for each case."""
    oracle = Chronos2Pipeline(Chronos2Model.from_pretrained(folder, use_kernels=False).eval())
    ours = Chronos2.from_pretrained(folder)
    outputs = {}
    for name, (context, horizon) in named_cases.items():
        with warnings.catch_warnings(action="ignore"):  # it advises against several passes
            (found,) = oracle.predict(torch.tensor(context[None]), horizon)
        outputs[name] = found.mT.numpy()
        deviation = np.nanstd(context[:, -ours.max_context :], axis=1)[:, None, None]
        error = np.abs(ours.predict_quantiles(context[None], horizon)[0] - outputs[name]) / deviation
        print(f"{name:<14}{error.max():.1e} of the deviation")
    return outputs


def main():
    rc.manual_seed(0)
    small = Chronos2(**cases.SMALL)
    with rc.no_grad():
        for name, parameter in small.named_parameters():
            if "layer_norm" in name:
                parameter += 0.3 * rc.randn_like(parameter)
    fixtures = TESTS / "fixtures"
    small.save_pretrained(fixtures / "small")
    rc.save(compare(fixtures / "small", cases.small_cases()), fixtures / "small.safetensors")
    published = locate("amazon/chronos-2", None)
    rc.save(compare(published, cases.published_cases()), fixtures / "published.safetensors")
    if "--extremes" in sys.argv:
        extremes = {
            "three steps": (cases.walks(2, 3, 3), 5),
            "past one pass": (cases.walks(1, 200, 6), 1040),
        }
        compare(published, extremes)


if __name__ == "__main__":
    main()
