"""Everything that a user can choose about a run. The names are those of the TOML file."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Self, get_args, get_type_hints

CHOICES = {
    "encoder": ("rmat", "mlp", "linear"),
    "kind": ("forex", "gold", "silver", "crypto", "share"),
}

# The lowest and highest value of each number. They also keep a damaged run folder from asking for absurd sizes.
LIMITS: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "steps": (1, 10_000_000),
    "rounds": (1, 1000),
    "batch": (8, 8192),
    "passes": (4, 4096),
    "learning_rate": (1e-8, 1),
    "discount": (0, 0.999),
    "validation": (0.05, 0.5),
    "window": (2, 1024),
    "layers": (1, 32),
    "heads": (1, 16),
    "key_dim": (1, 128),
    "point": (1e-18, 1e6),
    "contract_size": (1e-6, 1e12),
    "lot_step": (1e-9, 1e12),
    "minimum_lots": (1e-9, 1e12),
    "balance": (1e-9, 1e15),
    "volatility_percent": (0.1, 200),
    "leverage": (1, 2000),
    "stop_out_percent": (0, 100),
    "max_distance": (1, 1e9),
    "spread": (0, 1e9),
    "slippage": (0, 1e9),
    "commission_percent": (0, 2),
    "swap_long_percent": (-100, 100),
    "swap_short_percent": (-100, 100),
}


def check_fields(instance: Any) -> None:
    """Refuse a dataclass whose fields are not of their declared types, or not within CHOICES and LIMITS."""
    for name, hint in get_type_hints(type(instance)).items():
        value, allowed = getattr(instance, name), get_args(hint) or (hint,)
        kind = type(value)
        if kind not in allowed and not (
            float in allowed and (kind is int or isinstance(value, float))
        ):
            wanted = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}[
                allowed[0]
            ]
            raise ValueError(f"{name} must be {wanted}, not {value!r}")
        if value is None:
            continue
        if name in CHOICES and value not in CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(CHOICES[name])}, not {value!r}")
        if name in LIMITS and not LIMITS[name][0] <= value <= LIMITS[name][1]:
            raise ValueError(
                f"{name} must be from {LIMITS[name][0]:g} to {LIMITS[name][1]:g}, not {value!r}"
            )


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the article's sizes and a fixed amount of work. docs/trader.md explains each field."""

    start: str | None = None
    end: str | None = None
    seed: int = 0

    steps: int = 1600
    rounds: int = 8
    batch: int = 32
    passes: int = 256
    learning_rate: float = 3e-4
    discount: float = 0.9
    validation: float = 0.2

    encoder: str = "rmat"
    window: int = 120
    layers: int = 5
    heads: int = 4
    key_dim: int = 16

    # The instrument. What is left as None is worked out from the symbol and the training bars.
    symbol: str | None = None
    kind: str | None = None
    point: float | None = None
    contract_size: float | None = None
    lot_step: float | None = None
    minimum_lots: float | None = None
    balance: float | None = None
    volatility_percent: float | None = None
    leverage: int | None = None
    stop_out_percent: int | None = None
    max_distance: int | None = None
    spread: int | None = None
    slippage: int | None = None
    commission_percent: float | None = None
    swap_long_percent: float | None = None
    swap_short_percent: float | None = None

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            if isinstance(getattr(self, name), date):
                object.__setattr__(self, name, str(getattr(self, name)))
        check_fields(self)
        if self.batch % 8:
            raise ValueError(f"batch must be a multiple of 8, not {self.batch}")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in values:
            if name not in known:
                close = difflib.get_close_matches(name.lower(), known, n=1)
                hint = (
                    f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
                )
                raise ValueError(f"there is no setting {name!r}; {hint}")
        return cls(**values)

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> Self:
        return cls.from_mapping(read_toml(path))


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """The settings that a file names, checked."""
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        Settings.from_mapping(values)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return values
