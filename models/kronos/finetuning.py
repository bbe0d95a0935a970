"""Fine-tuning the predictor on a user's bars, into a folder that survives a crash at any moment.

    config.json, model.safetensors   the best model so far, which upstream loads
    tokenizer/                       its tokenizer, unchanged
    finetune.json                    the settings and, once the run has finished, its validation losses
    resume.safetensors               the latest weights and optimiser state, until the run has finished

Each file is replaced atomically, and the best model is written before the state that knows of it. A resumed run
repeats the steps since that state, bit for bit.
"""

import copy
import hashlib
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rmat_cl as rc
from rmat_cl import distributed as dist

from ..runs.folder import check_empty, remove_drafts
from ..runs.interrupts import deferred_interrupt
from ..runs.ranks import on_any_rank, on_first_rank, share_of, spread
from . import files
from .hub import Source
from .inputs import as_portfolio, naming_series
from .predictor import KronosPredictor
from .pretrained import FORMAT_VERSION
from .sampler import check_count
from .trainer import Trainer
from .training_windows import TrainingWindows
from .windows import Bars, History

RECORD, STATE, TOKENIZER = "finetune.json", "resume.safetensors", "tokenizer"
VALIDATIONS = 10
WARM_UP = 0.05  # of the steps


@dataclass(frozen=True)
class Finetuning:
    """`losses` maps steps to the loss on held-out bars. Step 0 is the untuned model."""

    losses: dict[int, float]

    @property
    def best_step(self) -> int:
        """The step whose model is in the folder."""
        return min(self.losses, key=self.losses.__getitem__)


def finetune(
    predictor: KronosPredictor,
    bars: Bars | Sequence[Bars],
    out: Source,
    *,
    steps: int = 500,
    batch_size: int = 16,
    lr: float = 1e-4,
    horizon: int = 64,
    lookback: int | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: Callable[[int, int, str], None] | None = None,
) -> Finetuning:
    """Train a copy of the predictor's model on one series or several, and keep the best on the last fifth in `out`.

    The loss counts the `horizon` bars after each `lookback`, which by default fills the context. With `resume`, the
    same call continues a stopped run. `progress` gets the step, the number of steps and a line of status.
    """
    for name, value in {
        "steps": steps,
        "the batch size": batch_size,
        "the horizon": horizon,
    }.items():
        check_count(name, value)
    check_count("the seed", seed, least=0)
    dist.shard(batch_size)  # refuses more ranks than windows
    if not 0 < lr < math.inf:
        raise ValueError(f"the learning rate must be above 0, not {lr}")
    room = predictor.max_context + 1  # the last bar is only a target
    lookback = max(room - horizon, 2) if lookback is None else lookback
    check_count("the lookback", lookback, least=2)
    if lookback + horizon > room:
        raise ValueError(
            f"lookback and horizon can have {room} bars together, not {lookback} + {horizon}"
        )

    portfolio = as_portfolio(bars)
    histories = []
    for number, series in enumerate(portfolio):
        with naming_series(number, len(portfolio)):
            histories.append(History.of(series))
    windows = TrainingWindows(histories, lookback, horizon, predictor.clip)

    weights = [*predictor.model.state_dict().values(), *predictor.tokenizer.state_dict().values()]
    settings = {
        "steps": steps,
        "batch_size": batch_size,
        "horizon": horizon,
        "lookback": lookback,
        "seed": seed,
        "lr": lr,
        "bars": _digest([windows.values, windows.stamps]),
        "model": _digest(tensor.numpy() for tensor in weights),
    }
    folder = Path(out)
    finished = on_first_rank(lambda: _open_folder(folder, settings, resume))
    if finished is None:
        trainer = Trainer(predictor.tokenizer, copy.deepcopy(predictor.model), horizon, lr)
        finished = _Run(trainer, windows, folder, steps, batch_size, lr, seed).train(progress)
        record = {"format": FORMAT_VERSION, "settings": settings, "losses": finished.losses}
        on_first_rank(lambda: files.write_json(folder / RECORD, record))
    on_first_rank(lambda: _remove_leftovers(folder))
    return finished


def _remove_leftovers(folder: Path) -> None:
    (folder / STATE).unlink(missing_ok=True)
    remove_drafts(folder)
    remove_drafts(folder / TOKENIZER)


def _digest(arrays: Iterable[np.ndarray[Any, Any]]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _open_folder(folder: Path, settings: dict[str, Any], resume: bool) -> Finetuning | None:
    """Claim a new folder, or check that it holds this very run. Gives the result if that run has finished."""
    if not (folder / RECORD).exists():
        check_empty(folder)
        folder.mkdir(parents=True, exist_ok=True)
        files.write_json(folder / RECORD, {"format": FORMAT_VERSION, "settings": settings})
        return None
    if not resume:
        raise FileExistsError(
            f"{folder} holds an earlier run; choose another folder, or continue it with --resume"
        )
    record = files.read_json(folder / RECORD)
    if record.get("format") != FORMAT_VERSION or not isinstance(record.get("settings"), dict):
        raise ValueError(f"{folder / RECORD} is damaged, or comes from a later release of rmat-cl")
    for name, value in settings.items():
        if (earlier := record["settings"].get(name)) != value:
            raise ValueError(
                f"cannot resume {folder}: it began with {name} {earlier}, not {value}; repeat its settings"
            )
    return (
        Finetuning({int(step): loss for step, loss in record["losses"].items()})
        if "losses" in record
        else None
    )


@dataclass
class _Run:
    trainer: Trainer
    windows: TrainingWindows
    folder: Path
    steps: int
    batch_size: int
    lr: float
    seed: int
    step: int = 0
    losses: dict[int, float] = field(default_factory=dict)

    def train(self, progress: Callable[[int, int, str], None] | None) -> Finetuning:
        if on_first_rank((self.folder / STATE).exists):
            self._load_state()
        else:
            on_first_rank(lambda: self.trainer.tokenizer.save_pretrained(self.folder / TOKENIZER))
        validated_steps = {
            round(part * self.steps / VALIDATIONS) for part in range(VALIDATIONS + 1)
        }
        with deferred_interrupt() as interrupted:
            while self.steps not in self.losses:
                if on_any_rank(interrupted.is_set()):
                    on_first_rank(self._save_state)
                    raise KeyboardInterrupt
                try:
                    if self.step in validated_steps and self.step not in self.losses:
                        self._validate(interrupted)
                    else:
                        self._advance()
                except FloatingPointError as error:
                    raise FloatingPointError(
                        f"fine-tuning diverged at step {self.step}; {self.folder} keeps the best model before it. "
                        "Start again with a lower learning rate"
                    ) from error
                if progress and self.losses:
                    status = f"held-out loss {self.losses[max(self.losses)]:.4f}, untuned {self.losses[0]:.4f}"
                    progress(self.step, self.steps, status)
        return Finetuning(self.losses)

    def _advance(self) -> None:
        self.step += 1
        warm_up = min(1.0, self.step / (WARM_UP * self.steps))
        self.trainer.set_learning_rate(
            self.lr * warm_up * (1 + math.cos(math.pi * (self.step - 1) / self.steps)) / 2
        )
        origins = self.windows.draw(self.seed, self.step, self.batch_size)[
            dist.shard(self.batch_size)
        ]
        _check_finite(
            self.trainer.step(*self.windows.batch(origins), share_of(self.batch_size)).item()
        )

    def _validate(self, interrupted: threading.Event) -> None:
        def summed_loss(first: int) -> float:
            batch = origins[first : first + self.batch_size]
            return (
                0.0
                if interrupted.is_set()
                else self.trainer.score(*self.windows.batch(batch)) * len(batch)
            )

        origins = self.windows.validation
        total = sum(spread(summed_loss, range(0, len(origins), self.batch_size)))
        if on_any_rank(interrupted.is_set()):
            return
        _check_finite(total)
        self.losses[self.step] = total / len(origins)
        if Finetuning(self.losses).best_step == self.step:
            on_first_rank(self._save_model)
        on_first_rank(self._save_state)

    def _save_model(self) -> None:
        model = self.trainer.model
        if self.step > 0:  # held-out bars count as seen, since they chose this model
            seen = pd.Timestamp(self.windows.last_time).ceil("s").to_pydatetime()
            model.notes["trained_until"] = max(seen, model.trained_until or seen).isoformat(" ")
        model.save_pretrained(self.folder)

    def _save_state(self) -> None:
        run = {
            "step": np.array(self.step),
            "losses": np.array(list(self.losses.items())).reshape(-1, 2),
        }
        rc.save(self.trainer.state_dict() | run, self.folder / STATE)

    def _load_state(self) -> None:
        state = rc.load_arrays(self.folder / STATE)
        self.trainer.load_state_dict(state)
        self.step = int(state["step"])
        self.losses = {int(step): loss for step, loss in state["losses"].tolist()}


def _check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss is {loss}")
