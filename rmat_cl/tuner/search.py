"""Trying candidates against the clock. Each is checked, and then races the best so far."""

import contextlib
import functools
import itertools
import math
import operator
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..checkpoint import write_atomically
from ..launch.copies import fill
from ..launch.tuning import default_tuning, follow, following
from ..launch.tuning.candidates import CANDIDATES, Choices
from ..launch.tuning.stored import Entry, encode, own_file, read_entries
from ..runtime.device import Device, find_device
from ..runtime.errors import CompileError
from ..runtime.profiler import profile
from .trials import Trial, Work, trials_of

MAX_SECONDS = 110.0  # with the start of the process, under two minutes
MAX_ERROR = 1e-5  # relative, against float64
MIN_GAIN = 1.04  # anything less may be noise
ROUNDS = 7
CLOCK_MILLISECONDS = 1e-3  # a driver whose clock gives less shows no gain
SAFETY = 2  # a step may take this many times as long as the longest so far


@dataclass
class Outcome:
    """What became of one field of the tuning.

    Attributes:
        title: The work that it is for.
        best: Its value from now on.
        speedup: Of `best` over the default. It is infinite if the default gave wrong results.
        tried: How many values were checked, the default included.
        untried: How many there was no time for.
        wrong: Those that gave wrong results.
    """

    title: str
    best: Hashable
    speedup: float = 1.0
    tried: int = 0
    untried: int = 0
    wrong: list[Hashable] = field(default_factory=list)

    @property
    def is_right(self) -> bool:
        """Whether `best` was not found wrong."""
        return self.best not in self.wrong


class Report(NamedTuple):
    """The outcomes of a tuning, and the file that keeps its choices."""

    outcomes: list[Outcome]
    path: Path


def tune(
    device: Device | str | int | None = None,
    seconds: float = MAX_SECONDS,
    progress: Callable[[int, int, str], None] | None = None,
) -> Report:
    """Try other tiles for products and attention, and keep the fastest that give right results.

    The device follows them from then on, in later processes too.

    Args:
        device: By default the current one.
        seconds: The time that it may take, up to 110. What does not fit in is left untried.
        progress: Called with the steps done, all steps and a few words.
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise ValueError(
            f"tuning takes more than 0 and at most {MAX_SECONDS:g} seconds, not {seconds:g}"
        )
    deadline = time.monotonic() + seconds
    device = find_device(device)
    path = own_file(device)
    path.parent.mkdir(parents=True, exist_ok=True)  # fail before the work, if it cannot be kept
    contests = [_Contest(device, trial) for trial in trials_of(device)]
    steps = _in_turns(contests)
    longest = 0.0
    for done, (contest, candidate) in enumerate(steps):
        start = time.monotonic()
        if start + SAFETY * longest > deadline:
            contest.outcome.untried += 1
            continue
        if progress:
            progress(done, len(steps), contest.outcome.title)
        contest.enter(candidate, _choices(contests))
        longest = max(longest, time.monotonic() - start)

    choices = _choices(contests)
    _keep(path, Entry.of(device, choices))
    follow(device, choices)
    return Report([contest.outcome for contest in contests], path)


def reset(device: Device | str | int | None = None) -> None:
    """Forget a device's tuning, for all its drivers.

    Args:
        device: By default the current one.
    """
    device = find_device(device)
    own_file(device).unlink(missing_ok=True)
    follow(device, {})


class _Contest:
    """The candidates for one field. The default comes first."""

    def __init__(self, device: Device, trial: Trial) -> None:
        self.device = device
        self.trial = trial
        self.default = operator.attrgetter(trial.field)(default_tuning(device))
        self.candidates = list(dict.fromkeys([self.default, *CANDIDATES[trial.field]]))
        self.outcome = Outcome(trial.title, self.default)

    @functools.cached_property
    def work(self) -> Work:
        return self.trial.make()

    def enter(self, candidate: Hashable, others: Choices) -> None:
        """Check a candidate, and let it take the lead if it is clearly faster."""
        outcome = self.outcome
        outcome.tried += 1
        try:
            with self._following(candidate, others):
                is_right = self._is_right()
        except CompileError:  # the driver cannot build it
            is_right = False
        if not is_right:
            outcome.wrong.append(candidate)
        elif not outcome.is_right:
            outcome.best = candidate
            outcome.speedup = math.inf
        elif candidate != outcome.best:
            # They take turns, since a card's clock moves with its load and its heat.
            pair = outcome.best, candidate
            times = np.array([[self._time(one, others) for one in pair] for _ in range(ROUNDS)])
            # It must win at its best and in most rounds: other programs disturb either measure.
            gain = min(np.divide(*times.min(0)), np.median(np.divide(*times.T)))
            if gain > MIN_GAIN:
                outcome.best = candidate
                outcome.speedup *= gain

    def _following(
        self, candidate: Hashable, others: Choices
    ) -> contextlib.AbstractContextManager[None]:
        trial = self.trial
        own = dict.fromkeys([trial.field, *trial.also_set], candidate)
        return following(self.device, {**others, **own, **dict.fromkeys(trial.switched_off, False)})

    def _is_right(self) -> bool:
        for result in self.work.run():  # or its memory might still hold another's right answer
            fill(result, math.nan)
        del result
        results = [result.numpy() for result in self.work.run()]
        return all(
            np.linalg.norm(found - expected) <= MAX_ERROR * np.linalg.norm(expected)
            for found, expected in self.work.compare(results)
        )

    def _time(self, candidate: Hashable, others: Choices) -> float:
        with self._following(candidate, others), profile(self.device) as launches:
            self.work.run()
        total = sum(milliseconds for _, milliseconds in launches.kernels.values())
        return max(total, CLOCK_MILLISECONDS)


def _in_turns(contests: list[_Contest]) -> list[tuple[_Contest, Hashable]]:
    """Every field's default and first rival, then every field's second, and so on."""
    firsts = [(contest, one) for contest in contests for one in contest.candidates[:2]]
    later = ([(contest, one) for one in contest.candidates[2:]] for contest in contests)
    return firsts + [step for turn in itertools.zip_longest(*later) for step in turn if step]


def _choices(contests: list[_Contest]) -> Choices:
    changed = (contest for contest in contests if contest.outcome.best != contest.default)
    return {contest.trial.field: contest.outcome.best for contest in changed}


def _keep(path: Path, own: Entry) -> None:
    """Replace this driver's entry in the device's file. Other drivers' stay, if readable."""
    others: list[Entry] = []
    with contextlib.suppress(OSError, ValueError):
        others = [entry for entry in read_entries(path) if entry.owner != own.owner]
    write_atomically(path, encode([own, *others]))
