"""Tuning files: the choices of one or more devices, as JSON.

    {"format": 1, "devices": [{"name": ..., "driver": ..., "kernels": ..., "choices": {...}}]}

`rmat-cl tune` keeps one for each device, and a run folder one for the devices that train it.
"""

import json
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from ...runtime.device import Device
from .candidates import CANDIDATES, Choices

FORMAT = 1
MAX_BYTES = 1 << 20
MAX_SHOWN = 60  # characters of a wrong value


class Entry(NamedTuple):
    """The choices of one device. They hold only for that driver and family of kernels."""

    name: str
    driver: str
    kernels: str
    choices: Choices

    @classmethod
    def of(cls, device: Device, choices: Choices) -> "Entry":
        kernels = "cpu" if device.is_cpu else "nvidia" if device.has_ptx else "gpu"
        return cls(device.name, device.driver, kernels, choices)

    @property
    def owner(self) -> tuple[str, str, str]:
        return self.name, self.driver, self.kernels


def own_file(device: Device) -> Path:
    """Where the device's tuning is kept. A new driver finds the old one's there, and can say so."""
    usual = platformdirs.user_config_path("rmat-cl", appauthor=False) / "tuning"
    name, _, kernels = Entry.of(device, {}).owner
    words = re.findall("[a-z0-9]+", f"{name} {kernels}".lower())
    return Path(os.environ.get("RMAT_CL_TUNING") or usual, "-".join(words) + ".json")


def encode(entries: Iterable[Entry]) -> bytes:
    devices = [entry._asdict() for entry in entries]
    return json.dumps({"format": FORMAT, "devices": devices}, indent=1).encode()


def read_entries(path: Path) -> list[Entry]:
    """All that a file holds, as written. A ValueError says what is wrong with it."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("it is too large for a tuning file")
    try:
        values = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    match values:
        case {"format": found, "devices": list(devices)} if found == FORMAT:
            return [_entry(one) for one in devices]
        case {"format": int(found), "devices": _} if found > FORMAT:
            raise ValueError(f"it has format {found}, and this release reads format {FORMAT}")
    raise ValueError("it is not a tuning file")


def read_choices(path: Path, device: Device, consequence: str) -> Choices:
    """The device's choices in a file, or none if there is no file.

    A file that is damaged or of other devices gives none either, and a choice that this release
    does not offer is left out. Both give a message that ends with `consequence`.
    """
    log = logging.getLogger("rmat_cl")
    try:
        stored = _own_choices(read_entries(path), device)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        log.warning("Ignoring %s: %s. %s", path, cause, consequence)
        return {}
    choices = {
        name: candidate
        for name, value in stored.items()
        for candidate in CANDIDATES.get(name, ())
        if value == (list(candidate) if isinstance(candidate, tuple) else candidate)
    }
    if dropped := {name: value for name, value in stored.items() if name not in choices}:
        cause = f"this release does not offer {json.dumps(dropped)[:MAX_SHOWN]}"
        log.warning(
            "Ignoring %d of the choices in %s: %s. %s", len(dropped), path, cause, consequence
        )
    return choices


def _own_choices(entries: list[Entry], device: Device) -> Choices:
    own = Entry.of(device, {})
    for entry in entries:
        if entry.owner == own.owner:
            return entry.choices
    if not entries:
        raise ValueError("it lists no device")
    closest = next((entry for entry in entries if entry.name == own.name), entries[0])
    field, theirs, ours = next(
        one
        for one in zip(Entry._fields, closest.owner, own.owner, strict=False)
        if one[1] != one[2]
    )
    what = "device" if field == "name" else field
    raise ValueError(f"it was made for the {what} {theirs[:MAX_SHOWN]!r}, not {ours!r}")


def _entry(values: Any) -> Entry:
    match values:
        case {"name": str(name), "driver": str(driver), "kernels": str(kind), "choices": dict(all)}:
            return Entry(name, driver, kind, all)
    raise ValueError("a device in it lacks its name, driver, kernels or choices")
