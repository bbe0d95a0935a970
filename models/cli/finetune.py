"""`rmat-cl finetune`"""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ..runs.terminal import printable
from . import forecast_options as options
from .common import Device, End, Seed, Start, note, progress
from .reading import Reading, reads_bars


@reads_bars
def finetune(
    files: options.Files,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the checkpoint.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="ID|DIR",
            help="A Kronos hub name or checkpoint folder. [default: NeoQuasar/Kronos-small]",
        ),
    ] = None,
    tokenizer: options.Tokenizer = None,
    start: Start = None,
    end: End = None,
    steps: Annotated[int, typer.Option(help="Optimiser steps.")] = 500,
    batch_size: Annotated[int, typer.Option(help="Windows in each step.")] = 16,
    lr: Annotated[float, typer.Option(help="The peak learning rate.")] = 1e-4,
    horizon: Annotated[
        int, typer.Option(help="Bars after each lookback that the loss counts.")
    ] = 64,
    lookback: options.Lookback = None,
    tokenizer_steps: Annotated[
        int, typer.Option(help="Optimiser steps for the tokenizer, before those of the model.")
    ] = 0,
    tokenizer_lr: Annotated[float, typer.Option(help="Their peak learning rate.")] = 2e-4,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue the stopped run in --out.")
    ] = False,
    seed: Seed = 0,
    device: Device = None,
    *,
    reading: Reading,
) -> None:
    """Train Kronos further on your bars, and keep the model that does best on their last fifth."""
    from ..kronos.finetuning import finetune, resumes_format_1

    if resumes_format_1(out, resume):
        reading = replace(reading, no_adjust=True)
    portfolio = options.read_portfolio(files, reading, start, end)
    predictor = options.load_predictor(model, tokenizer, device)
    try:
        with progress("Fine-tuning") as report, options.naming_files(files):
            result = finetune(
                predictor,
                list(portfolio.values()),
                out,
                steps=steps,
                batch_size=batch_size,
                lr=lr,
                horizon=horizon,
                lookback=lookback,
                tokenizer_steps=tokenizer_steps,
                tokenizer_lr=tokenizer_lr,
                seed=seed,
                resume=resume,
                progress=report,
            )
    except KeyboardInterrupt:
        note("Stopped. The same command with --resume continues the run.")
        raise

    if result.tokenizer_losses:
        heading = "tokenizer's held-out error"
        print(_table(heading, result.tokenizer_losses, result.best_tokenizer_step), end="\n\n")
    print(_table("held-out loss", result.losses, result.best_step))
    if result.best_tokenizer_step:
        print(
            "These losses are on the tuned tokenizer's tokens. To compare with another "
            "checkpoint, run `rmat-cl evaluate` on later bars."
        )
    folder = _as_typed(out)
    if result.best_step == 0:
        print(
            f"Fine-tuning did not help, so {folder} holds the untuned model. "
            "Try more bars or a lower --lr."
        )
    else:
        print(f"Forecast with it: rmat-cl forecast BARS --model {folder}")


def _table(heading: str, losses: dict[int, float], kept: int) -> str:
    lines = [f"{'step':>6}   {heading}"]
    for step, loss in losses.items():
        remarks = ["untuned"] * (step == 0) + ["kept"] * (step == kept)
        lines.append(f"{step:>6}   {loss:.4f}   {', '.join(remarks)}".rstrip())
    return "\n".join(lines)


def _as_typed(path: Path) -> str:
    """The path as one word of a command that the user may paste."""
    name = printable(str(path))
    if os.name != "nt":
        return shlex.quote(name)
    return name if re.fullmatch(r"[\w.:\\-]+", name) else f'"{name}"'
