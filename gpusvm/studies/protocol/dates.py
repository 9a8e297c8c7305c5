"""Finds columns of dates, and tells whether the target drifts along them."""

import re
import warnings
from datetime import date

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format
from scipy.stats import rankdata

from gpusvm.tables.roles import is_numeric

from .factors import Response, explained, level_means, smoothness
from .labels import Labels, count, number

LEAST_DATES, N_PERIODS = 8, 20
CLEAR = 2.6  # standard errors: about one table in a hundred passes by chance
LEAST_SHARE = 0.2  # of the variance, where there are too few dates to show a drift
_DATE = re.compile(r"\d{1,4}([-/.])\w{1,9}\1\d{2,4}|\d{4}-\d\d$|(\d+ )?[^\W\d]{3,9}\.? \d.*\d\d")
_SHORT_YEARS = "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%m-%y", "%d-%b-%y"


def _from_text(column: pd.Series) -> pd.Series | None:
    """Of the formats that fit, take that under which the file jumps about the least."""
    first = str(column.dropna().iloc[0])
    if not _DATE.match(first):
        return None
    with warnings.catch_warnings(action="ignore"):  # of a guess against the order that was asked
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
    readings = [
        pd.to_datetime(column.astype("string"), format=form, errors="coerce", utc=True)
        for form in dict.fromkeys(["ISO8601", *filter(None, guesses), *_SHORT_YEARS])
        if "%Y-%d" not in form
    ]
    best = min(readings, key=lambda one: (-one.count(), one.dropna().diff().abs().mean()))
    return best if best.count() >= 0.9 * column.count() else None


def read_dates(column: pd.Series) -> pd.Series | None:
    """Return a column's dates, or years, if that is what it holds."""
    if column.dtype.kind == "M":
        return column
    if not column.count():
        return None
    first = column.dropna().iloc[0]
    if isinstance(first, date):
        return pd.to_datetime(column, errors="coerce", utc=True)
    if not is_numeric(column):
        return _from_text(column)
    if not 1850 <= first <= 21001231 or ((known := column.dropna()) % 1).any():
        return None
    if known.between(18500101, 21001231).all():
        found = pd.to_datetime(
            column.astype("Int64").astype("string"), format="%Y%m%d", errors="coerce"
        )
        return found if found.count() == len(known) else None
    # A measurement can look like years, but the file does not follow it.
    follows = max(np.mean(np.diff(known) >= 0), np.mean(np.diff(known) <= 0)) >= 0.85
    is_years = known.between(1850, 2100).all() and known.nunique() >= LEAST_DATES
    return column if is_years and follows else None


def in_order(dates: pd.Series) -> Labels:
    """Number rows by their dates. Those without one come first, so that they are never tested."""
    return number(pd.factorize(dates, sort=True)[0])


def drifts(steps: Labels, response: Response) -> bool:
    """Whether targets that are near in time are alike. ``steps`` numbers the rows in time."""
    if (n := count(steps)) < LEAST_DATES:
        return n >= 3 and explained(steps, response) >= LEAST_SHARE
    series = level_means(steps, rankdata(response, axis=0) if response.shape[1] == 1 else response)
    # A slow drift under much noise shows only in the means of longer periods.
    periods = level_means(np.arange(n) * min(n, N_PERIODS) // n, series)
    return any(
        smoothness(own) > max(0.1, CLEAR * np.sqrt((len(own) - 2) / (len(own) ** 2 - 1)))
        for own in (series, periods)
    )
