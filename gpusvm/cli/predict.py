"""The ``predict`` command: a table in, and the same rows out with their predictions."""

import io
import sys
from math import isnan
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from gpusvm.devices import Limits
from gpusvm.engine.placement import devices_used
from gpusvm.report.document import Table
from gpusvm.report.sheets import write_csv, write_workbook
from gpusvm.storage.drafts import replacing
from gpusvm.storage.files import load
from gpusvm.tables.joining import join_markers
from gpusvm.tables.model import Schema, TableModel
from gpusvm.tables.names import printable
from gpusvm.tables.rereading import read_alike

from .output import answer, say


def _as_table_model(model: Any, table: pd.DataFrame) -> TableModel:
    """A model that was saved from Python knows at most the names of its columns."""
    if isinstance(model, TableModel):
        return model
    if not hasattr(model, "predict"):
        raise ValueError(f"The file holds a {type(model).__name__}, which cannot predict.")
    if not (names := list(getattr(model, "feature_names_in_", ()))):
        if table.shape[1] != model.n_features_in_:
            raise ValueError(
                f"The model was fitted without column names, so the table must have just its "
                f"{model.n_features_in_} features, in order. It has {table.shape[1]} columns."
            )
        names = list(table)
    return TableModel(model, Schema(names, {}, {}), "target")


def _score(
    model: TableModel, table: pd.DataFrame, predicted: pd.Series
) -> tuple[dict[str, Any], str]:
    """Return the keys for ``--json`` and a sentence, if the table has the target."""
    if not Schema([model.target], {}, {}).match(table.columns):
        return {}, ""
    from gpusvm.tables.scoring import score_table  # which other tables need not wait for

    if (found := score_table(model, table, predicted)) is None:
        return {}, ""
    (value, low, high), rows = found.estimate, f"{found.n_rows:,} rows that have {model.target!r}"
    figures = {
        "metric": found.metric,
        "score": value,
        "score_interval": [low, high],
        "n_scored": found.n_rows,
    }
    if isnan(value):
        return figures, f"The {rows} can have no {found.metric}: they lack a class, or do not vary."
    interval = (
        "" if isnan(low) else f" (95% interval {low:.4f} to {high:.4f}, counting {found.counted})"
    )
    return figures, (
        f"On the {rows}, {found.metric} is {value:.4f}{interval}. That is a test only if the model"
        " was not fitted to them."
    )


def predict_file(
    path: Path, file: Path, out: Path | None, markers: Path | None, as_json: bool, overwrite: bool,
    reading: dict[str, Any], **limits: Any,
) -> None:  # fmt: skip
    started = perf_counter()
    if out and out.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"--out must name a .csv or .xlsx file; got {out}.")
    if out and out.exists() and (not overwrite or out.samefile(file)):
        raise FileExistsError(
            f"{out} exists. Choose another name" + ("." if overwrite else ", or use --overwrite.")
        )
    model = load(path / "model.gpusvm" if path.is_dir() else path)
    schema = model.schema if isinstance(model, TableModel) else Schema([], {}, {})
    table = read_alike(file, schema, reading)
    if markers:
        shared = {n: value for n, value in reading.items() if n in ("encoding", "missing")}
        table, _ = join_markers(table, read_alike(markers, schema, shared), None)
    with Limits(**limits).applied(), devices_used() as used:
        model = _as_table_model(model, table)
        found = model.annotate(table)
        figures, sentence = _score(model, table, found.iloc[:, -2])
    found.insert(0, "row", found.index, allow_duplicates=True)
    if out:
        with replacing(out) as draft:
            if out.suffix.lower() == ".xlsx":
                write_workbook([Table("predictions", found)], draft)
            else:
                write_csv(found, draft)
    device = ", ".join(used)
    say(f"Predicted {len(found):,} rows on {device}" + (f", into {out}." if out else "."))
    if sentence:
        say(sentence)
    if as_json:
        rows = figures | {
            "predictions": found.iloc[:, -2].tolist(),
            "notes": found.iloc[:, -1].tolist(),
        }
        answer(
            rows | {"n_rows": len(found), "device": device, "seconds": perf_counter() - started},
            str,
            True,
        )
    elif not out and sys.stdout.isatty():
        write_csv(found, text := io.BytesIO())
        sys.stdout.buffer.write(printable(text.getvalue().decode().replace("\r\n", "\n")).encode())
    elif not out:
        write_csv(found, sys.stdout.buffer)  # as UTF-8, whatever the locale
