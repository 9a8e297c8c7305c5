"""The commands. Heavy imports wait until one runs, so that help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import (
    CLUSTER,
    COLUMNS,
    HARDWARE,
    HELD_OUT,
    OVERWRITE,
    READING,
    RESULTS,
    SEARCH,
    Command,
    Json,
    keywords,
    takes,
)
from .output import answer, plain_messages, run_workflow

app = typer.Typer(
    help="Fast hyperparameter searches for support vector machines.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_show_locals=False,
)
File = Annotated[Path, typer.Argument(help="CSV, TSV, Excel, Parquet, ARFF or LIBSVM.")]
Target = Annotated[str, typer.Option(help="The column to predict.", metavar="COLUMN")]
Study = StrEnum("Study", "kernels baselines spectra fuzzy markers")


@app.command(cls=Command)
@takes(COLUMNS, HELD_OUT, SEARCH, RESULTS, READING, HARDWARE, CLUSTER)
def tune(
    file: File,
    target: Target,
    kernel: Annotated[str, typer.Option(help="rbf, linear, poly, sigmoid or hybrid.")] = "rbf",
    as_json: Json = False,
    **options: Any,
) -> None:
    """Tune an SVM on a table, and test it on held-out rows."""
    own = {"kernel": kernel, "brief": options["out"] is None}
    run_workflow("tune", (file, target), options | own, as_json)


@app.command(cls=Command)
@takes(COLUMNS, HELD_OUT, SEARCH, RESULTS, READING, HARDWARE, CLUSTER)
def study(
    name: Annotated[Study, typer.Argument(help="Which published workflow.")],
    file: File,
    target: Target,
    as_published: Annotated[
        bool,
        typer.Option(
            "--as-published",
            help="Add the publication's own protocol, to see how much it flatters.",
        ),
    ] = False,
    published_budgets: Annotated[
        bool,
        typer.Option(
            "--published-budgets",
            help="Search as long as the publication did. This can take hours.",
        ),
    ] = False,
    extras: Annotated[
        bool,
        typer.Option(
            "--extras", help="kernels: add two tuners, tune every kernel, and run the baselines."
        ),
    ] = False,
    markers: Annotated[
        str | None,
        typer.Option(help="markers: a second file to join on the group, or the marker columns."),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            help="markers: repeat the study for each value of this column.", metavar="COLUMN"
        ),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run a published study's whole workflow on a table, and write a report."""
    own = {"extras": (extras, "kernels"), "markers": (markers, "markers"), "by": (by, "markers")}
    for option, (value, owner) in own.items():
        if value and name != owner:
            raise typer.BadParameter(f"--{option} belongs to the {owner} study.")
    if options["out"] is None:
        raise typer.BadParameter("A study needs a folder for its report: --out DIR.")
    options |= {option: value for option, (value, _) in own.items() if value}
    options |= {"as_published": as_published, "published_budgets": published_budgets}
    run_workflow(name.value, (file, target), options, as_json)


@app.command(cls=Command)
@takes(RESULTS, HARDWARE, CLUSTER)
def suite(
    file: Annotated[
        Path, typer.Argument(help="A TOML file of data sets, models, optimisers and seeds.")
    ],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run data sets x models x optimisers x seeds on shared folds, and rank the methods."""
    run_workflow(
        "suite", (file,), options | {"out": options["out"] or Path(f"{file.stem}-results")}, as_json
    )


@app.command(cls=Command)
@takes(OVERWRITE, READING, HARDWARE)
def predict(
    model: Annotated[Path, typer.Argument(help="A model.gpusvm, or the folder that has one.")],
    file: File,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .xlsx file. By default, CSV on standard output.")
    ] = None,
    markers: Annotated[
        Path | None, typer.Option(help="A second file, joined on the column that both have.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score a new table with a saved model."""
    with plain_messages():
        from .predict import predict_file

        predict_file(model, file, out, markers, as_json, **keywords(options))


@app.command(cls=Command)
@takes(HARDWARE)
def demo(as_json: Json = False, **options: Any) -> None:
    """Tune on handwritten digits, and time the same search in scikit-learn."""
    with plain_messages():
        from .demo import describe, run_demo

        answer(run_demo(**options), describe, as_json)


@app.command(cls=Command)
def doctor(as_json: Json = False) -> None:
    """Show the versions, cores and cards in use, and how to install what is missing."""
    with plain_messages():
        from .doctor import describe, examine

        answer(examine(), describe, as_json)
