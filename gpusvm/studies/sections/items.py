"""What a section is made of."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gpusvm.report.document import Figure, Table

type Items = list[Table | Figure | str]

ASIDE = "Held-out scores describe; they took no part in the choice."


def table_of(title: str, note: str, rows: Mapping[Any, Any], index: str | list[str]) -> Table:
    """Return a table that has a row for each key."""
    frame = pd.DataFrame(list(rows.values()), pd.Index(list(rows)))
    return Table(title, frame.rename_axis(index), note)


def settings(params: Mapping[str, Any]) -> str:
    shown = {n: f"{v:.4g}" if isinstance(v, float) else str(v) for n, v in params.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items())
