"""Files that a command writes for its user: check them before the work, and write them after it.

    check_outputs([(out, QUANTILES), (plot, CHART)], inputs=files, overwrite=overwrite)
    ...
    write_output(out, table.to_csv().encode())

A file that is in the way is replaced only if its own bytes show it to be of the same kind.
"""

import csv
import io
import os
import re
import stat
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAMPLE_BYTES = 1 << 16  # a mark is looked for in this much of each end; a PDF's metadata is last
CHART_MARK = "rmat-cl chart"


@dataclass(frozen=True)
class OutputKind:
    """One kind of file that a command writes.

    Args:
        name: Completes "it is not ...", as "a forecast" does.
        suffixes: The endings that its name may have, in lower case.
        recognises: Whether a file is of this kind.
    """

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]


def table_kind(name: str, header: str) -> OutputKind:
    """A CSV file that is known by its header, and has no cell or row of the user's beside it.

    Args:
        name: As for `OutputKind`.
        header: A regular expression for the whole first line, as any release writes it.
    """

    def recognises(path: Path) -> bool:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            titles = file.readline(SAMPLE_BYTES).rstrip("\r\n")
            if not re.fullmatch(header, titles):
                return False
            width = titles.count(",") + 1
            try:
                # The first two cells are a symbol, a time or a side, and never empty.
                return all(len(row) == width and all(row[:2]) for row in csv.reader(file) if row)
            except csv.Error:
                return False

    return OutputKind(f"{name} as rmat-cl wrote it", (".csv",), recognises)


def marked_kind(name: str, suffixes: tuple[str, ...], mark: str) -> OutputKind:
    """A file that is known by some text near its start or its end.

    Args:
        name: As for `OutputKind`.
        suffixes: As for `OutputKind`.
        mark: A regular expression that finds the text.
    """

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(SAMPLE_BYTES)
            file.seek(max(path.stat().st_size - SAMPLE_BYTES, len(start)))
            return bool(re.search(mark.encode(), start + file.read(SAMPLE_BYTES)))

    return OutputKind(name, suffixes, recognises)


CHART = marked_kind("a chart of rmat-cl", (".png", ".svg", ".pdf", ".jpg"), CHART_MARK)


def check_outputs(
    outputs: Iterable[tuple[Path | None, OutputKind]],
    *,
    inputs: Iterable[Path | None] = (),
    overwrite: bool = False,
) -> None:
    """Refuse any output that cannot be written, or whose writing would lose something.

    Args:
        outputs: Each path with its kind. None stands for an option that was not given.
        inputs: The files that the command reads. They are never replaced.
        overwrite: Whether a file of another kind may be replaced.
    """
    from .ranks import on_first_rank  # `--help` imports this module, and needs no framework

    def check() -> None:
        taken = [path for path in inputs if path]
        for path, kind in outputs:
            if path:
                _check_name(path, kind, taken)
                _check_writable(path)
                if not overwrite:
                    _check_replaceable(path, kind)
                taken.append(path)

    on_first_rank(check)


def write_output(path: str | PathLike[str], content: bytes) -> None:
    """Write `content` to `path` atomically, keeping the file's permissions and the links to it."""
    from rmat_cl import write_atomically

    path = Path(path)
    if path.is_file() and path.stat().st_nlink > 1:
        # A new file would leave the other hard links with the old content. The content is first
        # written beside it, so that a full disk is found while the old one is whole.
        spare = _spare_beside(path)
        try:
            write_atomically(spare, content)
        finally:
            spare.unlink(missing_ok=True)
        path.write_bytes(content)
    else:
        write_atomically(path, content)


def as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def save_figure(figure: "Figure", path: str | PathLike[str], dpi: float) -> None:
    """Write a figure as `write_output` does, marked as a `CHART`.

    Args:
        figure: What to draw.
        path: The file. Its ending gives the format, which is PNG if it has none.
        dpi: Pixels to an inch.
    """
    path = Path(path)
    if not path.suffix:
        path = path.with_suffix(".png")
    marks: dict[str, dict[str, Any]] = {
        "png": {"metadata": {"Software": CHART_MARK}},
        "svg": {"metadata": {"Creator": CHART_MARK}},
        "pdf": {"metadata": {"Creator": CHART_MARK}},
        "jpg": {"pil_kwargs": {"comment": CHART_MARK}},
    }
    ending = path.suffix[1:].lower()
    image = io.BytesIO()
    figure.savefig(image, format=ending, dpi=dpi, **marks.get(ending, {}))
    write_output(path, image.getvalue())


def _check_name(path: Path, kind: OutputKind, taken: list[Path]) -> None:
    if path.suffix.lower() not in kind.suffixes:
        raise ValueError(f"{path} must end in {' or '.join(kind.suffixes)}")
    if any(_is_same_file(path, other) for other in taken):
        raise ValueError(
            f"{path} is an input of this command, or another of its outputs; choose another name"
        )


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return _target(first) == _target(second)


def _check_writable(path: Path) -> None:
    folder = _target(path).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder} to write {path.name} into")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if path.exists() and not path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"{path} is read-only; choose another name")
    try:
        if path.is_file():
            path.open("r+b").close()  # on Windows, a spreadsheet that shows the file locks it
        elif path.exists():  # a pipe or a device, which is written to and not replaced
            return
        probe = _spare_beside(path) if path.exists() else _target(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise type(error)(f"{path} cannot be written: {error.strerror}") from None


def _check_replaceable(path: Path, kind: OutputKind) -> None:
    if not path.is_file() or not path.stat().st_size:  # there is nothing to lose
        return
    if not kind.recognises(path):
        raise FileExistsError(
            f"{path} exists, and is not {kind.name}; choose another name, or add --overwrite"
        )


def _target(path: Path) -> Path:
    """Where links lead, whether or not a file is there."""
    return Path(os.path.realpath(path))


def _spare_beside(path: Path) -> Path:
    return _target(path).with_name(f".{uuid.uuid4().hex}.tmp")
