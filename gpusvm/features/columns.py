"""Reads mixed columns, with categories and missing values, as numbers or as bins."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d

from gpusvm.parameters import check_choice

FEW = 10  # whole numbers with no more distinct values than this are taken for codes


class Columns(NamedTuple):
    values: NDArray[np.float64]  # (n_rows, n_columns); a category is its index; NaN is missing
    is_category: NDArray[np.bool_]

    def binned(self, n_bins: int) -> NDArray[np.int32]:
        """Return levels, (n_columns, n_rows): categories or quantile bins, then missing."""
        levels = np.empty(self.values.shape[::-1], np.int32)
        ordered = np.sort(self.values.T, axis=1)
        for j, (column, count) in enumerate(
            zip(self.values.T, (ordered == ordered).sum(axis=1), strict=True)
        ):
            known = ordered[j, :count]
            edges = np.unique(known)
            if len(edges) > n_bins and not self.is_category[j]:  # equal values share a bin
                edges = np.unique(known[-(-count * np.arange(1, n_bins + 1) // n_bins) - 1])
            levels[j] = np.searchsorted(edges, column)  # NaN sorts last
        return levels


def _as_numbers(column: Any) -> tuple[NDArray[np.float64], bool]:
    """Return a column's numbers, or else the index of each of its categories."""
    column = pd.Series(column).infer_objects()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan), False
    numbers = pd.to_numeric(column, errors="coerce") if column.dtype == object else None
    if (
        numbers is not None
        and not column.map(type).eq(str).any()
        and numbers.count() == column.count()
    ):
        return numbers.to_numpy(float, na_value=np.nan), False  # numbers, with None for missing
    codes = pd.factorize(column.astype(str).where(column.notna()), sort=True)[0]
    return np.where(codes < 0, np.nan, codes), True


def _are_codes(values: NDArray[np.float64], most: float) -> NDArray[np.bool_]:
    ordered = np.sort(values, axis=0)
    n_distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    return ~(ordered != np.floor(ordered)).any(axis=0, where=ordered == ordered) & (
        n_distinct <= most
    )


def read_columns(X: Any, checked: NDArray[Any], categorical: Any) -> Columns:
    """``checked`` is X as an array. ``categorical`` is "auto", a flag, a mask, indices or names."""
    names = list(getattr(X, "columns", ()))
    is_text = np.array(
        [isinstance(kind, pd.CategoricalDtype) for kind in getattr(X, "dtypes", checked[0])]
    )
    if checked.dtype.kind in "biuf":
        values = checked.astype(float)
    else:
        numbers, found = zip(*map(_as_numbers, checked.T), strict=True)
        values, is_text = np.column_stack(numbers), is_text | found
    if np.isinf(values).any():
        raise ValueError("Input X contains infinity.")
    if isinstance(categorical, str):
        check_choice("categorical", categorical, "auto")
        return Columns(values, is_text | _are_codes(values, FEW))
    chosen = np.full(len(is_text), categorical is True)
    if not isinstance(categorical, bool) and len(categorical):
        try:
            chosen[[names.index(c) if isinstance(c, str) else c for c in categorical]] = True
        except (ValueError, IndexError) as error:
            raise ValueError(f"categorical names a column that X does not have: {error}") from None
    return Columns(values, is_text | chosen)


def read_target(y: Any, task: str) -> Columns:
    """Return y as one column. "auto" takes text, or few whole numbers, for classes."""
    check_choice("task", task, "auto", "classification", "regression")
    values, is_text = _as_numbers(column_or_1d(y, warn=True))
    values = check_array(values[:, None], input_name="y")
    if is_text and task == "regression":
        raise ValueError("task='regression' needs numbers in y.")
    few = _are_codes(values, max(FEW, 2 * np.sqrt(len(values))))[0]
    is_classes = task == "classification" or (task == "auto" and (is_text or few))
    if np.ptp(values) == 0:
        raise ValueError("y has only one class or value, so no feature can tell anything about it.")
    if is_classes:
        values = np.unique(values, return_inverse=True)[1].reshape(-1, 1).astype(float)
    return Columns(values, np.array([is_classes]))
