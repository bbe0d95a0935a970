"""Loading and saving, shared by the tokenizer and the predictor."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

import rmat_cl as rc
from rmat_cl import nn

from ..runs.fingerprint import fingerprint
from ..runs.ranks import Arrays
from ..runs.records import CHECKSUM, check_checksum, with_checksum
from . import files, hub
from .hub import Source

FORMAT_VERSION = 1
FINGERPRINT_DIGITS = 16
NOTES = "rmat_cl"  # our key in config.json and manifest.json; upstream ignores it
MQL5_WEIGHTS = "weights_checksum"  # among the notes of a manifest, whose raw files have no header
LIMITS = {
    "d_in": 1024,
    "d_model": 16384,
    "ff_dim": 65536,
    "n_heads": 1024,
    "n_layers": 256,
    "n_enc_layers": 256,
    "n_dec_layers": 256,
    "s1_bits": 15,
    "s2_bits": 15,
    "group_size": 16,
}

Shapes = Mapping[str, tuple[int, ...]]


class Pretrained(nn.Module):
    """A network whose `config` is its constructor's arguments, as in upstream's checkpoints."""

    # Arguments that only upstream's pre-training uses, with their defaults. Saving keeps them.
    TRAINING_SETTINGS: ClassVar[Mapping[str, float]]

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        for name, limit in LIMITS.items():
            if name in config and not (
                isinstance(config[name], int) and 1 <= config[name] <= limit
            ):
                raise ValueError(
                    f"{name} must be a whole number from 1 to {limit}, not {config[name]!r}"
                )
        if config["d_model"] % (2 * config["n_heads"]):
            raise ValueError(
                f"d_model {config['d_model']} does not split into {config['n_heads']} heads "
                "of even size"
            )
        self.config = dict(config)
        self.notes: dict[str, Any] = {}

    @staticmethod
    def sizes_from(shapes: Shapes) -> dict[str, Any]:
        """The constructor's arguments that a checkpoint's tensors settle."""
        raise NotImplementedError

    @classmethod
    def from_pretrained(
        cls, source: Source, *, revision: str | None = None, **hub_options: Any
    ) -> Self:
        """Load a checkpoint folder, an MQL5 weight folder or a hub name.

        Args:
            source: The folder or the name.
            revision: A branch, tag or commit on the hub.
            hub_options: For `huggingface_hub.hf_hub_download`, such as `cache_dir`, `token` or
                `local_files_only`.
        """
        folder = hub.locate(source, revision, **hub_options)
        if (folder / hub.WEIGHTS).is_file():
            stated = files.read_json(folder / hub.CONFIG)
            arrays = rc.load_arrays(folder / hub.WEIGHTS)
        elif (folder / files.MANIFEST).is_file():
            stated = files.read_json(folder / files.MANIFEST)
            arrays = files.read_mql5(folder, stated)
        else:
            found = ", ".join(sorted(path.name for path in folder.iterdir())[:8]) or "nothing"
            raise FileNotFoundError(
                f"expected {hub.CONFIG} and {hub.WEIGHTS}, or an MQL5 {files.MANIFEST}, "
                f"in {folder}; found {found}"
            )
        try:
            return cls._from_arrays(arrays, stated)
        except ValueError as error:
            raise ValueError(f"cannot load {source} as a {cls.__name__}: {error}") from error

    @classmethod
    def _from_arrays(cls, arrays: Arrays, stated: Mapping[str, Any]) -> Self:
        try:
            sizes = cls.sizes_from({name: array.shape for name, array in arrays.items()})
        except KeyError as error:
            raise ValueError(
                f"it has no tensor {error}; are the model and the tokenizer swapped?"
            ) from error
        except (IndexError, ZeroDivisionError) as error:
            raise ValueError("its tensors have impossible shapes") from error
        # The tensors decide the sizes, so a config cannot ask for more than the file holds.
        for name, size in sizes.items():
            if stated.get(name, size) != size:
                raise ValueError(
                    f"its config expects {name} = {stated[name]!r}, but its weights have {size}"
                )
        notes = _checked_notes(stated.get(NOTES, {}))
        if MQL5_WEIGHTS in notes and notes.pop(MQL5_WEIGHTS) != _fingerprint_of(arrays):
            raise ValueError("its weights do not match their checksum; restore them from a copy")
        settings = {
            name: stated.get(name, default) for name, default in cls.TRAINING_SETTINGS.items()
        }
        with nn.uninitialized():
            network = cls(**sizes, **settings)
        network.notes = notes

        arrays = {
            name: array for name, array in arrays.items() if not name.endswith("group_codebook")
        }
        for name, own in network.state_dict().items():
            if name in arrays:
                if not np.isfinite(arrays[name]).all():
                    raise ValueError(f"its tensor {name} is not finite")
                arrays[name] = arrays[name].astype(own.dtype, copy=False)
        network.load_state_dict(arrays)
        return network.eval()

    def save_pretrained(self, folder: Source) -> None:
        """Write config.json and model.safetensors into `folder`, as upstream does."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        files.write_json(Path(folder) / hub.CONFIG, {**self.config, NOTES: _stored(self.notes)})
        rc.save(self.state_dict(), Path(folder) / hub.WEIGHTS)

    def save_mql5(self, folder: Source) -> None:
        """Write the weight folder that the MQL5 port of Kronos reads."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        arrays = {name: array.astype("<f4") for name, array in self._mql5_arrays().items()}
        notes = _stored(self.notes | {MQL5_WEIGHTS: _fingerprint_of(arrays)})
        files.write_mql5(Path(folder), arrays, {"label": type(self).__name__, NOTES: notes})

    def fingerprint(self) -> str:
        """A short hash of the parameters."""
        return _fingerprint_of({name: weight.numpy() for name, weight in self.named_parameters()})

    def _mql5_arrays(self) -> Arrays:
        return {name: tensor.numpy() for name, tensor in self.state_dict().items()}


def _fingerprint_of(arrays: Arrays) -> str:
    return fingerprint(arrays[name] for name in sorted(arrays))[:FINGERPRINT_DIGITS]


def _stored(notes: Mapping[str, Any]) -> dict[str, Any]:
    stored = {**notes, "format": FORMAT_VERSION}
    return with_checksum(stored) if len(stored) > 1 else stored


def _checked_notes(notes: object) -> dict[str, Any]:
    if not isinstance(notes, dict):
        raise ValueError(f"{NOTES} should be a JSON object, found {notes!r}")
    if notes.get("format", FORMAT_VERSION) != FORMAT_VERSION:
        raise ValueError(
            f"it has format {notes['format']!r}, and this release reads {FORMAT_VERSION}; "
            "upgrade rmat-cl"
        )
    for name in notes.keys() & {"trained_until", "fitted_until"}:
        if not isinstance(notes[name], str) or datetime.fromisoformat(notes[name]).tzinfo:
            raise ValueError(f"{name} should be a time without a zone, found {notes[name]!r}")
    check_checksum(notes)
    return {name: value for name, value in notes.items() if name != CHECKSUM}


def block_sizes(shapes: Shapes, stack: str, width: int) -> tuple[int, dict[str, int]]:
    """How many transformer blocks the list `stack` has, and their sizes."""
    count = sum(name.startswith(f"{stack}.") and name.endswith(".norm1.weight") for name in shapes)
    head_size = 2 * shapes[f"{stack}.0.self_attn.rotary.inv_freq"][0]
    return count, {
        "d_model": width,
        "n_heads": width // head_size,
        "ff_dim": shapes[f"{stack}.0.ffn.w1.weight"][0],
    }
