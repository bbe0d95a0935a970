"""Alternates research and study, and validates and saves a checkpoint after each round."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import distributed as dist

from ...bars.zones import stated_clock, with_clock
from ...runs.folder import RunFolder, section
from ...runs.limits import check_memory
from ...runs.loop import Progress, ResumableLoop
from ...runs.ranks import Arrays, share_of
from ..clocks import each_on_own_clock
from ..market.pauses import wall_clock
from ..run import CHECKPOINT, Description
from ..settings import Settings
from ..trader import Trader
from .agent import EncoderFactory
from .chart import Chart
from .features import Features
from .inputs import BarData, NamedBars, match_related, usable_symbols
from .judging import judge
from .learner import LOSSES, SEQUENCE_LENGTH, Learner
from .preparation import Prepared, prepare
from .rollout import no_progress
from .screening import MAX_INPUTS
from .validation import VALIDATION_COLUMNS, best_round, validate, with_all_columns


def train(
    bars: BarData | NamedBars,
    out: str | PathLike[str],
    settings: Settings | None = None,
    *,
    trades: pd.DataFrame | None = None,
    encoder: EncoderFactory | None = None,
    features: Features | None = None,
    related: NamedBars | None = None,
    timezone: str | None = None,
    start_from: Trader | None = None,
    resume: bool = False,
    progress: Progress = no_progress,
) -> Trader:
    """Train into the new folder `out`, and return the checkpoint that did best on validation.

    Ctrl-C saves a checkpoint before it takes effect.

    Args:
        bars: As `read_bars` gives them, or those of several symbols by name, for one policy.
        out: The run folder.
        settings: By default the stored run's, or those of `start_from` without its end, or else
            `Settings()`.
        trades: Real trades to learn from, as `read_trades` gives them.
        encoder: Given the window and the number of features, makes your own encoder.
        features: Given bars with their extra columns, makes your own features: a row for each bar.
        related: Other series' bars by name. Their closes are joined as known at each bar's close.
        timezone: The bars' clock, if they do not state it. Bars on another are then converted.
        start_from: An earlier run, whose weights this one starts with. It is validated only on
            bars that came after that run's.
        resume: Go on with the run in `out`, if there is one, to the bits of an unbroken run.
        progress: Called with the steps done, all steps and a few words.
    """
    folder = RunFolder(out)
    stored = folder.stored(Description, resume)
    earlier = start_from.description if start_from else None
    if settings is None and stored:
        settings = stored.settings
    settings = settings or (replace(earlier.settings, end=None) if earlier else Settings())
    if stored and not folder.has_progress():
        stored = None  # it binds nothing yet
    if stored:
        settings = settings.going_on_with(stored.settings)
    if stored and stored.rows_as_written:
        settings = settings.as_in_format_1(stored.settings)
    if known := stored or earlier:
        related = match_related(known.related, related)
    if start_from:
        features = features or start_from.own_features
        if not (settings.symbol or isinstance(bars, Mapping) or start_from.description.others):
            settings = replace(settings, symbol=start_from.symbols[0] or None)

    named = usable_symbols(
        bars, settings, features is not None, bool(stored and stored.rows_as_written)
    )
    if start_from:
        start_from.check_same_markets(named)
        given = named
        named, related = each_on_own_clock(
            start_from.on_each(list(named)), named, related, timezone
        )
        is_moved = any(not wall_clock(given[x]).equals(wall_clock(named[x])) for x in named)
        if is_moved and trades is not None:
            raise ValueError(
                "to learn from trades, the bars and the trades must both be on the earlier run's "
                f"clock, {start_from.description.timezone}; convert them, or train without --from"
            )
    else:
        # Only if all state a clock can `timezone` be meant to correct it.
        silent = [name for name, each in named.items() if not stated_clock(each)]
        named |= {name: with_clock(named[name], timezone) for name in silent or named}
    instruments = [symbol.instrument for symbol in stored.symbols] if stored else None
    if instruments and len(instruments) != len(named):
        raise ValueError(f"{out} was started with {len(instruments)} symbols; resume it with those")
    with folder.recorded_tuning() if stored else nullcontext():
        prepared = prepare(
            named, settings, features, trades, encoder is not None, instruments, related, earlier
        )
        if stored:
            prepared.description.check_resumes(stored, folder.path)
            kept = {"fingerprint": stored.fingerprint}  # its checkpoints are stamped with that
            prepared = replace(prepared, description=prepared.description.model_copy(update=kept))
        if stored and folder.has(CHECKPOINT):
            # Later rounds compete with its verdict.
            judge(out, next(iter(named.values())), encoder=encoder, features=features)
        training = Training(prepared, encoder, folder)
        if start_from:
            training.start_from(start_from)
        with folder.open(prepared.description, resume):
            training.run(progress)
    return Trader.load(out, encoder=encoder, features=features)


class Training(ResumableLoop):
    STATE = CHECKPOINT

    def __init__(
        self, prepared: Prepared, encoder: EncoderFactory | None, folder: RunFolder
    ) -> None:
        super().__init__(folder, prepared.description.settings.steps)
        self.prepared = prepared
        self.settings = settings = prepared.description.settings
        ranks = dist.get_world_size()
        if settings.batch < (needed := SEQUENCE_LENGTH * ranks):
            raise ValueError(
                f"{ranks} ranks need a batch of at least {needed}; use --set batch={needed}"
            )
        _check_size(settings, len(prepared.description.scaler.names), ranks, encoder is None)
        rc.manual_seed(settings.seed)
        chart = Chart.of([symbol.scaler for symbol in prepared.description.symbols])
        self.learner = Learner(prepared.environment, prepared.studied, settings, encoder, chart)
        if prepared.real_actions is not None:
            self.learner.add_real_trades(prepared.real_actions)
        rounds = min(settings.rounds, settings.steps)
        # The steps at which rounds begin and end.
        self.boundaries = [number * settings.steps // rounds for number in range(rounds + 1)]
        self.losses = np.zeros((settings.steps, len(LOSSES)), np.float32)
        self.validation = np.zeros((0, len(VALIDATION_COLUMNS)), np.float32)
        self.best = _arrays(self.learner.target.state_dict())

    def start_from(self, earlier: Trader) -> None:
        """Take the weights that `earlier` trades with. The optimiser and the buffer start anew."""
        new = self.prepared.description
        old = earlier.description
        if new.scaler.names != old.scaler.names:
            raise ValueError(
                f"the earlier run has the features {old.scaler.names}, not {new.scaler.names}"
            )
        if not 0.8 < new.bar_seconds / old.bar_seconds < 1.25:
            raise ValueError("the earlier run was trained on bars of another length; train anew")
        weights = _arrays(earlier.agent.state_dict())
        shapes = {name: array.shape for name, array in self.best.items()}
        if shapes != {name: array.shape for name, array in weights.items()}:
            raise ValueError(
                "the earlier run's networks have other sizes; keep its encoder and their settings"
            )
        self.learner.start_from(earlier.agent)
        self.best = _arrays(self.learner.target.state_dict())

    def state_dict(self) -> dict[str, Any]:
        learner = self.learner
        return {
            "best": self.best,
            "agent": learner.agent.state_dict(),
            "target": learner.target.state_dict(),
            "optimiser": learner.optimizer.state_dict(),
            "buffer": learner.buffer.state_dict(),
            "random": {"state": rc.get_rng_state()},
            "history": {
                "run": self.prepared.description.stamp(),
                "losses": self.losses[: self.step],
                "validation": self.validation,
            },
        }

    def load_state_dict(self, arrays: Arrays) -> None:
        learner = self.learner
        self.prepared.description.check_owns(arrays["history.run"])
        upgraded = learner.agent.upgraded
        learner.agent.load_state_dict(upgraded(section(arrays, "agent")))
        learner.target.load_state_dict(upgraded(section(arrays, "target")))
        learner.optimizer.load_state_dict(section(arrays, "optimiser"))
        learner.buffer.load_state_dict(section(arrays, "buffer"))
        rc.set_rng_state(arrays["random.state"])
        self.best = upgraded(section(arrays, "best"))
        self.validation = with_all_columns(arrays["history.validation"])
        self.step = len(arrays["history.losses"])
        self.losses[: self.step] = arrays["history.losses"]

    def advance(self) -> None:
        """One study step. Research opens a round, and validation ends it."""
        done = self.step
        self.step += 1
        if done in self.boundaries:
            self.learner.research(self.boundaries.index(done))
        losses = self.learner.study().numpy() * share_of(self.settings.batch // SEQUENCE_LENGTH)
        self.losses[done] = sum(dist.all_gather(losses))
        if not np.isfinite(self.losses[done]).all():
            raise FloatingPointError("a loss is not finite")
        if self.step in self.boundaries:
            self._validate()
            self.save()

    def status(self) -> str:
        return f"validation Sharpe {self.validation[-1, 1]:.2f}" if len(self.validation) else ""

    def describe_divergence(self, error: FloatingPointError) -> str:
        return (
            f"training diverged at step {self.step}: {error}. The last good checkpoint "
            f"stays in {self.folder.path}; train anew with a lower learning_rate"
        )

    def _validate(self) -> None:
        prepared = self.prepared
        rounds = len(self.boundaries) - 1
        self.learner.calibrate(prepared.validated)
        policy = self.learner.target
        row = validate(policy, prepared.environment, prepared.validated, self.step, rounds)
        self.validation = np.concatenate([self.validation, row[None]])
        if best_round(self.validation) == len(self.validation) - 1:
            self.best = _arrays(self.learner.target.state_dict())


def _check_size(settings: Settings, width: int, ranks: int, has_built_in_encoder: bool) -> None:
    """Refuse sizes whose activations, kept for the backward pass, cannot fit."""
    floats_a_window = settings.window * width
    if has_built_in_encoder and settings.encoder == "rmat":
        tokens = settings.window if settings.model == "article" else MAX_INPUTS
        # Each layer keeps at least the queries, the keys and the values.
        floats_a_window += settings.layers * tokens * 3 * settings.heads * settings.key_dim
    check_memory(
        4 * (settings.batch // ranks) * floats_a_window,
        f"a batch of {settings.batch:,} windows of {settings.window:,} bars",
        "use a smaller batch, window or number of layers",
    )


def _arrays(state: dict[str, rc.Tensor]) -> dict[str, NDArray[Any]]:
    return {name: tensor.numpy() for name, tensor in state.items()}
