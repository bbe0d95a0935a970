"""Fine-tuning the predictor on a user's bars, in a run folder.

    config.json, model.safetensors   the best model so far, which upstream loads
    tokenizer/                       its tokenizer, unchanged
    finetune.json                    the settings and, at the end, the validation losses
    resume.safetensors               the latest weights and optimiser state, until the end

The best model is written before the state that knows of it. A resumed run repeats the steps since
that state, bit for bit.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rmat_cl import distributed as dist

from ..forecasting.history import Bars, History
from ..forecasting.inputs import as_portfolio, naming_series
from ..runs.fingerprint import fingerprint
from ..runs.folder import RunFolder, remove_drafts
from ..runs.loop import Progress, ResumableLoop
from ..runs.ranks import Arrays, on_any_rank, on_first_rank, share_of, spread
from ..runs.validation import one_line_errors
from .finetuning_settings import FinetuneDescription, FinetuneSettings, StoredSettings
from .hub import Source
from .predictor import KronosPredictor
from .trainer import Trainer
from .training_windows import TrainingWindows

TOKENIZER = "tokenizer"
VALIDATIONS = 10
WARM_UP = 0.05  # of the steps
FINGERPRINT_DIGITS = 16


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
    progress: Progress | None = None,
) -> Finetuning:
    """Train a copy of the predictor's model, and keep the one that does best on held-out bars.

    Args:
        predictor: The model and tokenizer to start from. They stay as they are.
        bars: One series or several. The last fifth is held out.
        out: A new folder, which `KronosPredictor.from_pretrained` then loads.
        steps: Optimiser steps.
        batch_size: Windows in each step, over all ranks.
        lr: The peak learning rate.
        horizon: The bars after each lookback that the loss counts.
        lookback: The bars before them; by default, as many as fill the context.
        seed: Settles which windows each step draws.
        resume: Whether to go on with the stopped run of the same call in `out`.
        progress: Gets the step, the number of steps and a line of status.
    """
    room = predictor.max_context + 1  # the last bar is only a target
    with one_line_errors():
        settings = FinetuneSettings(
            steps=steps,
            batch_size=batch_size,
            horizon=horizon,
            lookback=max(room - horizon, 2) if lookback is None else lookback,
            seed=seed,
            lr=lr,
        )
    dist.shard(batch_size)  # refuses more ranks than windows
    if settings.lookback + horizon > room:
        raise ValueError(
            f"lookback and horizon can have {room} bars together, "
            f"not {settings.lookback} + {horizon}"
        )
    windows = TrainingWindows(_histories(bars), settings.lookback, horizon, predictor.clip)

    folder = RunFolder(out)
    with folder.open(_describe(predictor, windows, settings), resume) as description:
        losses = description.losses
        if losses is None:
            trainer = Trainer(predictor.tokenizer, copy.deepcopy(predictor.model), horizon, lr)
            loop = _FinetuneLoop(folder, trainer, windows, settings)
            loop.run(progress)
            losses = loop.losses
            folder.describe(description.model_copy(update={"losses": losses}))
        folder.remove(_FinetuneLoop.STATE)
        on_first_rank(lambda: remove_drafts(folder.path / TOKENIZER))
    return Finetuning(losses)


def _histories(bars: Bars | Sequence[Bars]) -> list[History]:
    portfolio = as_portfolio(bars)
    histories = []
    for number, series in enumerate(portfolio):
        with naming_series(number, len(portfolio)):
            histories.append(History.of(series))
    return histories


def _describe(
    predictor: KronosPredictor, windows: TrainingWindows, settings: FinetuneSettings
) -> FinetuneDescription:
    weights = [*predictor.model.state_dict().values(), *predictor.tokenizer.state_dict().values()]
    stored = StoredSettings(
        **settings.model_dump(),
        bars=fingerprint([windows.values, windows.stamps])[:FINGERPRINT_DIGITS],
        model=fingerprint(weights)[:FINGERPRINT_DIGITS],
    )
    return FinetuneDescription(settings=stored)


class _FinetuneLoop(ResumableLoop):
    STATE = "resume.safetensors"

    def __init__(
        self,
        folder: RunFolder,
        trainer: Trainer,
        windows: TrainingWindows,
        settings: FinetuneSettings,
    ) -> None:
        super().__init__(folder, settings.steps)
        self.trainer = trainer
        self.windows = windows
        self.settings = settings
        self.losses: dict[int, float] = {}
        self.validated_steps = {
            round(part * self.steps / VALIDATIONS) for part in range(VALIDATIONS + 1)
        }

    def start(self) -> None:
        on_first_rank(lambda: self.trainer.tokenizer.save_pretrained(self.folder.path / TOKENIZER))

    def is_finished(self) -> bool:
        return self.steps in self.losses

    def advance(self) -> None:
        if self.step in self.validated_steps and self.step not in self.losses:
            self._validate()
        else:
            self._train()

    def state_dict(self) -> dict[str, Any]:
        return {
            **self.trainer.state_dict(),
            "step": np.array(self.step),
            "losses": np.array(list(self.losses.items())).reshape(-1, 2),
        }

    def load_state_dict(self, arrays: Arrays) -> None:
        self.trainer.load_state_dict(arrays)
        self.step = int(arrays["step"])
        self.losses = {int(step): loss for step, loss in arrays["losses"].tolist()}

    def status(self) -> str:
        if not self.losses:
            return ""
        return f"held-out loss {self.losses[max(self.losses)]:.4f}, untuned {self.losses[0]:.4f}"

    def describe_divergence(self, error: FloatingPointError) -> str:
        return (
            f"fine-tuning diverged at step {self.step}; {self.folder.path} keeps the best model "
            "before it. Start again with a lower learning rate"
        )

    def _train(self) -> None:
        settings = self.settings
        self.step += 1
        warm_up = min(1.0, self.step / (WARM_UP * self.steps))
        cosine = 1 + math.cos(math.pi * (self.step - 1) / self.steps)
        self.trainer.set_learning_rate(settings.lr * warm_up * cosine / 2)
        origins = self.windows.draw(settings.seed, self.step, settings.batch_size)
        bars, stamps = self.windows.batch(origins[dist.shard(settings.batch_size)])
        _check_finite(self.trainer.step(bars, stamps, share_of(settings.batch_size)).item())

    def _validate(self) -> None:
        origins = self.windows.validation
        batch_size = self.settings.batch_size

        def summed_loss(first: int) -> float:
            if self.interrupted.is_set():
                return 0.0
            batch = origins[first : first + batch_size]
            return self.trainer.score(*self.windows.batch(batch)) * len(batch)

        total = sum(spread(summed_loss, range(0, len(origins), batch_size)))
        if on_any_rank(self.interrupted.is_set()):
            return
        _check_finite(total)
        self.losses[self.step] = total / len(origins)
        if Finetuning(self.losses).best_step == self.step:
            on_first_rank(self._save_model)
        self.save()

    def _save_model(self) -> None:
        model = self.trainer.model
        if self.step > 0:  # held-out bars count as seen, since they chose this model
            seen = pd.Timestamp(self.windows.last_time).ceil("s").to_pydatetime()
            model.notes["trained_until"] = max(seen, model.trained_until or seen).isoformat(" ")
        model.save_pretrained(self.folder.path)


def _check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss is {loss}")
