"""Weighs the evidence that a column names things, such as subjects, lines or sites."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from gpusvm.tables.roles import as_text, is_identifier, is_numeric

from .labels import Labels, cells, number

type Response = NDArray[np.float64]  # a column of numbers, or a column of 0 and 1 for each class

MANY_LEVELS = 10
NEARLY = 0.75  # of a number's variance
NEARLY_CLASSES = 0.6  # which is left when a tenth of the rows differ from their group's class
BY_CHANCE = 1e-3
_SUFFIX = re.compile(r"[\W_]+[^\W_]*\W*$|(?<=\d)[^\W\d_]+\d*$")


def response_of(target: pd.Series, classifies: bool) -> Response:
    if classifies:
        codes = number(target)
        return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)
    return target.to_numpy(float)[:, None]


def level_means(labels: Labels, response: Response) -> Response:
    sums = np.column_stack([np.bincount(labels, column) for column in response.T])
    return sums / np.bincount(labels)[:, None]


def explained(labels: Labels, response: Response) -> float:
    """Return the share of the variance that lies between levels, or 0 if chance explains it."""
    n, k, total = len(labels), labels.max() + 1, np.sum((response - response.mean(axis=0)) ** 2)
    if not 1 < k < n or not total:
        return 0.0
    within = np.sum((response - level_means(labels, response)[labels]) ** 2) / total
    ratio = (1 - within) / (k - 1) / max(within / (n - k), 1e-300)
    is_real = stats.f.sf(ratio, k - 1, n - k) < BY_CHANCE
    return float(1 - within * (n - 1) / (n - k)) if is_real else 0.0


def smoothness(series: Response) -> float:
    """Return how alike neighbours are, from von Neumann's ratio: about 0 by chance, at most 1."""
    total = np.sum((series - series.mean(axis=0)) ** 2)
    return float(1 - np.sum(np.diff(series, axis=0) ** 2) / (2 * total)) if total else 0.0


@dataclass
class Factor:
    """A column whose values repeat, beside the target."""

    columns: list[str]
    values: pd.Series
    role: str  # from the column alone
    response: Response

    @property
    def name(self) -> str:
        return " and ".join(self.columns)

    @cached_property
    def labels(self) -> Labels:
        return number(self.values)

    @cached_property
    def sizes(self) -> Labels:
        return np.bincount(self.labels)

    @cached_property
    def share(self) -> float:
        return explained(self.labels, self.response)

    @property
    def n_levels(self) -> int:
        return len(self.sizes)

    @property
    def is_text(self) -> bool:
        return not is_numeric(self.values)

    @property
    def is_whole(self) -> bool:
        return not self.is_text and bool((self.values.dropna() % 1 == 0).all())

    @property
    def is_years(self) -> bool:
        return self.is_whole and bool(self.values.dropna().between(1850, 2100).all())

    @property
    def is_count(self) -> bool:
        """Whether it runs from 0 or 1 without a gap, as codes do."""
        least, span = self.values.min(), self.values.max() - self.values.min()
        return self.is_whole and least in (0, 1) and span + 1 == self.values.nunique()

    @property
    def is_measure(self) -> bool:
        """Whether near values have alike targets, as those of a dose do and a subject's do not."""
        if self.is_text or self.role.startswith("identifier"):
            return False
        return smoothness(level_means(self.labels, self.response)) > 0.4

    @property
    def is_repeated_name(self) -> bool:
        """One value in over a fifth of the rows is no line or plot, but such as a remark."""
        return self.role.startswith("identifier") and 5 * int(self.sizes.max()) <= len(self.labels)

    def fixes_target(self) -> bool:
        """Whether it has many levels, and a row's level nearly tells its target."""
        n_classes = self.response.shape[1]
        is_many = self.n_levels >= max(MANY_LEVELS, 2 * n_classes)
        if not is_many or 2 * self.sizes[self.sizes > 1].sum() < len(self.labels):
            return False
        if self.share < (NEARLY_CLASSES if n_classes > 1 else NEARLY):
            return False
        return not self.is_measure or (n_classes > 1 and self._numbers_subjects())

    def _numbers_subjects(self) -> bool:
        """Subjects that are numbered class by class each have a run of rows, all of one length."""
        n_runs = np.count_nonzero(np.diff(self.labels)) + 1
        steps = np.diff(np.unique(self.values))
        is_regular = n_runs == self.n_levels and np.ptp(self.sizes) == 0
        return bool(is_regular and self.share == 1 and self.is_whole and np.median(steps) == 1)

    def by(self, other: Self) -> "Factor":
        """Return the combinations of two columns, such as each site in each year."""
        names = as_text(self.values) + " " + as_text(other.values)
        labels = pd.Series(cells(self.labels, other.labels), names.index)
        names = names.where(names.notna(), labels.astype(str))
        return Factor([*self.columns, *other.columns], names, "", self.response)


def find_factors(table: pd.DataFrame, roles: dict[str, str], response: Response) -> list[Factor]:
    """Return the columns whose values repeat. A name such as S12_b stands for its stem too."""
    found = []
    for name, column in table.items():
        role = roles[str(name)]
        values: Any = column if is_numeric(column) and role != "category" else as_text(column)
        n_values = values.nunique()
        if role == "dropped" and is_identifier(column):  # it is no feature, but it is evidence
            role = "identifier"
        if n_values == values.count() and not is_numeric(values):
            values, role = values.str.replace(_SUFFIX, "", regex=True), "stem"
            n_values = values.nunique()
        is_few = role.startswith("identifier") or n_values <= 0.75 * values.count()
        if is_few and 1 < n_values < values.count():
            found.append(Factor([str(name)], values, role, response))
    return found
