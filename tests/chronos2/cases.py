"""Synthetic inputs and a small random model, for the tests and benchmarks/chronos_references.py."""

import numpy as np

SMALL = {
    "d_model": 24,
    "d_kv": 6,
    "d_ff": 40,
    "num_layers": 2,
    "num_heads": 3,
    "chronos_config": {
        "context_length": 96,
        "input_patch_size": 8,
        "input_patch_stride": 8,
        "output_patch_size": 8,
        "max_output_patches": 2,
        "quantiles": [0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99],
        "time_encoding_scale": 128,
        "use_arcsinh": True,
        "use_reg_token": True,
    },
}


def walks(series, steps, seed):
    """[series, steps] of related random walks with a cycle of 24. Float32 holds them exactly."""
    random = np.random.RandomState(seed)  # unlike Generator's, its stream never changes
    moves = random.normal(size=steps) + 0.5 * random.normal(size=(series, steps))
    values = 20 + moves.cumsum(1) + 3 * np.sin(np.arange(steps) * np.pi / 12)
    return np.round(values * 256) / 256


def with_gaps(values):
    """A late start, lone gaps, patches that one series lacks, and patches that all lack."""
    values = values.copy()
    steps = values.shape[1]
    values[0, : steps // 3] = np.nan
    values[1, 5::7] = np.nan
    values[1, -3:] = np.nan
    values[:, steps // 2 : 3 * steps // 4] = np.nan
    return values


def cases(max_context, usual):
    """Each case's context [series, steps] and horizon, for a model with these two contexts."""
    return {
        "single": (walks(1, usual, 0), 13),
        "group": (walks(5, usual + 3, 1), 16),
        "gaps": (with_gaps(walks(3, usual, 2)), 9),
        "short": (walks(2, 7, 3), 5),
        "longest": (walks(1, max_context + 5, 4), 16),
    }


def small_cases():
    return cases(96, 80) | {"three passes": (with_gaps(walks(2, 70, 5)), 37)}


def published_cases():
    return cases(8192, 200) | {"two patches": (walks(1, 100, 5), 24)}
