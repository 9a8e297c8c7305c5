"""The commands and their options. Heavy imports wait until a command runs, so help is quick."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from .output import say

app = typer.Typer(
    help="Fast hyperparameter searches for support vector machines.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_show_locals=False,
)


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 500MB or 6GiB.")
    number, unit, binary = match.groups(default="")
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(unit or " "))


Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Trainer = Annotated[str, typer.Option(help="auto, native or cuml.")]
MemoryLimit = Annotated[
    int | None,
    typer.Option(
        parser=_bytes, metavar="SIZE", help="Such as 6GiB. By default, half of what is free."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Show warnings and the errors that input can cause as single lines, without tracebacks."""
    from gpusvm.devices import CardFault, NoCardError

    def show(message: Any, *_: Any, **__: Any) -> None:
        say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except (ValueError, OSError, MemoryError, NoCardError, CardFault) as error:
            say(f"Error: {error}")
            raise typer.Exit(1) from None


@app.command()
def tune(
    file: Annotated[Path, typer.Argument(help="A CSV file with a header row.")],
    target: Annotated[str, typer.Option(help="The column of classes to predict.")],
    optimizer: Annotated[
        str, typer.Option(help="pso, de, ga, gwo, ssa, bayes, boa or refine.")
    ] = "pso",
    max_evals: Annotated[int, typer.Option(min=1, help="How many candidates to score.")] = 100,
    group: Annotated[
        str | None, typer.Option(help="A column whose equal rows stay on one side of every split.")
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(help="A column to leave out; may be repeated.")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="For the splits and the search.")
    ] = 0,
    device: Device = "auto",
    trainer: Trainer = "auto",
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Tune an RBF support vector classifier on a table, and test it on held-out rows."""
    with _plain_messages():
        from .columns import split_columns
        from .reading import read_csv
        from .tune import describe, tune_table

        table = split_columns(read_csv(file), target, group, drop or [])
        result = tune_table(table, optimizer, max_evals, seed, device, trainer, memory_limit)
        print(json.dumps(result) if as_json else describe(result))


@app.command()
def demo(
    device: Device = "auto",
    trainer: Trainer = "auto",
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Tune on handwritten digits, and time the same search in scikit-learn."""
    with _plain_messages():
        from .demo import describe, run_demo

        result = run_demo(device, trainer, memory_limit)
        print(json.dumps(result) if as_json else describe(result))


@app.command()
def doctor(as_json: Json = False) -> None:
    """Show the versions, cores and cards in use, and how to install what is missing."""
    with _plain_messages():
        from .doctor import describe, examine

        result = examine()
        print(json.dumps(result) if as_json else describe(result))
