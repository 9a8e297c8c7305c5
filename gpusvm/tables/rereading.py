"""Reads a new file as a model's training table was read."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from .model import Schema
from .origin import Origin
from .reading import WORKBOOKS, read_file


def read_alike(path: Path, schema: Schema, given: dict[str, Any]) -> pd.DataFrame:
    """Return the rows, indexed by their numbers in the file.

    The training table's words for "missing" always hold. Its other options describe a layout,
    which the new file need not share, so they apply if the model's columns are not found without.
    """
    remembered = schema.reading or {}
    usual = Origin(separator=remembered.get("separator"), decimal=remembered.get("decimal"))
    earlier = dict(remembered.get("options", {}))
    if path.suffix.lower() not in WORKBOOKS:
        earlier.pop("sheet", None)
    given = {name: value for name, value in given.items() if value is not False}
    given["missing"] = [*earlier.get("missing", ()), *given.get("missing", ())]

    found, errors = [], []
    for options in [given] + [earlier | given] * bool(earlier.keys() - given.keys()):
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            try:
                table = read_file(path, usual, **options)
            except ValueError as error:
                errors.append(error)
                continue
        found.append((len(schema.match(table.columns)), table, said))
        if found[-1][0] == len(schema.names):
            break
    count, table, said = max(found, key=lambda one: one[0], default=(0, None, []))
    if table is None or (errors and not count):
        causes = dict.fromkeys(map(str, errors))
        raise ValueError(" With the options of the training table: ".join(causes))
    for warning in said:
        warnings.warn(warning.message, stacklevel=2)
    return table
