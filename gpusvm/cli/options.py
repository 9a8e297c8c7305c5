"""The options that several commands share, and how they become a study's keywords."""

import inspect
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, which would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} takes one value, and is given {count} times.")
        return super().parse_args(ctx, args)


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 500MB or 6GiB.")
    number, unit, binary = match.groups(default="")
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(unit or " "))


def _panel(title: str, **options: tuple[Any, ...]) -> list[inspect.Parameter]:
    """Each option is its type, its default, its help, and any more settings for Typer."""
    parameters = []
    for name, (kind, default, text, *more) in options.items():
        option = typer.Option(
            f"--{name.replace('_', '-')}", help=text, rich_help_panel=title, **dict(*more)
        )
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=default,
                annotation=Annotated[kind, option],
            )
        )
    return parameters


_SIZE, _COLUMN = {"parser": _bytes, "metavar": "SIZE"}, {"metavar": "COLUMN"}
_COLUMNS = "May be repeated, or be a list a,b,c, a range a..c or a pattern a*."
READING = _panel(
    "Reading the file",
    sheet=(str | None, None, "A workbook's sheet, by name or number."),
    header_row=(int | None, None, "The header's row, from 1; 0 if there is none.", {"min": 0}),
    separator=(str | None, None, "One character, tab or space."),
    decimal=(str | None, None, "The decimal mark: . or ,"),
    encoding=(str | None, None, "Such as cp1252, if the text is not Unicode."),
    missing=(
        list[str] | None,
        None,
        "A word for a missing value, or COLUMN=WORD; may be repeated.",
    ),
    transpose=(bool, False, "Each column of the file is a sample."),
    row_names=(bool, False, "The header lacks a name for the first column, as in R's files."),
)
COLUMNS = _panel(
    "Columns",
    drop=(list[str] | None, None, f"Leave a column out. {_COLUMNS}", _COLUMN),
    categorical=(
        list[str] | None,
        None,
        "Read a column as categories, or all of them with 'all'.",
        _COLUMN,
    ),
    numeric=(
        list[str] | None,
        None,
        "Read a column as numbers, not as an identifier or codes.",
        _COLUMN,
    ),
    task=(str, "auto", "auto, classification or regression."),
    classes=(
        int | None,
        None,
        "Cut a continuous target into so many classes, at Jenks breaks.",
        {"min": 2},
    ),
    thresholds=(str | None, None, "Or cut it at these values, such as 14.7,18.1."),
)
HELD_OUT = _panel(
    "What is held out",
    group=(
        list[str] | None,
        None,
        "Rows that share its value stay on one side of every split. May be repeated. 'none' takes"
        " every row as independent.",
        _COLUMN,
    ),
    hold_out=(
        str | None,
        None,
        "Test on each of its values in turn, with a score for each.",
        _COLUMN,
    ),
    test=(Path | None, None, "Test on this file's rows.", {"metavar": "FILE"}),
    repeats=(int | None, None, "Of nested validation. 0 holds out one fifth, once.", {"min": 0}),
)
SEARCH = _panel(
    "The search",
    metric=(
        str | None,
        None,
        (
            "accuracy, balanced_accuracy, f1_macro, f1_weighted, kappa, mcc or roc_auc; r2, mae or"
            " rmse."
        ),
    ),
    folds=(int | None, None, "For cross-validation.", {"min": 2}),
    optimizer=(str | None, None, "pso, de, ga, gwo, ssa, bayes, boa, refine or random."),
    max_evals=(int | None, None, "How many candidates a search scores.", {"min": 1}),
    max_time=(float | None, None, "End a search after so many seconds."),
    patience=(
        int | None,
        None,
        "End a search after so many generations without a gain.",
        {"min": 1},
    ),
    seed=(int, 0, "For the splits and the searches.", {"min": 0, "max": 2**31}),
)
OVERWRITE = _panel("Results", overwrite=(bool, False, "Replace results that are already there."))
RESULTS = [
    *_panel(
        "Results", out=(Path | None, None, "A folder for the report, tables, figures and model.")
    ),
    *OVERWRITE,
    *_panel("Results", resume=(bool, False, "Go on from the checkpoint, if there is one.")),
]
HARDWARE = _panel(
    "Hardware",
    device=(str, "auto", "auto, cpu, cuda or cuda:N."),
    trainer=(str, "auto", "auto, native or cuml."),
    memory_limit=(int | None, None, "Such as 6GiB. By default, half of what is free.", _SIZE),
    device_memory_limit=(int | None, None, "The same for a card.", _SIZE),
)
CLUSTER = _panel(
    "Hardware",
    scheduler=(str | None, None, "Run on this Dask scheduler's workers.", {"metavar": "ADDRESS"}),
)
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


def takes(*panels: list[inspect.Parameter]) -> Callable[[Any], Any]:
    """Give a command some shared options, which arrive in its ``**options``."""

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        every = [*own, *(parameter for panel in panels for parameter in panel)]
        command.__signature__ = inspect.Signature(every)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return command

    return decorate


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Return a command's options as the fields of ``gpusvm.studies.Options``."""
    given = {name: value for name, value in options.items() if value is not None}
    if reading := {one.name: given.pop(one.name) for one in READING if one.name in given}:
        given["reading"] = reading
    if text := given.pop("thresholds", None):
        try:
            parts = (
                text.replace(",", ".").split(";") if ";" in text else text.replace(",", " ").split()
            )
            given["thresholds"] = [float(part) for part in parts]
        except ValueError:
            raise ValueError(
                f"--thresholds takes numbers, such as 14.7,18.1; got {text!r}."
            ) from None
    return given
