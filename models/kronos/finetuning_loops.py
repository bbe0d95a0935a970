"""The two stages of fine-tuning: the tokenizer, if it is tuned, and then the predictor."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from rmat_cl import distributed as dist

from ..runs.folder import RunFolder, section
from ..runs.loop import ResumableLoop
from ..runs.ranks import Arrays, on_any_rank, share_of, spread
from .finetuning_settings import FinetuneSettings
from .trainer import NetworkTrainer
from .training_windows import TrainingWindows

VALIDATIONS = 10
WARM_UP = 0.05  # of the steps


def best_step(losses: dict[int, float]) -> int:
    """The earliest step with the lowest loss."""
    return min(losses, key=losses.__getitem__)


class TuningLoop(ResumableLoop):
    """Steps with a warm-up and a cosine decay, and validation before, between and after them."""

    SCORE: str  # what the progress bar calls the held-out loss

    def __init__(
        self,
        folder: RunFolder,
        trainer: NetworkTrainer,
        windows: TrainingWindows,
        settings: FinetuneSettings,
        *,
        steps: int,
        lr: float,
    ) -> None:
        super().__init__(folder, steps)
        self.trainer = trainer
        self.windows = windows
        self.settings = settings
        self.lr = lr
        self.losses: dict[int, float] = {}
        self.validated_steps = {
            round(part * steps / VALIDATIONS) for part in range(VALIDATIONS + 1)
        }

    @abstractmethod
    def keep_best(self) -> None:
        """Keep the network as it is now, which is the best so far."""

    def start(self) -> None:
        """The first validation writes all that is needed."""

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
        due = {step for step in self.validated_steps if step < self.step}
        if not (0 <= self.step <= self.steps and self.losses.keys() - {self.step} == due):
            raise ValueError(f"its step and losses do not fit a run of {self.steps} steps")

    def status(self) -> str:
        if not self.losses:
            return ""
        return f"{self.SCORE} {self.losses[max(self.losses)]:.4f}, untuned {self.losses[0]:.4f}"

    def describe_divergence(self, error: FloatingPointError) -> str:
        return (
            f"fine-tuning diverged at step {self.step}; {self.folder.path} keeps the best model "
            "before it. Start again with a lower learning rate"
        )

    def _train(self) -> None:
        batch_size = self.settings.batch_size
        self.step += 1
        warm_up = min(1.0, self.step / (WARM_UP * self.steps))
        cosine = 1 + math.cos(math.pi * (self.step - 1) / self.steps)
        self.trainer.set_learning_rate(self.lr * warm_up * cosine / 2)
        origins = self.windows.draw(self.settings.seed, self.step, batch_size)
        bars, stamps = self.windows.batch(origins[dist.shard(batch_size)])
        _check_finite(self.trainer.step(bars, stamps, share_of(batch_size)).item())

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
        if best_step(self.losses) == self.step:
            self.keep_best()
        self.save()


class TokenizerLoop(TuningLoop):
    """The best tokenizer waits in the state, since it is of no use until a predictor fits it."""

    STATE = "resume-tokenizer.safetensors"
    SCORE = "tokenizer's held-out error"

    def __init__(
        self,
        folder: RunFolder,
        trainer: NetworkTrainer,
        windows: TrainingWindows,
        settings: FinetuneSettings,
    ) -> None:
        steps = settings.tokenizer_steps
        super().__init__(folder, trainer, windows, settings, steps=steps, lr=settings.tokenizer_lr)
        self.best: Arrays = {}

    def keep_best(self) -> None:
        self.best = {name: x.numpy() for name, x in self.trainer.network.state_dict().items()}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"best": self.best}

    def load_state_dict(self, arrays: Arrays) -> None:
        super().load_state_dict(arrays)
        self.best = section(arrays, "best")

    def describe_divergence(self, error: FloatingPointError) -> str:
        return (
            f"tuning the tokenizer diverged at step {self.step}; {self.folder.path} keeps the "
            "untuned model. Start again with a lower learning rate for the tokenizer"
        )


class PredictorLoop(TuningLoop):
    """`write_best` gets the step whose model the trainer holds, and puts that in the folder."""

    STATE = "resume.safetensors"
    SCORE = "held-out loss"

    def __init__(
        self,
        folder: RunFolder,
        trainer: NetworkTrainer,
        windows: TrainingWindows,
        settings: FinetuneSettings,
        write_best: Callable[[int], None],
    ) -> None:
        super().__init__(folder, trainer, windows, settings, steps=settings.steps, lr=settings.lr)
        self.write_best = write_best

    def keep_best(self) -> None:
        self.write_best(self.step)


def _check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss is {loss}")
