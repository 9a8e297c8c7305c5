"""Decides which candidates the batched engine can score, and tells their parameters apart."""

from typing import Any

import numpy as np
import sklearn.svm
from sklearn.pipeline import Pipeline

from gpusvm.svm.settings import check_parameters
from gpusvm.svm.svc import SVC

from .task import Candidate, Task

_SVC_DEFAULTS = SVC().get_params()


class Route:
    """Finds the SVM in a search's estimator. A subclass may fit differently, and is left alone."""

    def __init__(self, task: Task) -> None:
        estimator, self.step, self.has_transformers = task.estimator, "", False
        if type(estimator) is Pipeline:
            self.has_transformers = len(estimator.steps) > 1
            self.step, estimator = estimator.steps[-1]
        self._prefix = f"{self.step}__" if self.step else ""
        self.weight_name = f"{self._prefix}sample_weight"
        self.batched = (
            type(estimator) in (SVC, sklearn.svm.SVC)
            and task.y is not None
            and set(task.fit_params) <= {self.weight_name}
            and all(len(test) for _, test in task.splits)
            # A transformer may give one row different values as a training row and as a test row.
            and not (self.has_transformers and any(np.isin(*split).any() for split in task.splits))
        )
        self.defaults: dict[str, Any] = _SVC_DEFAULTS | (
            estimator.get_params() if self.batched else {}
        )
        try:
            check_parameters(self.defaults)
            self.invalid = False
        except ValueError:  # the candidates may yet replace the value
            self.invalid = True

    def split(self, candidate: Candidate) -> tuple[Candidate, Candidate]:
        """Return a candidate's parameters for the pipeline, and those for the SVM."""
        if not self.step:
            return {}, candidate
        setting, own = {}, {}
        for name, value in candidate.items():
            if name.startswith(self._prefix):
                own[name.removeprefix(self._prefix)] = value
            else:
                setting[name] = value
        return setting, own

    def accepts(self, candidate: Candidate) -> bool:
        """Whether the engine can score this candidate."""
        if not self.batched or self.step in candidate or "steps" in candidate:
            return False
        kernel = candidate.get(f"{self._prefix}kernel", self.defaults["kernel"])
        probability = candidate.get(f"{self._prefix}probability", self.defaults["probability"])
        return not (
            callable(kernel)
            or (kernel == "precomputed" and self.has_transformers)
            or (probability and probability != "deprecated")
        )
