"""Fine-tuning Kronos on a user's bars, in a run folder.

    config.json, model.safetensors   the best model so far, which upstream loads
    tokenizer/                       its tokenizer
    finetune.json                    the settings and, at the end, the validation losses
    resume*.safetensors              each stage's latest weights and optimiser state, until the end

The best model is written before the state that knows of it. A resumed run repeats the steps since
that state, bit for bit.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rmat_cl import distributed as dist

from ..bars import as_bars, usable_bars
from ..forecasting.history import Bars, History
from ..forecasting.inputs import as_portfolio, naming_series
from ..runs.fingerprint import fingerprint, times_of
from ..runs.folder import RunFolder, remove_drafts
from ..runs.limits import check_memory
from ..runs.loop import Progress
from ..runs.ranks import on_first_rank
from ..runs.validation import one_line_errors
from .finetuning_loops import PredictorLoop, TokenizerLoop, best_step
from .finetuning_settings import (
    TOKENIZER_LR,
    FinetuneDescription,
    FinetuneSettings,
    StoredSettings,
)
from .hub import Source
from .model import Kronos
from .predictor import KronosPredictor
from .pretrained import FINGERPRINT_DIGITS
from .tokenizer import KronosTokenizer
from .trainer import TokenizerTrainer, Trainer, activation_bytes
from .training_period import period_notes
from .training_windows import TrainingWindows

TOKENIZER = "tokenizer"


@dataclass(frozen=True)
class Finetuning:
    """How fine-tuning went on held-out bars. Step 0 is the untuned network.

    Args:
        losses: The predictor's cross-entropy by step, on the tokens of the best tokenizer.
        tokenizer_losses: The tokenizer's mean squared error by step, if it was tuned.
    """

    losses: dict[int, float]
    tokenizer_losses: dict[int, float] = field(default_factory=dict)

    @property
    def best_step(self) -> int:
        """The step whose predictor is in the folder."""
        return best_step(self.losses)

    @property
    def best_tokenizer_step(self) -> int:
        """The step whose tokenizer is in the folder. An untuned predictor keeps its own."""
        return best_step(self.tokenizer_losses) if self.tokenizer_losses and self.best_step else 0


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
    tokenizer_steps: int = 0,
    tokenizer_lr: float = TOKENIZER_LR,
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
        tokenizer_steps: Optimiser steps for a copy of the tokenizer, before those of the model.
        tokenizer_lr: Their peak learning rate.
        seed: Settles which windows each step draws.
        resume: Whether to go on with the stopped run of the same call in `out`.
        progress: Gets the step, the steps of both stages and a line of status.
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
            tokenizer_steps=tokenizer_steps,
            tokenizer_lr=tokenizer_lr,
        )
    if settings.lookback + horizon > room:
        raise ValueError(
            f"lookback and horizon can have {room} bars together, "
            f"not {settings.lookback} + {horizon}"
        )
    _check_batch(predictor, settings)
    histories = _histories(bars, as_written=resumes_format_1(out, resume))
    windows = TrainingWindows(histories, settings.lookback, horizon, predictor.clip)

    folder = RunFolder(out)
    with folder.open(_describe(predictor, histories, windows, settings), resume) as description:
        if description.losses is None:
            result = _Stages(predictor, windows, settings, folder).run(progress)
            folder.describe(description.model_copy(update=vars(result)))
        else:
            result = Finetuning(description.losses, description.tokenizer_losses)
        _remove_states(folder)
        on_first_rank(lambda: remove_drafts(folder.path / TOKENIZER))
    return result


def resumes_format_1(out: Source, resume: bool) -> bool:
    """Whether the call goes on with a run of release 0.1.0, which took the rows as written."""
    stored = RunFolder(out).stored(FinetuneDescription, resume)
    return stored is not None and stored.settings.times is None


class _Stages:
    """Tunes the tokenizer and then the predictor, and keeps the two in the folder as a pair."""

    def __init__(
        self,
        untuned: KronosPredictor,
        windows: TrainingWindows,
        settings: FinetuneSettings,
        folder: RunFolder,
    ) -> None:
        self.untuned = untuned
        self.windows = windows
        self.settings = settings
        self.folder = folder
        self.tokenizer = untuned.tokenizer
        self.model = copy.deepcopy(untuned.model)
        self.model.notes |= period_notes(untuned.model, windows)

    def run(self, progress: Progress | None) -> Finetuning:
        settings = self.settings
        total = settings.tokenizer_steps + settings.steps

        def after(before: int) -> Progress | None:
            return progress and (lambda step, _, status: progress(before + step, total, status))

        if not self.folder.has_progress():
            _remove_states(self.folder)  # those of a job that had the folder before
        tokenizer_losses = self._tune_tokenizer(after(0)) if settings.tokenizer_steps else {}
        trainer = Trainer(self.tokenizer, self.model, settings.horizon, settings.lr)
        loop = PredictorLoop(self.folder, trainer, self.windows, settings, self._write_pair)
        loop.run(after(settings.tokenizer_steps))
        return Finetuning(loop.losses, tokenizer_losses)

    def _tune_tokenizer(self, progress: Progress | None) -> dict[int, float]:
        settings = self.settings
        if not self.folder.has_progress():
            self._write_pair(0)
        tuned = copy.deepcopy(self.tokenizer)
        trainer = TokenizerTrainer(tuned, settings.horizon, settings.tokenizer_lr)
        loop = TokenizerLoop(self.folder, trainer, self.windows, settings)
        loop.run(progress)
        if best_step(loop.losses) > 0:
            tuned.load_state_dict(loop.best)
            self.tokenizer = tuned
            self.model.notes["tokenizer"] = tuned.fingerprint()
        return loop.losses

    def _write_pair(self, step: int) -> None:
        """Until the predictor has gained from a step, the folder holds the untuned pair."""

        def write() -> None:
            if step == 0:
                self.untuned.tokenizer.save_pretrained(self.folder.path / TOKENIZER)
                self.untuned.model.save_pretrained(self.folder.path)
                return
            # The model goes first: its notes name its tokenizer, so a crash before that is
            # written leaves a pair that refuses to load until the run is resumed.
            self.model.save_pretrained(self.folder.path)
            if self.tokenizer is not self.untuned.tokenizer:
                self.tokenizer.save_pretrained(self.folder.path / TOKENIZER)

        on_first_rank(write)


def _check_batch(predictor: KronosPredictor, settings: FinetuneSettings) -> None:
    own = dist.shard(settings.batch_size)  # refuses more ranks than windows
    length = settings.lookback + settings.horizon
    trained: list[Kronos | KronosTokenizer] = [predictor.model]
    if settings.tokenizer_steps:
        trained.append(predictor.tokenizer)
    check_memory(
        max(activation_bytes(network, (own.stop - own.start) * length) for network in trained),
        f"a batch of {settings.batch_size:,} windows of {length} bars",
        "use a smaller batch size",
        predictor.model.device,
    )


def _remove_states(folder: RunFolder) -> None:
    folder.remove(TokenizerLoop.STATE)
    folder.remove(PredictorLoop.STATE)


def _histories(bars: Bars | Sequence[Bars], as_written: bool) -> list[History]:
    portfolio = as_portfolio(bars)
    histories = []
    for number, series in enumerate(portfolio):
        with naming_series(number, len(portfolio)):
            usable = as_bars(series, adjust=False) if as_written else usable_bars(series)
            histories.append(History.of(usable))
    return histories


def _describe(
    predictor: KronosPredictor,
    histories: list[History],
    windows: TrainingWindows,
    settings: FinetuneSettings,
) -> FinetuneDescription:
    weights = [*predictor.model.state_dict().values(), *predictor.tokenizer.state_dict().values()]
    times = [part for history in histories for part in times_of(history.index)]
    bars, rounded_bars = (
        fingerprint([values, windows.stamps])[:FINGERPRINT_DIGITS]
        for values in (windows.values, windows.values.astype(np.float32))
    )
    stored = StoredSettings(
        **settings.model_dump(),
        bars=bars,
        rounded_bars=rounded_bars,
        model=fingerprint(weights)[:FINGERPRINT_DIGITS],
        times=fingerprint(times)[:FINGERPRINT_DIGITS],
        clip=predictor.clip,
    )
    return FinetuneDescription(settings=stored)
