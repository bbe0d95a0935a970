"""Writes the folder that MetaEditor compiles: the graph, the adviser and a page of instructions."""

import hashlib
import json
import re
from dataclasses import dataclass
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from mako.template import Template

from ....runs.outputs import OutputKind, check_outputs, marked_kind, write_output
from ...trader import Trader
from .checks import CASES, STRIDE, make_checks, verify
from .policy import ACCOUNT_FIELDS, BAR_FIELDS, DECISION_FIELDS, STATES, build_policy
from .target import Target

SOURCES = resources.files(__package__) / "mql5"
ADVISER = "Adviser.mq5"
INDICATOR = "ForecastBands.mq5"
FEATURES = "Features.mqh"
INSTRUCTIONS = "Instructions.html"
MAX_FILE_NAME = 20  # so that the names of global variables keep to their 63 characters
MARK = "rmat-cl"
EXPORTED = marked_kind("a file of an export", (".html", ".onnx", ".bin"), MARK)
SOURCE = OutputKind("an export's unedited source", (".mq5", ".mqh"), lambda path: _is_sealed(path))


@dataclass(frozen=True)
class Export:
    """What `export` wrote.

    Args:
        folder: Where.
        symbol: The adviser runs on this symbol alone,
        timeframe: and on this timeframe.
        bars: The closed bars that each decision reads.
        supplied: The features that you must compute, in Features.mqh.
        edge: Whether validation showed one. If not, it stays flat outside the tester.
        is_checked: Whether onnxruntime was there to check the graph.
    """

    folder: Path
    symbol: str
    timeframe: str
    bars: int
    supplied: list[str]
    edge: bool
    is_checked: bool


def export(
    trader: Trader,
    folder: str | PathLike[str],
    *,
    symbol: str | None = None,
    timezone: str | None = None,
    server_timezone: str | None = None,
    overwrite: bool = False,
    **terms: Any,
) -> Export:
    """Write a run as an Expert Advisor for MetaTrader 5.

    Args:
        trader: The run.
        folder: It is made if need be. An earlier export in it is replaced, but for Features.mqh.
        symbol: The terminal's name for it; by default as in training. A run of several needs it.
        timezone: The clock of the training bars; by default the run's, or else the server's.
        server_timezone: The server's then; by default "broker", New York + 7 hours.
        overwrite: Replace sources that you have edited, and files that hold something else.
        terms: Replace the run's, as for `backtest`.
    """
    target = Target.of(trader, symbol, timezone, server_timezone, terms)
    policy = build_policy(target)
    checks = make_checks(target, policy)
    is_checked = verify(policy, checks)
    names = [json.dumps(name) for name in policy.supplied]  # one line each, fit for a comment
    signature = hashlib.sha256("".join(names).encode()).hexdigest()[:16]
    values = {
        "target": target,
        "policy": policy,
        "names": names,
        "signature": signature,
        "file_name": re.sub("[^A-Za-z0-9]", "_", target.symbol)[:MAX_FILE_NAME],
        "bar_fields": BAR_FIELDS,
        "account_fields": ACCOUNT_FIELDS,
        "decision_fields": DECISION_FIELDS,
        "states": STATES,
        "cases": CASES,
        "stride": STRIDE,
        "timezone": target.timezone,
        "server_timezone": server_timezone or "broker",
    }
    sources = {name: (SOURCES / name).read_bytes() for name in (ADVISER, "Orders.mqh", INDICATOR)}
    sources["Run.mqh"] = _rendered("Run.mqh", values)
    files = {name: _sealed(source) for name, source in sources.items()} | {
        INSTRUCTIONS: _rendered(INSTRUCTIONS, values, ["h"]),
        "policy.onnx": policy.content,
        "checks.bin": checks.to_bytes() + MARK.encode().ljust(8),
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    kinds = [(folder / name, SOURCE if name in sources else EXPORTED) for name in files]
    own = folder / FEATURES
    if policy.supplied and not (own.is_file() and signature.encode() in _plain(own.read_bytes())):
        files[FEATURES] = _rendered(FEATURES, values)
        kinds.append(
            (own, OutputKind("written for this run's features", (".mqh",), lambda _: False))
        )
    check_outputs(kinds, overwrite=overwrite)
    for name, content in files.items():
        write_output(folder / name, content)
    described = target.symbol, target.timeframe, policy.bars, policy.supplied
    return Export(folder, *described, trader.has_edge, is_checked)


def export_indicator(folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
    """Write only the indicator that draws a forecast's bands, and give its path.

    Args:
        folder: It is made if need be.
        overwrite: Replace a file that you have edited, or that holds something else.
    """
    path = Path(folder) / INDICATOR
    path.parent.mkdir(parents=True, exist_ok=True)
    check_outputs([(path, SOURCE)], overwrite=overwrite)
    write_output(path, _sealed((SOURCES / INDICATOR).read_bytes()))
    return path


def _rendered(name: str, values: dict[str, Any], filters: list[str] | None = None) -> bytes:
    text = (SOURCES / f"{name}.mako").read_text(encoding="utf-8")
    template = Template(text, default_filters=["str", *(filters or [])], strict_undefined=True)
    content: bytes = template.render(**values).encode()
    return content


def _sealed(source: bytes) -> bytes:
    """With a first line by which a later export sees edits. Saving alone makes none."""
    digest = hashlib.sha256(b" ".join(source.split())).hexdigest()[:16]
    return f"// Exported by {MARK}, checksum {digest}\n".encode() + source


def _is_sealed(path: Path) -> bool:
    first_line, _, source = _plain(path.read_bytes()).partition(b"\n")
    return first_line.rstrip().endswith(_sealed(source).partition(b"\n")[0])


def _plain(content: bytes) -> bytes:
    """MetaEditor may save a file as UTF-16."""
    return content.replace(b"\0", b"")
