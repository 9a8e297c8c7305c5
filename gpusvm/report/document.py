"""What a report is made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass
class Table:
    title: str
    frame: pd.DataFrame  # a named index is shown too
    note: str = ""
    folded: bool = False  # on the page, until the reader opens it

    def flat(self) -> pd.DataFrame:
        has_names = any(self.frame.index.names)
        return self.frame.reset_index(drop=not has_names, allow_duplicates=True)


@dataclass
class Figure:
    """``draw`` fills a Matplotlib figure. It is called only when the report is written."""

    title: str
    note: str
    draw: Callable[[Any], None]


@dataclass
class Section:
    title: str
    items: list[Table | Figure | str]  # a string is a paragraph


@dataclass(repr=False)
class Report:
    """A study's results.

    Attributes
    ----------
    answer : the result in a few sentences
    summary : what ``--json`` prints
    results : a row for each candidate that was scored, as in results.csv
    model : what model.gpusvm holds, or None
    tables : every table, by its title
    parts : reports of their own, such as one for each site
    """

    title: str
    answer: list[str]
    sections: list[Section]
    summary: dict[str, Any]
    results: pd.DataFrame
    methods: list[str]
    model: Any = None
    warnings: list[str] = field(default_factory=list)
    parts: dict[str, "Report"] = field(default_factory=dict)

    def __repr__(self) -> str:
        return "\n".join([self.title, *self.answer])

    def items(self, kind: type) -> Iterator[Any]:
        return (item for one in self.sections for item in one.items if isinstance(item, kind))

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {table.title: table.frame for table in self.items(Table)}
