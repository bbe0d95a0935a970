"""Loading and saving, shared by the tokenizer and the predictor."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from rmat_cl import nn

from ..forecasting import checkpoints
from ..forecasting.checkpoints import Shapes, Source
from ..runs.fingerprint import fingerprint
from ..runs.ranks import Arrays
from ..runs.records import CHECKSUM, check_checksum, with_checksum
from . import files

FORMAT_VERSION = 1
FINGERPRINT_DIGITS = 16
NOTES = "rmat_cl"  # our key in config.json and manifest.json; upstream ignores it
CLOCK_MARKS = "clock_marks"  # among the notes: see training_period.py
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
        folder = checkpoints.locate(source, revision, **hub_options)
        if (folder / files.MANIFEST).is_file() and not (folder / checkpoints.WEIGHTS).is_file():
            stated = checkpoints.read_json(folder / files.MANIFEST)
            arrays = files.read_mql5(folder, stated)
        else:
            stated, arrays = checkpoints.read_folder(folder, f", or an MQL5 {files.MANIFEST},")
        with checkpoints.loading(source, cls):
            return cls._from_arrays(arrays, stated)

    @classmethod
    def _from_arrays(cls, arrays: Arrays, stated: Mapping[str, Any]) -> Self:
        hint = "are the model and the tokenizer swapped?"
        sizes = checkpoints.settled_sizes(cls.sizes_from, arrays, stated, hint)
        notes = _checked_notes(stated.get(NOTES, {}))
        if MQL5_WEIGHTS in notes and notes.pop(MQL5_WEIGHTS) != _fingerprint_of(arrays):
            raise ValueError("its weights do not match their checksum; restore them from a copy")
        settings = {
            name: stated.get(name, default) for name, default in cls.TRAINING_SETTINGS.items()
        }
        with nn.uninitialized():
            network = cls(**sizes, **settings)
        network.notes = notes
        used = {name: x for name, x in arrays.items() if not name.endswith("group_codebook")}
        checkpoints.fill(network, used)
        return network

    def save_pretrained(self, folder: Source) -> None:
        """Write config.json and model.safetensors into `folder`, as upstream does."""
        checkpoints.write_folder(folder, {**self.config, NOTES: _stored(self.notes)}, self)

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
    marks = notes.get(CLOCK_MARKS, [])
    if not (isinstance(marks, list) and all(isinstance(mark, str) for mark in marks)):
        raise ValueError(f"{CLOCK_MARKS} should be a list of texts, found {marks!r}")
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
