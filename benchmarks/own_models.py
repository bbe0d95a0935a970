"""The rows of models.py for this project's models. Each gives (our step, PyTorch's step or None) of no arguments."""

import inspect
from types import SimpleNamespace
from unittest import mock

import numpy as np

import rmat_cl as rc
import sides

CHRONOS_2 = {"d_model": 768, "d_kv": 64, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
PATCHES = dict.fromkeys(["input_patch_size", "input_patch_stride", "output_patch_size"], 16)
SERIES = {"context_length": 8192, "max_output_patches": 64, "use_reg_token": True}
CHRONOS_2["chronos_config"] = PATCHES | SERIES | {"quantiles": np.linspace(0.01, 0.99, 21).tolist()}


def chronos(ours, theirs, series=6, context=512, horizon=32):
    """The network's forward pass for one symbol, with random weights."""
    from rmat_models.chronos import Chronos2

    rc.manual_seed(0)
    model, future = Chronos2(**CHRONOS_2).requires_grad_(False), horizon // 16
    patches = rc.tensor(np.random.default_rng(0).standard_normal((series, 1, context // 16 + future, 48)))
    step = rc.no_grad()(lambda: model(patches, future))
    if not theirs:
        return step, None
    from peers.twins import Twins

    twins = Twins(theirs.device)
    twin, given = twins.of(model), twins.of(patches)

    def peer():
        with twins.running():
            return twin(given, future)

    assert sides.relative_error(step(), peer()) < 1e-4, "the quantiles differ"
    return step, peer


def trader(ours, theirs):
    """A study step of the default trader. PyTorch is spared drawing transitions, for which we have a kernel."""
    from rmat_models.bars import synthetic_bars
    from rmat_models.trader import Settings
    from rmat_models.trader.learning import gated, learner
    from rmat_models.trader.learning.preparation import prepare

    rc.manual_seed(0)
    settings = Settings()
    prepared = prepare(synthetic_bars(3000, lags={1: 0.3}), settings, None, None, own_encoder=False)
    student = learner.Learner(prepared.environment, prepared.studied, settings, None)
    student.research(0)
    study = inspect.unwrap(learner.Learner.study)
    if not theirs:
        return lambda: study(student), None
    from peers.twins import Twins

    torch = theirs.lib
    twins = Twins(
        theirs.device, (gated.TOKEN_WIDTH, settings.key_dim, gated.MAX_INPUTS, settings.heads, settings.layers)
    )
    twin = twins.converted(student, *vars(student))
    features = torch.tensor(student.environment.features, device=theirs.device)
    lags = torch.arange(1 - settings.window, 1, device=theirs.device)
    twin.environment = SimpleNamespace(windows=lambda bars: features[bars.reshape(-1, 1) + lags])
    learned, averaged = (list(map(twins.of, agent.parameters())) for agent in (student.agent, student.target))
    groups = [{"params": twins.of(group["params"]), "lr": group["lr"]} for group in student.optimizer.param_groups]
    twin.optimizer = torch.optim.Adam(groups, fused=True, capturable=theirs.device == "cuda")
    names = {
        "nn": SimpleNamespace(
            utils=SimpleNamespace(clip_grad_norm_=lambda _, most: torch.nn.utils.clip_grad_norm_(learned, most))
        ),
        "optim": SimpleNamespace(
            soft_update=torch.no_grad()(lambda *given: torch._foreach_lerp_(averaged, learned, given[-1]))
        ),
        "dist": SimpleNamespace(average_gradients=lambda *_: None),
    }

    # For a first step on each side, the same draws.
    sequences = settings.batch // learner.SEQUENCE_LENGTH
    drawn = rc.randint(0, len(student._firsts), (sequences, 1))
    batch = student.buffer.transitions((student._firsts[drawn] + student._offsets)[:, :-1].reshape(-1))
    their_batch = learner.Transitions(*map(twins.of, batch))
    twin.buffer = SimpleNamespace(transitions=lambda bars: their_batch)

    def peer():
        with twins.running(**names):
            return study(twin)

    with (
        mock.patch.object(rc, "randint", lambda *_: drawn),
        mock.patch.object(torch, "randint", lambda *_, device: twins.of(drawn)),
        mock.patch.object(student.buffer, "transitions", lambda bars: batch),
    ):
        for _ in range(3):
            assert sides.relative_error(study(student), peer()) < 1e-3, "the losses differ"
    return lambda: study(student), peer
