"""Decides what the independent unit is: what a score must be on new instances of, and why.

The options decide if they are given. Otherwise the evidence does, in this order: a trial's
environments, a column that names groups, and copies of a row. If the target also drifts along a
date, the units are taken in order of time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from gpusvm.studies.options import Options
from gpusvm.tables.model import Schema
from gpusvm.tables.names import find_name
from gpusvm.tables.roles import COUNTER, Dataset, as_text, is_numeric, named_columns

from .copies import exact_copies, near_copies
from .dates import drifts, in_order, read_dates
from .environments import Layout, find_layout
from .factors import Factor, Response, find_factors, level_means, response_of
from .labels import Labels, count, crosses, is_nested, join, number

LEFT_OUT = "follows the environment (left out)"
MOST_HELD_OUT = 200


@dataclass(frozen=True)
class Units:
    """No split has one of ``labels``, or one of any of ``crossed``, on both sides."""

    labels: Labels
    finer: Labels  # smaller units, for where too few of those are left to split
    held_out: str  # such as "new samples"
    reason: str  # in sentences
    order: Literal["random", "each", "forward"] = "random"  # for "forward", labels ascend in time
    crossed: Sequence[Labels] = ()
    columns: Sequence[str] = ()  # that name the units
    roles: dict[str, str] = field(default_factory=dict)  # of columns that thus are no features
    places: pd.Series | None = None  # environments, or values that are held out, by their names

    def beside(self, test: pd.DataFrame, copies: Labels, name: str) -> Self:
        """Add the rows of a test file, whose units are its own."""
        finer = self.finer.max() + 1 + copies
        labels = copies
        for column in [one for one in self.columns if one in test][:1]:
            dates = read_dates(test[column]) if self.order == "forward" else None
            labels = number(as_text(test[column])) if dates is None else in_order(dates)
        reason = f"Settings were chosen on the table, for {self.held_out}. {self.reason}"
        return replace(
            self, held_out=f"the rows of {name}", reason=reason, places=None,
            labels=np.r_[self.labels, self.labels.max() + 1 + labels],
            finer=np.r_[self.finer, finer],
            crossed=[np.r_[own, own.max() + 1 + copies] for own in self.crossed],
        )  # fmt: skip


def given_groups(table: pd.DataFrame, options: Options) -> list[str] | None:
    """Return the columns that --group names: none at all for "none", and None without it."""
    names = list(options.group or ())
    if "none" in names and "none" not in table:
        if len(names) > 1:
            raise ValueError("--group none turns grouping off, so it takes no other --group.")
        return []
    return list(dict.fromkeys(named_columns(table, names))) or None


def _quoted(names: Sequence[str]) -> str:
    return " and ".join(map(repr, names))


def _also(units: Units, other: Labels) -> Units:
    """Keep more rows together: in the same units, or where that leaves too few, across them."""
    if crosses(units.labels, other):
        return replace(units, crossed=[*units.crossed, other])
    return replace(units, labels=join(units.labels, other))


def _samples(data: Dataset, classifies: bool, profile: Sequence[str]) -> Units:
    features = data.features
    X = Schema.of(features).encode(features)
    exact = number(exact_copies(X, data.target))
    if profile:
        exact = join(exact, exact_copies(X[:, features.columns.get_indexer(profile)], data.target))
    labels = join(exact, near_copies(features, number(data.target) if classifies else None))
    n_rows, kind = len(labels), "copies" if count(labels) == count(exact) else "near copies"
    reason = (
        f"The {n_rows:,} rows are {count(labels):,} samples, as some are {kind} of others."
        if count(labels) < n_rows
        else "The rows show no sign of replicates, groups or drift."
    )
    return Units(labels, labels, "new samples", reason)


def _grouped(samples: Units, columns: dict[str, Labels], reason: str) -> Units:
    first, *others = columns.values()
    held_out = f"new values of {_quoted(list(columns))}"
    roles = dict.fromkeys(columns, "group")
    units = Units(first, samples.labels, held_out, reason, columns=list(columns), roles=roles)
    for other in others:
        units = _also(units, other)
    if count(samples.labels) == len(first) or crosses(units.labels, samples.labels):
        return units
    joined = join(units.labels, samples.labels)
    if count(joined) < count(units.labels):
        reason += (
            f" Groups that share a copy of a row count as one, which leaves {count(joined):,}."
        )
    return replace(units, labels=joined, reason=reason)


def _named_groups(factors: list[Factor], samples: Units, declared: list[str]) -> Units | None:
    fixing = [one for one in factors if one.name not in declared and one.fixes_target()]
    named = [one for one in factors if one.is_repeated_name]
    # Words name things more surely than numbers, which may be a field's rows or columns.
    if not (found := fixing or named):
        return None
    best = min(found, key=lambda one: (not one.is_text, -one.n_levels))
    others = [
        one
        for one in fixing + named
        if not crosses(best.labels, one.labels)
        or (one.is_text and one.share > 0)
        or any(one is other for other in fixing)
    ]
    chosen = {one.name: one for one in [best, *others]}
    n_rows, why = len(best.labels), "repeats, so it marks replicates"
    if fixing:
        why = f"nearly fixes the target ({best.share:.0%} of its variance), so it is a group"
    what = f"The stem of {best.name!r}" if best.role == "stem" else f"Column {best.name!r}"
    reason = f"{what} {why}: it has {best.n_levels:,} values in {n_rows:,} rows."
    units = _grouped(samples, {name: one.labels for name, one in chosen.items()}, reason)
    # A measurement of each group, such as a subject's weight, still tells something of a new one.
    names = [name for name, one in chosen.items() if one.is_text or one.is_whole]
    return replace(units, roles=dict.fromkeys(names, "group"))


def _environments(layout: Layout, factors: list[Factor], samples: Units, kept: list[str]) -> Units:
    places, entries, wider = layout
    reason = (
        f"The table is a trial of {entries.n_levels:,} values of {entries.name!r} over"
        f" {places.n_levels:,} of {_quoted(places.columns)}, which account for {places.share:.0%}"
        f" of the target's variance."
    )
    if wider.n_levels < places.n_levels:
        reason += (
            f" The {wider.n_levels:,} values of {wider.name!r} account for {wider.share:.0%}, so"
            " each of those is held out whole."
        )
    reason += f" One value of {entries.name!r} may be on both sides of a split."
    roles = {
        one.name: LEFT_OUT
        for one in factors
        if one.role in ("number", "category") and one.name not in kept
        if one.is_text or one.is_years
        if is_nested(places.labels, one.labels) or is_nested(one.labels, places.labels)
    }
    roles |= dict.fromkeys([*places.columns, *wider.columns], "environment")
    finer = samples.labels
    if entries.role != "category" and entries.name not in kept:
        roles[entries.name] = "group"
        finer = _grouped(samples, {entries.name: entries.labels}, "").labels
    return Units(
        wider.labels, finer, "new environments", reason, columns=wider.columns, roles=roles,
        places=as_text(places.values).rename(places.name),
    )  # fmt: skip


def _in_time(units: Units, name: str, dates: pd.Series, response: Response) -> Units | None:
    """Return the same units in order of time, if the target drifts."""
    steps, crossed = in_order(dates), list(units.crossed)
    if crosses(steps, units.labels):
        crossed.append(units.labels)
    else:
        joined = join(steps, units.labels)
        middles = level_means(joined, steps[:, None].astype(float))[:, 0]
        steps = np.argsort(np.argsort(middles, kind="stable"))[joined]
    if not drifts(steps, response):
        return None
    reason = f"The target drifts along {name!r}, so each model is tested on rows that came later."
    held_out = "later dates"
    if count(units.labels) < len(steps):
        held_out += f" and {units.held_out}" if units.columns else ""
        reason += f" {units.reason}"
    return replace(
        units, labels=steps, held_out=held_out, reason=reason, order="forward", crossed=crossed,
        columns=[name, *units.columns], roles=units.roles | {name: "date"},
    )  # fmt: skip


def _from_evidence(data: Dataset, options: Options, classifies: bool, samples: Units) -> Units:
    skipped = [
        name for name, role in data.roles.items() if role in ("target", "one study for each")
    ]
    table, response = data.table.drop(columns=skipped), response_of(data.target, classifies)
    declared = named_columns(data.table, options.numeric)
    dates = {
        str(name): found
        for name, column in table.items()
        if name not in declared and (found := read_dates(column)) is not None
    }
    factors = find_factors(table, data.roles, response)
    undated = [one for one in factors if one.name not in dates or one.is_years]
    if layout := find_layout(undated, declared):
        units = _environments(layout, factors, samples, declared)
    else:
        units = _named_groups(undated, samples, declared) or samples
    for name, own in dates.items():
        if forward := _in_time(units, name, own, response):
            return forward
    # Without a drift, the rows of one date may still be one batch.
    dated = [one for one in factors if one.name in dates]
    return (_named_groups(dated, samples, declared) or units) if units is samples else units


def _each_value(column: pd.Series, rest: Units, groups: list[Labels]) -> Units:
    name, names = str(column.name), as_text(column)
    if names.hasnans:
        raise ValueError(
            f"--hold-out needs a {name!r} in every row; row {names.isna().idxmax()} has none."
        )
    if not 2 <= names.nunique() <= MOST_HELD_OUT:
        raise ValueError(
            f"--hold-out takes a column of 2 to {MOST_HELD_OUT} values, and {name!r} has"
            f" {names.nunique():,}. With many, use --group."
        )
    labels = number(column if is_numeric(column) else names)
    reason = f"--hold-out asked for each of its {count(labels)} values in turn."
    reason += f" {rest.reason}" if groups else ""
    finer = rest.finer if is_nested(labels, rest.labels) else rest.labels
    return Units(
        labels, finer, f"each {name!r} in turn", reason,
        "each", [own for own in groups if not is_nested(own, labels)], [name],
        rest.roles | {name: "held out in turn"}, names,
    )  # fmt: skip


def _ask_about_counters(data: Dataset, units: Units) -> None:
    """Unless the units settle it, trees with three leaves each look just like days do."""
    for name, role in data.roles.items():
        column = data.table[name]
        if (
            role == COUNTER
            and name not in units.roles
            and not is_nested(number(column), units.labels)
        ):
            raise ValueError(
                f"Column {name!r} counts from {column.min():.0f} to {column.max():.0f}, with"
                f" several rows for each number. If it numbers plots, plants or the like, use"
                f" --group {name!r} or --drop {name!r}. If it is a measurement, use --numeric"
                f" {name!r}."
            )


def find_units(
    data: Dataset, options: Options, classifies: bool, profile: Sequence[str] = ()
) -> Units:
    """Rows that agree in all the columns of a ``profile`` are copies, whatever else they hold."""
    table, groups = data.table, given_groups(data.table, options)
    if groups == []:
        rows = np.arange(len(table))
        units = Units(rows, rows, "new rows", "--group none takes every row as independent.")
    else:
        units = _samples(data, classifies, profile)
    if groups:
        if single := [name for name in groups if count(number(table[name])) < 2]:
            raise ValueError(f"Column {single[0]!r} has one value, so no group can be held out.")
        reason = f"Rows that share a value of {' or '.join(map(repr, groups))} stay together."
        units = _grouped(units, {name: number(as_text(table[name])) for name in groups}, reason)
    elif groups is None:
        units = _from_evidence(data, options, classifies, units)
    if options.hold_out:
        column = table[find_name(list(table), options.hold_out)]
        units = _each_value(column, units, [units.labels, *units.crossed] if groups else [])
    _ask_about_counters(data, units)
    return units
