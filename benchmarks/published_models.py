"""Run published time-series models with only the import changed, and compare them with PyTorch from the same weights.

    python benchmarks/published_models.py [--device gpu] [--only TimesNet qlib/] [--replay]

corpus/__init__.py says how to install them. A row has the largest relative error of an output, and that of all
gradients together, in train mode, for a random output gradient. Both sides get the same random draws.
"""

import argparse
import contextlib
import logging
import random
import traceback
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import corpus
import rmat_cl as rc

TOLERANCE = 1e-4
DRAWS = "rand", "randn", "randint", "randperm", "rand_like", "randn_like", "multinomial", "bernoulli"


@contextlib.contextmanager
def shared_draws(lib, drawn, owner, names):
    """PyTorch's draws go into the list `drawn`. Ours run, and are then overwritten with those."""

    def shared(draw):
        def function(*args, **kwargs):
            x = draw(*args, **kwargs)
            if lib is torch:
                drawn.append(x.detach().numpy().copy())
            else:
                assert (x.shape, x.dtype) == (drawn[0].shape, drawn[0].dtype), f"{draw.__name__} gives another type"
                x.detach().copy_(rc.tensor(drawn.pop(0)))
            return x

        return function

    with mock.patch.multiple(owner, **{name: shared(getattr(owner, name)) for name in names}):
        yield


def flat(tensors):
    arrays = [x.detach().numpy().ravel() for x in tensors]
    return np.concatenate([array.view(np.float32) for array in arrays]).astype(float)


def weighted_sum(outputs, lib):
    """A loss that gives each output a fixed random gradient."""
    draws = np.random.default_rng(1)
    weights = [lib.tensor(draws.standard_normal(tuple(y.shape), np.float32)) for y in outputs]
    return lambda outputs: sum((y * weight).sum() for y, weight in zip(outputs, weights, strict=True))


def results(name, lib, drawn, weights=None):
    """The initial weights, the outputs and the gradients."""
    with shared_draws(lib, drawn, lib, DRAWS):
        model, run = corpus.build(name, lib)
        if weights:
            model.load_state_dict(weights)
        weights = {key: x.numpy().copy() for key, x in model.state_dict().items()}
        random.seed(1)
        np.random.seed(1)  # noqa: NPY002 (the models draw from it)
        with shared_draws(lib, drawn, lib.Tensor, ["normal_"]):  # not earlier: PyTorch's own layers use it
            outputs = run()
    weighted_sum(outputs, lib)(outputs).backward()
    named = sorted(model.named_parameters())
    gradients = flat(lib.zeros_like(x) if x.grad is None else x.grad for _, x in named)
    return weights, [flat([y]) for y in outputs], [gradients]


def replay_status(name):
    """Whether training steps are replayed, and give the plain steps' bits."""
    found = []
    told = mock.Mock(level=0)
    logging.getLogger("rmat_cl").addHandler(told)
    for wrap in (lambda step: step, rc.replay):
        model, run = corpus.build(name, rc)
        loss_of = weighted_sum(run(), rc)
        sgd = rc.optim.SGD(model.parameters(), 1e-5)

        def step(run=run, loss_of=loss_of, sgd=sgd):
            sgd.zero_grad()
            loss = loss_of(run())
            loss.backward()
            sgd.step()
            return loss.detach()

        wrapped = wrap(step)
        found.append([wrapped().item() for _ in range(10)])
    logging.getLogger("rmat_cl").removeHandler(told)
    if found[0] != found[1]:
        return f"DIFFERS: {found}"
    return f"plain: {told.handle.call_args.args[0].args[1]}" if told.handle.called else "replayed"


def largest_error(found, expected):
    pairs = zip(found, expected, strict=True)
    return np.max([np.linalg.norm(a - b) / max(np.linalg.norm(b), 1e-30) for a, b in pairs])


def failure(error):
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if "rmat_cl" not in Path(frame.filename).parts
    ]
    place = "/".join(Path(frames[-1].filename).parts[-2:])
    return f"{type(error).__name__}: {str(error).splitlines()[0][:150]} ({place}:{frames[-1].lineno})"


def compare(name, with_replay):
    """Whether it matches (None if PyTorch cannot run it either), and its row."""
    drawn = []
    try:
        weights, *expected = results(name, torch, drawn)
    except Exception as error:
        return None, f"PyTorch fails: {failure(error)}"
    try:
        _, *found = results(name, rc, drawn, weights)
        replayed = [replay_status(name)] if with_replay else []
    except Exception as error:
        return False, failure(error)
    errors = [largest_error(*pair) for pair in zip(found, expected, strict=True)]
    matches = all(error <= TOLERANCE for error in errors) and not any("DIFFERS" in text for text in replayed)
    return matches, " | ".join([*(f"{error:.0e}" for error in errors), *replayed]) + ("" if matches else " | DIFFERS")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device")
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose names hold one of these texts")
    parser.add_argument("--replay", action="store_true", help="also train each under rc.replay")
    options = parser.parse_args()
    device = rc.set_device(options.device) if options.device else rc.current_device()
    warnings.simplefilter("ignore")
    torch.cuda.is_available = lambda: False  # some models move their own tensors to a GPU that they see
    print(f"{device.name}, beside PyTorch {torch.__version__} on the CPU\n")
    print("| model | outputs | gradients |\n|---|---|---|")
    verdicts = []
    for name in (name for name in corpus.NAMES if any(text in name for text in options.only)):
        matches, row = compare(name, options.replay)
        verdicts.append(matches)
        print(f"| {name} | {row} |", flush=True)
    print(f"\n{verdicts.count(True)} of the {len(verdicts) - verdicts.count(None)} that PyTorch runs match it.")


if __name__ == "__main__":
    main()
