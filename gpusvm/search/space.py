"""Maps points of the unit cube to candidates."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import ParameterSampler

from .task import Candidate

DECIMALS = 12  # of a mean score, for an optimiser: the order of a sum must not break a tie
EDGE = 1e-12  # keeps an unbounded distribution finite, and a discrete one inside its support


def _quantiles(source: Any) -> Callable[[Any], Any]:
    """Return a distribution's ``ppf``, or a formula that gives the same bits without its checks."""
    kind, probe = getattr(getattr(source, "dist", None), "name", None), np.linspace(0.01, 0.99, 37)
    outer: Callable[[Any], Any]
    if kind == "uniform":
        given = (
            {"loc": 0, "scale": 1}
            | dict(zip(("loc", "scale"), source.args, strict=False))
            | source.kwds
        )
        start, width, outer = given["loc"], given["scale"], np.positive
    elif kind in ("loguniform", "reciprocal") and source.support()[0] > 0:
        start, end = np.log(source.support())
        width, outer = end - start, np.exp
    else:
        return source.ppf

    def formula(coordinates: Any) -> Any:
        return outer(start + coordinates * width)

    return formula if np.array_equal(formula(probe), source.ppf(probe)) else source.ppf


def _decoder(source: Any) -> Callable[[NDArray[np.float64]], list[Any]]:
    if not hasattr(source, "ppf"):
        return lambda u: [source[index] for index in (u * len(source)).astype(int).tolist()]
    ppf, kind = _quantiles(source), int if hasattr(source, "pmf") else None
    return lambda u: np.asarray(ppf(u), kind).tolist()


class Space:
    """Each parameter has a coordinate. With a list of spaces, one more chooses among them."""

    def __init__(self, distributions: Any) -> None:
        ParameterSampler(distributions, 1)  # for its messages about malformed spaces
        self.parts: list[dict[str, Any]] = []
        for part in [distributions] if isinstance(distributions, Mapping) else distributions:
            self.parts.append({name: self._source(name, part[name]) for name in sorted(part)})
        self.n_dims = sum(map(len, self.parts)) + (len(self.parts) > 1)
        if self.n_dims == 0:
            raise ValueError("param_distributions names no parameter to search over.")
        self._decoders = [[_decoder(source) for source in part.values()] for part in self.parts]

    @staticmethod
    def _source(name: str, source: Any) -> Any:
        if hasattr(source, "ppf"):
            return source
        if hasattr(source, "rvs") or isinstance(source, str) or not (values := list(source)):
            raise ValueError(
                f"{name!r} needs a list of values or a distribution with a ppf method; "
                f"got {source!r}."
            )
        return values

    def decode(self, population: ArrayLike) -> list[Candidate]:
        points = np.asarray(population, dtype=float)
        if points.shape[1:] != (self.n_dims,) or not len(points) or np.isnan(points).any():
            raise ValueError(
                f"The optimiser's ask() must return numbers of shape (population, {self.n_dims}), "
                f"without NaN; got shape {points.shape}."
            )
        columns, by_part = iter(points.clip(EDGE, 1 - EDGE).T), []
        for part, decoders in zip(self.parts, self._decoders, strict=True):
            candidates: list[Candidate] = [{} for _ in range(len(points))]
            for name, decode in zip(part, decoders, strict=True):
                for candidate, value in zip(candidates, decode(next(columns)), strict=True):
                    candidate[name] = value
            by_part.append(candidates)
        if len(by_part) == 1:
            return by_part[0]
        return [chosen[row] for row, chosen in enumerate(_decoder(by_part)(next(columns)))]
