"""The loop of a job that goes step by step, and ends with the same bits however often it stops."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from .folder import RunFolder
from .interrupts import deferred_interrupt
from .ranks import Arrays, on_any_rank

Progress = Callable[[int, int, str], None]  # steps done, steps in all, and a line of status


class ResumableLoop(ABC):
    """Resuming, Ctrl-C, divergence and progress. A subclass gives the steps and their state.

    Args:
        folder: The run folder, which must be open while the loop runs.
        steps: The number of steps in all.
    """

    STATE: ClassVar[str]  # the name of the file that holds the state

    def __init__(self, folder: RunFolder, steps: int) -> None:
        self.folder = folder
        self.steps = steps
        self.step = 0
        self.interrupted = threading.Event()  # long work in `advance` may give up once it is set

    def run(self, progress: Progress | None = None) -> None:
        """Go on from the saved state, if there is one, to the end. Ctrl-C saves before it acts."""
        if self.folder.has_progress() and self.folder.has(self.STATE):
            with self.folder.load(self.STATE) as arrays:
                self.load_state_dict(arrays)
        else:
            self.start()
        with deferred_interrupt() as self.interrupted:
            while not self.is_finished():
                try:
                    self.advance()
                except FloatingPointError as error:
                    raise FloatingPointError(self.describe_divergence(error)) from None
                if progress:
                    progress(self.step, self.steps, self.status())
                if on_any_rank(self.interrupted.is_set()):
                    self.save()
                    raise KeyboardInterrupt

    def save(self) -> None:
        """Keep the state. All ranks call this."""
        if self.step > 0:
            self.folder.mark_progress()
        self.folder.save(self.STATE, self.state_dict())

    def start(self) -> None:
        """Write what the folder needs before the first step."""
        self.save()

    def is_finished(self) -> bool:
        return self.step >= self.steps

    @abstractmethod
    def advance(self) -> None:
        """Take one step and count it in `step`, calling `save` where a checkpoint is due."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that later steps depend on: arrays or tensors, or sections of them."""

    @abstractmethod
    def load_state_dict(self, arrays: Arrays) -> None:
        """Take up the state that was saved, with its sections flattened."""

    @abstractmethod
    def status(self) -> str:
        """A few words for the progress bar."""

    @abstractmethod
    def describe_divergence(self, error: FloatingPointError) -> str:
        """The message for a step that gave a number that is not finite."""
