"""Recognises a trial: entries that are tested, by design, in several sites or seasons."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .factors import Factor
from .labels import is_nested

LEAST_ENTRIES = 8
LEAST_SHARE = 0.2  # of the target's variance, that environments account for
AS_MUCH = 0.9


class Layout(NamedTuple):
    environments: Factor
    entries: Factor
    held_out: Factor  # the environments, or wider places that differ as much


def _may_be_places(factor: Factor) -> bool:
    """Two words, or numbers such as doses, are more often treatments."""
    if factor.role == "stem" or len(factor.labels) < LEAST_ENTRIES * factor.n_levels:
        return False
    if factor.is_years:
        return True
    if factor.is_text:
        return factor.n_levels >= 3
    if factor.n_levels >= 5:
        return factor.is_whole and not factor.is_measure
    return factor.n_levels >= 3 and factor.is_count


def _may_be_entries(factor: Factor) -> bool:
    is_name = factor.is_text or (factor.is_whole and not factor.is_years and not factor.is_measure)
    return factor.n_levels >= LEAST_ENTRIES and factor.role != "stem" and is_name


def _is_designed(places: Factor, entries: Factor) -> bool:
    """Whether entries recur over places, and each place gives its entries equally many plots."""
    plots = pd.DataFrame({"place": places.labels, "entry": entries.labels}).value_counts()
    n_places = plots.groupby("entry").transform("size")
    if plots[n_places > 1].sum() < plots.sum() / 2:
        return False
    # Any measurement in whole numbers recurs, and so do a field's rows: numbers must prove more.
    are_names = (places.is_text or places.is_years) and (
        entries.is_text or entries.is_repeated_name
    )
    least = LEAST_ENTRIES if are_names else 0.8 * entries.n_levels
    if plots.groupby("place").size().median() < least:
        return False
    usual = plots.groupby("place").transform(lambda own: np.bincount(own).argmax())
    return bool(np.mean(plots == usual) >= 0.4 and np.mean(plots > usual) <= 0.1)


def find_layout(factors: list[Factor], declared: list[str]) -> Layout | None:
    """Return a trial's environments and entries. A ``declared`` measurement is no environment."""
    single = [one for one in factors if one.name not in declared and _may_be_places(one)]
    seasons = [one for one in single if one.is_years]
    pairs = [
        site.by(year) for site in single if site.share and not site.is_years for year in seasons
    ]
    places = [one for one in single + pairs if one.share >= LEAST_SHARE]
    if not places:
        return None
    every = sorted(
        filter(_may_be_entries, factors), key=lambda one: (not one.is_text, -one.n_levels)
    )
    for finest in sorted(places, key=lambda one: (-one.n_levels, len(one.columns), -one.share)):
        for entries in every:
            if entries.name not in finest.columns and _is_designed(finest, entries):
                # If sites differ as much as their seasons do, a known site is no new environment.
                wider = [
                    one
                    for one in places
                    if one.share >= AS_MUCH * finest.share and is_nested(finest.labels, one.labels)
                ]
                return Layout(finest, entries, min(wider, key=lambda one: one.n_levels))
    return None
