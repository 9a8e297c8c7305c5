"""A search steered by a population optimiser."""

from numbers import Real
from os import PathLike
from time import perf_counter
from typing import Any

import numpy as np

from gpusvm.optimizers import Optimizer, make_optimizer
from gpusvm.optimizers.base import Evolving
from gpusvm.parameters import check_count, store

from .base import BaseSearch
from .evaluator import Evaluator
from .space import DECIMALS, Space


class SearchCV(BaseSearch):
    """Let an optimiser propose candidates, and score each of its populations at once.

    It takes the spaces and options of ``RandomizedSearchCV``, apart from ``n_iter``.
    ``cv_results_`` has a row for each evaluation, in the order asked for.

    Parameters
    ----------
    param_distributions : dict or list of dicts
        For each parameter, a list of values or a ``scipy.stats`` distribution with a ``ppf``.
    optimizer : "pso", "de", "ga", "gwo", "ssa", "bayes", "boa", "refine", "random" or an optimiser
        See ``gpusvm.optimizers``. With several metrics, it follows the one that ``refit`` names,
        or else the first.
    max_evals : int
        The most candidates to score.
    patience : int or None
        Stop after this many generations in a row without a better score. None never does.
    max_time : float or None
        Start no batch after this many seconds, once a candidate has all its scores.
    """

    _keeps_replicates = True

    param_distributions: Any
    optimizer: str | Optimizer
    max_evals: int
    patience: int | None
    max_time: float | None
    random_state: Any

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        optimizer: str | Optimizer = "pso",
        max_evals: int = 100,
        patience: int | None = 20,
        max_time: float | None = None,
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
        check_count("max_evals", self.max_evals)
        if self.patience is not None:
            check_count("patience", self.patience)
        if self.max_time is not None and not (
            isinstance(self.max_time, Real) and self.max_time > 0
        ):
            raise ValueError(
                f"max_time must be a positive number of seconds; got {self.max_time!r}."
            )
        optimizer = make_optimizer(self.optimizer)
        size = optimizer.size(self.max_evals) if isinstance(optimizer, Evolving) else 10
        return self.max_evals, -(-self.max_evals // size)

    def _identity(self) -> dict[str, Any]:
        own = {"optimizer": make_optimizer(self.optimizer), "random_state": self.random_state}
        return super()._identity() | own

    def _search(self, evaluate: Evaluator) -> None:
        seed = self._seed(evaluate)
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        space, optimizer = Space(self.param_distributions), make_optimizer(self.optimizer)
        rng = np.random.default_rng(seed)
        # A budget that has grown must first retrace the runs that the checkpoint holds.
        planned, *later = evaluate.journal.budgets if evaluate.journal else [self.max_evals]
        optimizer.start(space.n_dims, planned, rng)

        evaluate.deadline = perf_counter() + (self.max_time or np.inf)
        left, best, stagnant = self.max_evals, -np.inf, 0
        with evaluate.progress(self.max_evals, bool(self.verbose)):
            while True:
                if not len(points := optimizer.ask()[:left]):  # the optimiser has finished
                    return
                scores = evaluate(space.decode(points)).round(DECIMALS)
                left -= len(scores)
                stagnant = 0 if (scores > best).any() else stagnant + 1
                best = np.fmax.reduce(scores, initial=best)
                if left == 0 or stagnant == self.patience or perf_counter() > evaluate.deadline:
                    return
                while (
                    later and self.max_evals - left >= planned and isinstance(optimizer, Evolving)
                ):
                    optimizer.plan(planned := later.pop(0))
                optimizer.tell(scores)
