"""Alternates research and study, and validates and saves a checkpoint after each round."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rmat_cl as rc
from rmat_cl import distributed as dist

from ...bars import as_bars
from ...runs.folder import remove_drafts, section
from ...runs.interrupts import deferred_interrupt
from ...runs.ranks import on_any_rank, on_first_rank, share_of
from ..run import (
    CHECKPOINT,
    DESCRIPTION,
    Description,
    check_vacant,
    damage_named,
    read_checkpoint,
)
from ..settings import Settings
from ..trader import Trader
from .agent import EncoderFactory
from .features import Features
from .learner import LOSSES, SEQUENCE_LENGTH, Learner
from .preparation import Prepared, prepare
from .rollout import Progress, no_progress
from .validation import VALIDATION_COLUMNS, best_round, validate


def train(
    bars: pd.DataFrame | NDArray[Any],
    out: str | PathLike[str],
    settings: Settings | None = None,
    *,
    trades: pd.DataFrame | None = None,
    encoder: EncoderFactory | None = None,
    features: Features | None = None,
    resume: bool = False,
    progress: Progress = no_progress,
) -> Trader:
    """Train into the new folder `out`, and return the checkpoint that did best on validation.

    Ctrl-C saves a checkpoint before it takes effect.

    Args:
        bars: As `read_bars` gives them.
        out: The run folder.
        settings: By default the stored run's, or else `Settings()`.
        trades: Real trades to learn from, as `read_trades` gives them.
        encoder: Given the window and the number of features, makes your own encoder.
        features: Given bars, makes your own features: a row for each bar.
        resume: Go on with the run in `out`, if there is one, to the bits of an unbroken run.
        progress: Called with the steps done, all steps and a few words.
    """
    folder = Path(out)
    stored = Description.load(folder) if resume and (folder / DESCRIPTION).exists() else None
    if stored is None:
        check_vacant(folder)
    settings = settings or (stored.settings if stored else Settings())
    prepared = prepare(as_bars(bars), settings, features, trades, own_encoder=encoder is not None)
    if stored:
        _check_same_run(stored, prepared.description, folder)

    training = Training(prepared, encoder, folder)
    dist.barrier()  # all ranks have seen the folder as it was
    if on_first_rank(lambda: training.open_folder(is_new=stored is None)):
        training.load()
    training.run(progress)
    return Trader.load(folder, encoder=encoder, features=features)


class Training:
    def __init__(self, prepared: Prepared, encoder: EncoderFactory | None, folder: Path) -> None:
        self.prepared = prepared
        self.folder = folder
        self.settings = settings = prepared.description.settings
        ranks = dist.get_world_size()
        if settings.batch < (needed := SEQUENCE_LENGTH * ranks):
            raise ValueError(
                f"{ranks} ranks need a batch of at least {needed}; use --set batch={needed}"
            )
        rc.manual_seed(settings.seed)
        self.learner = Learner(prepared.environment, prepared.studied, settings, encoder)
        if prepared.real_actions is not None:
            self.learner.add_real_trades(prepared.real_actions)
        rounds = min(settings.rounds, settings.steps)
        # The steps at which rounds begin and end.
        self.boundaries = [number * settings.steps // rounds for number in range(rounds + 1)]
        self.step = 0
        self.losses = np.zeros((settings.steps, len(LOSSES)), np.float32)
        self.validation = np.zeros((0, len(VALIDATION_COLUMNS)), np.float32)
        self.best = _arrays(self.learner.target.state_dict())

    def open_folder(self, is_new: bool) -> bool:
        """Make the folder ready, and say whether it held a checkpoint."""
        self.folder.mkdir(parents=True, exist_ok=True)
        remove_drafts(self.folder)
        if is_new:
            self.prepared.description.save(self.folder)
        if not (held := (self.folder / CHECKPOINT).exists()):
            self.save()
        return held

    def run(self, progress: Progress) -> None:
        with deferred_interrupt() as interrupted:
            while self.step < self.settings.steps:
                number = self.step + 1
                try:
                    self._advance()
                except FloatingPointError as error:
                    raise FloatingPointError(
                        f"training diverged at step {number}: {error}. The last good checkpoint "
                        f"stays in {self.folder}; train anew with a lower learning_rate"
                    ) from None
                progress(self.step, self.settings.steps, self._status())
                if on_any_rank(interrupted.is_set()):
                    on_first_rank(self.save)
                    raise KeyboardInterrupt

    def save(self) -> None:
        learner = self.learner
        sections: dict[str, dict[str, Any]] = {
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
        flat = {
            f"{title}.{name}": value
            for title, values in sections.items()
            for name, value in values.items()
        }
        rc.save(flat, self.folder / CHECKPOINT)

    def load(self) -> None:
        learner = self.learner
        arrays = read_checkpoint(self.folder)
        with damage_named(self.folder / CHECKPOINT):
            self.prepared.description.check_owns(arrays["history.run"])
            learner.agent.load_state_dict(section(arrays, "agent"))
            learner.target.load_state_dict(section(arrays, "target"))
            learner.optimizer.load_state_dict(section(arrays, "optimiser"))
            learner.buffer.load_state_dict(section(arrays, "buffer"))
            rc.set_rng_state(arrays["random.state"])
            self.best = section(arrays, "best")
            self.validation = arrays["history.validation"]
            self.step = len(arrays["history.losses"])
            self.losses[: self.step] = arrays["history.losses"]

    def _advance(self) -> None:
        """One study step. Research opens a round, and validation ends it."""
        if self.step in self.boundaries:
            self.learner.research(self.boundaries.index(self.step))
        losses = self.learner.study().numpy() * share_of(self.settings.batch // SEQUENCE_LENGTH)
        self.losses[self.step] = sum(dist.all_gather(losses))
        if not np.isfinite(self.losses[self.step]).all():
            raise FloatingPointError("a loss is not finite")
        self.step += 1
        if self.step in self.boundaries:
            self._validate()
            on_first_rank(self.save)

    def _validate(self) -> None:
        prepared = self.prepared
        rounds = len(self.boundaries) - 1
        policy = self.learner.target
        row = validate(policy, prepared.environment, prepared.validated, self.step, rounds)
        self.validation = np.concatenate([self.validation, row[None]])
        if best_round(self.validation) == len(self.validation) - 1:
            self.best = _arrays(self.learner.target.state_dict())

    def _status(self) -> str:
        return f"validation Sharpe {self.validation[-1, 1]:.2f}" if len(self.validation) else ""


def _arrays(state: dict[str, rc.Tensor]) -> dict[str, NDArray[Any]]:
    return {name: tensor.numpy() for name, tensor in state.items()}


def _check_same_run(stored: Description, wanted: Description, folder: Path) -> None:
    for name, value in asdict(stored.settings).items():
        if (now := getattr(wanted.settings, name)) != value:
            raise ValueError(
                f"{folder} was started with {name} = {value!r}, not {now!r}; "
                "resume it as it was started"
            )
    if (stored.own_encoder, stored.fingerprint) != (wanted.own_encoder, wanted.fingerprint):
        raise ValueError(
            f"{folder} was started with other bars, trades, features or encoder; "
            "resume it with the same"
        )
