"""Sorts candidates into those that share features, and those that differ only in some numbers.

A swarm's generation is usually one family, so its candidates are handled as columns of numbers.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpusvm.engine.ladders import OWN_GAMMA
from gpusvm.svm.least_squares import BaseLeastSquares
from gpusvm.svm.settings import kernel_function

from .route import Resolved
from .task import Candidate, identity

# This bounds a ladder's solutions. It changes where warm starts come from, so it must not depend on
# the memory budget.
MOST_RUNGS = 16
NUMBERS = "C", "gamma", "epsilon"
_APART = {*NUMBERS, "coef0", "degree", "mix"}  # the numbers, and the kernel's function
_PLAIN = {float, int, np.float64, np.int64}


def alike(
    candidates: Sequence[Candidate], rows: Iterable[int], prefix: str
) -> Iterator[tuple[list[int], dict[str, NDArray[np.float64]]]]:
    """Yield rows whose candidates differ only in an SVM's ``NUMBERS``, and those by name."""
    by_names = defaultdict(list)
    for row in rows:
        by_names[tuple(candidates[row])].append(row)
    for names, own in by_names.items():
        columns = zip(*[candidates[row].values() for row in own], strict=True)
        others = dict(zip(names, columns, strict=True))
        numbers = {
            name: np.array(others.pop(prefix + name), float)
            for name in NUMBERS
            if set(map(type, others.get(prefix + name, [None]))) <= _PLAIN
        }
        if not others:
            yield own, numbers
            continue
        by_others = defaultdict(list)
        for place, values in enumerate(zip(*others.values(), strict=True)):
            by_others[tuple(map(identity, values))].append(place)
        for places in by_others.values():
            yield [own[place] for place in places], {n: v[places] for n, v in numbers.items()}


class Family(NamedTuple):
    """Valid candidates that differ only in their ``NUMBERS``."""

    key: Any
    resolved: Resolved  # one of them
    rows: NDArray[np.intp]  # in the results
    numbers: NDArray[np.float64]  # (3, n); a γ that is a rule, or unused, is ``OWN_GAMMA``

    @classmethod
    def of(cls, resolved: Resolved, rows: list[int], given: dict[str, Any]) -> "Family":
        kind, setting, defaults, changed = resolved
        own = resolved.parameters
        rule = own["gamma"] if isinstance(own["gamma"], str) else None
        function, numbers = kernel_function(own, rule), np.empty((len(NUMBERS), len(rows)))
        for place, name in enumerate(NUMBERS):
            is_own = name == "gamma" and function.gamma is not None
            numbers[place] = OWN_GAMMA if is_own else given.get(name, own.get(name, 0.0))
        key = (
            (kind, *((name, identity(value)) for name, value in sorted(setting.items()))),
            function,
            id(defaults),
            *[(name, identity(value)) for name, value in changed.items() if name not in _APART],
        )
        return cls(key, resolved, np.array(rows), numbers)

    def only(self, mask: NDArray[np.bool_]) -> "Family":
        return Family(self.key, self.resolved, self.rows[mask], self.numbers[:, mask])


class Clan(NamedTuple):
    """Families with one kind of SVM, and one setting of a pipeline's earlier steps."""

    key: Any
    kind: Any
    setting: Candidate
    families: list[Family]

    @property
    def rows(self) -> list[int]:
        return [row for family in self.families for row in family.rows.tolist()]

    def without(self, rows: Sequence[int]) -> "Clan":
        if not len(rows):
            return self
        left = (family.only(~np.isin(family.rows, rows)) for family in self.families)
        return self._replace(families=[family for family in left if len(family.rows)])


def group(families: Iterable[Family]) -> list[Clan]:
    """Join the families that are one, and sort them into clans."""
    by_key = defaultdict(list)
    for family in families:
        by_key[family.key].append(family)
    clans: dict[Any, Clan] = {}
    for key, (family, *others) in by_key.items():
        if others:
            rows, numbers = zip(*[(one.rows, one.numbers) for one in by_key[key]], strict=True)
            family = Family(key, family.resolved, np.hstack(rows), np.hstack(numbers))
        kind, setting = family.resolved.kind, family.resolved.setting
        clans.setdefault(key[0], Clan(key[0], kind, setting, [])).families.append(family)
    return list(clans.values())


class Rungs(NamedTuple):
    """A clan's candidates as ladders, which differ only in C."""

    family: NDArray[np.intp]  # this and the next three are by ladder
    numbers: NDArray[np.float64]  # γ and ε, (2, n_ladders)
    Cs: NDArray[np.float64]  # rising, (n_ladders, the most rungs)
    n_rungs: NDArray[np.intp]
    places: NDArray[np.intp]  # each candidate's ladder, rung and row in the results, (3, n)

    @classmethod
    def of(cls, clan: Clan) -> "Rungs":
        """Ladders keep the order in which their first candidates came."""
        families, most = clan.families, MOST_RUNGS
        family = np.repeat(np.arange(len(families)), [len(one.rows) for one in families])
        rows = np.concatenate([one.rows for one in families])
        numbers = np.concatenate([one.numbers for one in families], axis=1)
        if issubclass(clan.kind, BaseLeastSquares):
            most = len(rows)
        if len(set(numbers[1].tolist())) == len(rows):  # as in a swarm, each is a ladder
            each = np.arange(len(rows))
            places = np.array([each, 0 * each, rows])
            return cls(family, numbers[1:], numbers[0, :, None], np.ones_like(each), places)
        members: dict[Any, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row, own, C, *others in zip(
            rows.tolist(), family.tolist(), *numbers.tolist(), strict=True
        ):
            members[own, *others][C].append(row)
        keys: list[Any] = []
        ladders, found = [], []
        for key, by_c in members.items():
            for Cs in batched(sorted(by_c), most):
                found += [(len(keys), rung, row) for rung, C in enumerate(Cs) for row in by_c[C]]
                keys.append(key)
                ladders.append(Cs)
        n_rungs, columns = np.array([len(Cs) for Cs in ladders]), np.array(keys).T
        padded = np.array([Cs + Cs[-1:] * (n_rungs.max() - len(Cs)) for Cs in ladders])
        return cls(columns[0].astype(np.intp), columns[1:], padded, n_rungs, np.array(found).T)

    def places_in(self, ladders: Sequence[int]) -> NDArray[np.intp]:
        """Return the places in some ladders, given in rising order, numbered among those."""
        if len(ladders) == len(self.family):
            return self.places
        places = self.places[:, np.isin(self.places[0], ladders)]
        places[0] = np.searchsorted(ladders, places[0])
        return places
