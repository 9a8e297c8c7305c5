"""Searches whose candidates are all known at the start."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from gpusvm.parameters import check_count, store

from .base import BaseSearch
from .evaluator import Evaluator
from .task import Candidate


def _score_all(evaluate: Evaluator, source: Iterable[Candidate], verbose: int) -> None:
    candidates = list(source)
    with evaluate.progress(len(candidates), bool(verbose)):
        evaluate(candidates)


class GridSearchCV(BaseSearch):
    """Score every combination of some parameter values, as ``sklearn``'s class of this name does.

    An ``SVC`` or ``SVR``, whether ours, scikit-learn's or cuML's, alone or at the end of a
    ``Pipeline``, is solved as a batch. Any other estimator is fitted through joblib.

    Parameters
    ----------
    n_jobs : int or None
        Threads for the batch. None means all the cores that the process may use.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where the batch is solved. "auto" follows the estimator's own ``device``.
    trainer : {"auto", "native", "cuml"}
        "cuml" has cuML train every fit. "auto" leaves it at most the refit.
    memory_limit, device_memory_limit : int or None
        The engine's budget in bytes, on the host and on a card: by default half of what is free.
        Scores do not depend on it.
    checkpoint : path or None
        An SQLite file that takes each finished batch. The same call later goes on from there.
    client : distributed.Client or None
        Score the candidates on a Dask cluster. The limits above are then each worker's.

    Attributes
    ----------
    device_, trainer_ : str
        What solved the batch.
    path_ : {"batched", "joblib", "mixed"}
        How the candidates were fitted.
    path_reason_ : str
        Why some went through joblib; empty if none did.
    """

    param_grid: Any

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        device: str = "auto",
        trainer: str = "auto",
        memory_limit: int | None = None,
        device_memory_limit: int | None = None,
        checkpoint: str | PathLike[str] | None = None,
        client: Any = None,
    ) -> None:
        store(self, locals())

    def _spaces(self) -> Any:
        return self.param_grid

    def _size(self) -> tuple[int, int]:
        return len(ParameterGrid(self.param_grid)), 1

    def _search(self, evaluate: Evaluator) -> None:
        _score_all(evaluate, ParameterGrid(self.param_grid), self.verbose)


class RandomizedSearchCV(BaseSearch):
    """Score ``n_iter`` random candidates: for a given seed, those that scikit-learn would draw.

    See ``GridSearchCV`` for the parameters that scikit-learn does not have.
    """

    param_distributions: Any
    n_iter: int
    random_state: Any

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        device: str = "auto",
        trainer: str = "auto",
        memory_limit: int | None = None,
        device_memory_limit: int | None = None,
        checkpoint: str | PathLike[str] | None = None,
        client: Any = None,
    ) -> None:
        store(self, locals())

    def _spaces(self) -> Any:
        return self.param_distributions

    def _size(self) -> tuple[int, int]:
        check_count("n_iter", self.n_iter)
        return self.n_iter, 1

    def _identity(self) -> dict[str, Any]:
        return super()._identity() | {"random_state": self.random_state}

    def _search(self, evaluate: Evaluator) -> None:
        sampler = ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self._seed(evaluate)
        )
        _score_all(evaluate, sampler, self.verbose)
