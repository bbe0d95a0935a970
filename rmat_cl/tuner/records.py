"""A job's record of its tuning. Tiles set the order of sums, and so the last bits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from ..checkpoint import write_atomically
from ..launch.tuning import choices_of, following
from ..launch.tuning.stored import Entry, encode, read_choices
from ..runtime.device import current_device


def in_use() -> Entry:
    """The current device and the tuner's choices that it follows, for `write_record`."""
    device = current_device()
    return Entry.of(device, choices_of(device))


def write_record(path: str | PathLike[str], entries: Sequence[Entry]) -> None:
    """Keep a job's tuning. Untuned devices need no file, so then any earlier one is removed.

    Args:
        path: The file.
        entries: From `in_use`, one for each process of the job. Like devices get the first's.
    """
    if any(entry.choices for entry in entries):
        firsts = {entry.owner: entry for entry in reversed(entries)}
        write_atomically(path, encode(firsts.values()))
    else:
        Path(path).unlink(missing_ok=True)


@contextmanager
def recorded(path: str | PathLike[str]) -> Iterator[None]:
    """In this block the current device follows a job's record, and not its own tuning.

    Args:
        path: As given to `write_record`. If it is damaged, or lacks this device and driver, the
            device runs untuned, and a message says so.
    """
    device = current_device()
    consequence = "The defaults stand in, so the last digits may differ from an unbroken run's."
    with following(device, read_choices(Path(path), device, consequence)):
        yield
