"""Maps points of the unit cube to candidates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import ParameterSampler

from .task import Candidate

DECIMALS = 12  # of a mean score, for an optimiser: the order of a sum must not break a tie
EDGE = 1e-12  # keeps an unbounded distribution finite, and a discrete one inside its support


def _values(source: Any, coordinates: NDArray[np.float64]) -> list[Any]:
    if not hasattr(source, "ppf"):
        return [source[index] for index in (coordinates * len(source)).astype(int)]
    values = np.asarray(source.ppf(coordinates))
    return (values.astype(int) if hasattr(source, "pmf") else values).tolist()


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
        columns = iter(np.clip(points, EDGE, 1 - EDGE).T)
        decoded = [
            {name: _values(source, next(columns)) for name, source in part.items()}
            for part in self.parts
        ]
        chosen = _values(decoded, next(columns)) if len(decoded) > 1 else decoded * len(points)
        return [
            {name: values[row] for name, values in part.items()} for row, part in enumerate(chosen)
        ]
