"""Alternates research and study, validates after each round, and keeps a checkpoint from which it can go on."""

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
from ..evaluation.statistics import sharpe, sharpe_interval
from ..market.ledger import equity_returns
from ..run import (
    CHECKPOINT,
    DESCRIPTION,
    Description,
    check_vacant,
    damage_named,
    read_checkpoint,
)
from ..settings import Settings
from ..trader import VALIDATION_COLUMNS, Trader
from .agent import EncoderFactory
from .features import Features
from .learner import LOSSES, STRETCH, Learner
from .preparation import Prepared, prepare
from .rollout import Progress, quiet, roll

FALSE_EDGE_RATE = 0.05  # for the whole run: each round's validation gets an equal share
VALIDATION_PASS_BARS = (
    256  # validation is cut into passes of at least this many bars, which run side by side
)


def train(
    bars: pd.DataFrame | NDArray[Any],
    out: str | PathLike[str],
    settings: Settings | None = None,
    *,
    trades: pd.DataFrame | None = None,
    encoder: EncoderFactory | None = None,
    features: Features | None = None,
    resume: bool = False,
    progress: Progress = quiet,
) -> Trader:
    """Train into the new folder `out`, and return the checkpoint that did best on validation.

    With `resume`, go on with the run in `out` if there is one, and end with the bits of a run that was never stopped.
    Ctrl-C saves a checkpoint before it takes effect. `trades` are real ones to learn from, as `read_trades` gives them.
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
        self.prepared, self.folder = prepared, folder
        self.settings = settings = prepared.description.settings
        if settings.batch < STRETCH * (ranks := dist.get_world_size()):
            raise ValueError(
                f"{ranks} ranks need a batch of at least {STRETCH * ranks}; use --set batch={STRETCH * ranks}"
            )
        rc.manual_seed(settings.seed)
        self.learner = Learner(prepared.scene, prepared.studied, settings, encoder)
        if prepared.real_actions is not None:
            self.learner.add_real_trades(prepared.real_actions)
        rounds = min(settings.rounds, settings.steps)
        self.boundaries = [
            number * settings.steps // rounds for number in range(rounds + 1)
        ]  # of rounds, in steps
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
                        f"training diverged at step {number}: {error}. The last good checkpoint stays in "
                        f"{self.folder}; train anew with a lower learning_rate"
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
            "optimiser": learner.optimiser.state_dict(),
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
        learner, arrays = self.learner, read_checkpoint(self.folder)
        with damage_named(self.folder / CHECKPOINT):
            self.prepared.description.check_owns(arrays["history.run"])
            learner.agent.load_state_dict(section(arrays, "agent"))
            learner.target.load_state_dict(section(arrays, "target"))
            learner.optimiser.load_state_dict(section(arrays, "optimiser"))
            learner.buffer.load_state_dict(section(arrays, "buffer"))
            rc.set_rng_state(arrays["random.state"])
            self.best, self.validation = section(arrays, "best"), arrays["history.validation"]
            self.step = len(arrays["history.losses"])
            self.losses[: self.step] = arrays["history.losses"]

    def _advance(self) -> None:
        """One study step, with research before it if it opens a round, and validation after it if it ends one."""
        if self.step in self.boundaries:
            self.learner.research(self.boundaries.index(self.step))
        losses = self.learner.study().numpy() * share_of(self.settings.batch // STRETCH)
        self.losses[self.step] = sum(dist.all_gather(losses))
        if not np.isfinite(self.losses[self.step]).all():
            raise FloatingPointError("a loss is not finite")
        self.step += 1
        if self.step in self.boundaries:
            self._validate()
            on_first_rank(self.save)

    def _validate(self) -> None:
        scene, bars = self.prepared.scene, self.prepared.validated
        count = max(len(bars) // VALIDATION_PASS_BARS, 1)
        length = len(bars) // count
        accounts = scene.simulator.new_accounts(bars.stop - length * np.arange(count, 0, -1))
        journal = roll(self.learner.target, scene, accounts, length, together=True).journal()
        returns, bars_per_year = (
            equity_returns(journal, scene.market.balance).ravel(),
            scene.market.instrument.bars_per_year,
        )
        tail = min(FALSE_EDGE_RATE / (len(self.boundaries) - 1), 0.025)
        row = np.array(
            [
                [
                    self.step,
                    sharpe(returns, bars_per_year),
                    *sharpe_interval(returns, bars_per_year, tail),
                ]
            ]
        )
        self.validation = np.concatenate([self.validation, row], dtype=np.float32)
        if self.validation[:, 1].argmax() == len(self.validation) - 1:
            self.best = _arrays(self.learner.target.state_dict())

    def _status(self) -> str:
        return f"validation Sharpe {self.validation[-1, 1]:.2f}" if len(self.validation) else ""


def _arrays(state: dict[str, rc.Tensor]) -> dict[str, NDArray[Any]]:
    return {name: tensor.numpy() for name, tensor in state.items()}


def _check_same_run(stored: Description, wanted: Description, folder: Path) -> None:
    for name, value in asdict(stored.settings).items():
        if (now := getattr(wanted.settings, name)) != value:
            raise ValueError(
                f"{folder} was started with {name} = {value!r}, not {now!r}; resume it as it was started"
            )
    if (stored.own_encoder, stored.fingerprint) != (wanted.own_encoder, wanted.fingerprint):
        raise ValueError(
            f"{folder} was started with other bars, trades, features or encoder; resume it with the same"
        )
