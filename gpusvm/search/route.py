"""Decides which candidates the batched engine can score, and tells their parameters apart."""

from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from gpusvm.engine.trainers import is_cuml_estimator
from gpusvm.svm.least_squares import LSSVC, LSSVR, BaseLeastSquares
from gpusvm.svm.svc import SVC
from gpusvm.svm.svr import SVR

from .scoring import routing_is_on
from .task import Candidate, Task, identity, last_step


def native_class(estimator: Any) -> Any:
    """Return our class for our SVM, scikit-learn's or cuML's. A subclass may fit differently."""
    if type(estimator) in (LSSVC, LSSVR):
        return type(estimator)
    for ours in SVC, SVR:
        name = ours.__name__
        if type(estimator) in (ours, getattr(sklearn.svm, name)) or is_cuml_estimator(
            estimator, name
        ):
            return ours
    return None


def native_parameters(svm: Any, kind: Any) -> Candidate:
    ours = kind().get_params()
    return ours | {name: value for name, value in svm.get_params().items() if name in ours}


def as_native(estimator: Any) -> Any:
    """Put our SVM in the place of another library's, in an unfitted estimator of our own making."""
    svm = last_step(estimator)
    if not (kind := native_class(svm)) or routing_is_on():  # its requests would not carry over
        return estimator
    ours = kind(**native_parameters(svm, kind))
    return ours if svm is estimator else estimator.set_params(**{estimator.steps[-1][0]: ours})


class Resolved(NamedTuple):
    """A candidate that the engine can score."""

    kind: Any  # our class
    setting: Candidate  # for the pipeline's earlier steps
    defaults: Candidate  # the SVM's own parameters: one object for each SVM
    changed: Candidate  # those that the candidate sets

    @property
    def parameters(self) -> Candidate:
        return self.defaults | self.changed


class Route:
    """Finds the SVM in a search's estimator, and what ``fit``'s keywords mean for it."""

    def __init__(self, task: Task) -> None:
        self._task, self._svm = task, last_step(task.estimator)
        self.step = task.estimator.steps[-1][0] if self._svm is not task.estimator else ""
        self.has_transformers = bool(self.step) and len(task.estimator.steps) > 1
        self.prefix = f"{self.step}__" if self.step else ""
        self._known: dict[
            int, tuple[Any, Any, Candidate]
        ] = {}  # each SVM, its class and parameters
        self.weights, self.transformer_params = None, dict(task.routed.fit)
        self._obstacle = self._find_obstacle()

    def _find_obstacle(self) -> str:
        task, params = self._task, self.transformer_params
        if task.y is None:
            return "there is no target"
        if not all(len(test) for _, test in task.splits):
            return "a split has no test rows"
        # A transformer may give one row different values as a training row and as a test row.
        if self.has_transformers and any(np.isin(*split).any() for split in task.splits):
            return "a pipeline's training and test rows overlap"
        if self.step and routing_is_on():
            own = dict(process_routing(task.estimator, "fit", **params)[self.step].fit)
            earlier = get_routing_for_object(task.estimator[:-1]) if self.has_transformers else None
            wanted = earlier.consumes("fit_transform", params) if earlier else ()
            self.transformer_params = {name: params[name] for name in wanted}
        else:
            own = {n: params.pop(n) for n in list(params) if n.startswith(self.prefix)}
            own = {name.removeprefix(self.prefix): value for name, value in own.items()}
            if params and not self.has_transformers:
                return f"fit was given {', '.join(params)}"
        self.weights = own.pop("sample_weight", None)
        return f"fit was given {', '.join(own)}" if own else ""

    def resolve(self, candidate: Candidate) -> Resolved | str:
        """Return what the engine needs to score a candidate, or the reason why it cannot."""
        svm = candidate.get(self.step, self._svm)
        if id(svm) not in self._known:
            kind = native_class(svm)
            self._known[id(svm)] = svm, kind, native_parameters(svm, kind) if kind else {}
        _, kind, defaults = self._known[id(svm)]
        if not kind:
            return f"{type(svm).__name__} is not exactly SVC or SVR"
        if self._obstacle or "steps" in candidate:
            return self._obstacle or "the pipeline's steps are searched over"
        setting, own = {}, candidate
        if self.step:
            own, n = {}, len(self.prefix)
            for name, value in candidate.items():
                if name.startswith(self.prefix):
                    own[name[n:]] = value
                elif name != self.step:
                    setting[name] = value
        kernel = own.get("kernel", defaults["kernel"])
        if identity(kernel) == (str, "hybrid") and type(svm) is not kind:
            return "only gpusvm's own estimators have the hybrid kernel"
        if issubclass(kind, BaseLeastSquares) and (
            self.weights is not None or kernel == "precomputed"
        ):
            return "a least-squares SVM takes no weights and no precomputed kernel"
        if callable(kernel):
            return "the kernel is a function"
        if self.has_transformers and identity(kernel) == (str, "precomputed"):
            return "a pipeline computes the kernel"
        if not own.keys() <= defaults.keys():  # such as cuML's nochange_steps
            own = {name: value for name, value in own.items() if name in defaults}
        return Resolved(kind, setting, defaults, own)
