"""Finds a column, or a pair of them, from which the target can simply be read."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from .names import listed
from .roles import is_numeric

MOST_ROWS, MOST_PAIRED = 2000, 40  # that are looked at; the paired columns are the most telling
LEAST_R2, LEAST_ACCURACY = 0.98, 0.99
OPERATIONS = {"product": np.multiply, "ratio": np.divide, "sum": np.add, "difference": np.subtract}


def _r2(values: NDArray[Any], y: NDArray[Any]) -> NDArray[np.float64]:
    """Return each column's squared correlation with y, over the rows where it is known."""
    known = np.isfinite(values)
    n, x = known.sum(axis=0), np.where(known, values, 0)
    x, y = (x - x.sum(axis=0) / n) * known, (y[:, None] - y @ known / n) * known
    found = (x * y).sum(axis=0) ** 2 / ((x * x).sum(axis=0) * (y * y).sum(axis=0))
    return np.nan_to_num(found) * (n >= max(10, len(known) / 2))


def _is_nearly_all(right: Any, labels: NDArray[Any]) -> Any:
    """Count the errors against those of always naming the commonest class."""
    errors, guessing = len(labels) - right, len(labels) - int(np.bincount(labels).max())
    return errors <= 2 * (1 - LEAST_ACCURACY) * min(guessing, len(labels) / 2)


def _cuts_classes(values: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float64]:
    """Return, for each column, about how well thresholds on it give the classes: 1 if they do."""
    ordered, k = labels[np.argsort(values, axis=0, kind="stable")], labels.max() + 1
    merit = 1 - ((np.diff(ordered, axis=0) != 0).sum(axis=0) - k + 1) / len(labels)
    found = np.minimum(merit, LEAST_ACCURACY - 0.01)
    for j in np.flatnonzero(merit > 0.95)[:50]:  # sorted rows would pass by their order alone
        column = np.nan_to_num(values[:, [j]], nan=-1e30).clip(-1e30, 1e30)
        tree = DecisionTreeClassifier(max_leaf_nodes=int(k), random_state=0).fit(column, labels)
        if _is_nearly_all((tree.predict(column) == labels).sum(), labels):
            found[j] = 1
    return found


def _looks_up(codes: NDArray[Any], y: NDArray[Any], classifies: bool) -> bool:
    """Whether the other rows with a row's code tell its target."""
    if classifies:
        table = np.zeros((codes.max() + 1, y.max() + 1))
        np.add.at(table, (codes, y), 1)
        others = table[codes] - np.eye(y.max() + 1)[y]
        return bool(_is_nearly_all(((others.argmax(axis=1) == y) & others.any(axis=1)).sum(), y))
    counts, sums = np.bincount(codes)[codes], np.bincount(codes, y)[codes]
    others = np.where(counts > 1, (sums - y) / np.maximum(counts - 1, 1), y.mean())
    return bool(np.mean((y - others) ** 2) <= (1 - LEAST_R2) * y.var())


def _among_numbers(numbers: pd.DataFrame, y: NDArray[Any], classifies: bool) -> list[str]:
    merit, least = (_cuts_classes, LEAST_ACCURACY) if classifies else (_r2, LEAST_R2)
    alone = merit(numbers.to_numpy(), y)
    if (alone >= least).any():
        return [f"{listed(numbers.columns[alone >= least].tolist())} alone"]
    chosen = np.sort(np.argsort(-alone, kind="stable")[:MOST_PAIRED])
    names, values, found = numbers.columns[chosen], numbers.to_numpy()[:, chosen], []
    for word, operation in OPERATIONS.items():
        first, second = np.triu_indices(len(chosen), 1)
        if word == "ratio":
            first, second = np.r_[first, second], np.r_[second, first]
        scores = merit(operation(values[:, first], values[:, second]), y)
        found += [
            (-scores[pair], f"the {word} of {names[first[pair]]!r} and {names[second[pair]]!r}")
            for pair in np.flatnonzero(scores >= least)
        ]
    return [text for _, text in sorted(found)[:3]]


def _among_categories(words: pd.DataFrame, y: NDArray[Any], classifies: bool) -> list[str]:
    codes = {name: pd.factorize(column)[0] + 1 for name, column in words.items()}

    def purity(own: NDArray[Any]) -> float:
        if not classifies:
            return float(np.sum(np.bincount(own, y - y.mean()) ** 2 / np.bincount(own).clip(1)))
        k = y.max() + 1
        counts = np.bincount(own * k + y, minlength=(own.max() + 1) * k)
        return float(counts.reshape(-1, k).max(1).sum())

    def tells(own: NDArray[Any]) -> bool:
        return _looks_up(own, y, classifies)

    if alone := [name for name, own in codes.items() if tells(own)]:
        return [f"{listed(alone)} alone"]
    best = sorted(codes, key=lambda name: -purity(codes[name]))[:MOST_PAIRED]
    return [
        f"{a!r} and {b!r} together"
        for place, a in enumerate(best)
        for b in best[place + 1 :]
        if tells(pd.factorize(codes[a] * (codes[b].max() + 1) + codes[b])[0])
    ][:3]


def find_giveaways(features: pd.DataFrame, target: pd.Series) -> list[str]:
    """Return a sentence for each. A target of text holds classes."""
    rows = np.random.default_rng(0).permutation(len(target))[:MOST_ROWS]
    features, classifies = features.iloc[rows], not is_numeric(target)
    y = pd.factorize(target.iloc[rows])[0] if classifies else target.to_numpy(float)[rows]
    numbers, words = features.select_dtypes("number"), features.select_dtypes(exclude="number")
    if len(y) < 20 or np.ptp(y) == 0:
        return []
    with np.errstate(all="ignore"):
        found = _among_numbers(numbers, y, classifies) if numbers.shape[1] else []
        found += _among_categories(words, y, classifies)
    return [
        f"The target, {target.name!r}, is given away by {what}. If it was derived from that, or "
        "that is not known when a prediction is needed, the scores flatter: use --drop."
        for what in found
    ]
