"""Decides which candidates the batched engine can score, and tells their parameters apart."""

from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from gpusvm.engine.trainers import is_cuml_estimator
from gpusvm.svm.convexity import is_symmetric, spread_sample
from gpusvm.svm.least_squares import LSSVC, LSSVR, BaseLeastSquares
from gpusvm.svm.svc import SVC
from gpusvm.svm.svr import SVR

from .scoring import SINGLE, routing_is_on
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
    # cuML's model for several classes is not LIBSVM's, and requests would not carry over.
    if not (kind := native_class(svm)) or is_cuml_estimator(svm, "SVC") or routing_is_on():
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
        self._is_routed = bool(self.step) and routing_is_on()
        self._detours: dict[Any, str] = {}  # by the steps that a candidate swaps in
        self.weights = None
        self._obstacle = self._find_obstacle()

    def _find_obstacle(self) -> str:
        task = self._task
        if task.y is None:
            return "there is no target"
        if not all(len(test) for _, test in task.splits):
            return "a split has no test rows"
        # A transformer may give one row different values as a training row and as a test row.
        if self.has_transformers and any(np.isin(*split).any() for split in task.splits):
            return "a pipeline's training and test rows overlap"
        own, given = self._svm_params(task.estimator), task.routed.fit
        self.weights = own.pop("sample_weight", None)
        others = list(own)
        if not (self.has_transformers or self._is_routed):
            others += [name for name in given if not name.startswith(self.prefix)]
        return f"fit was given {', '.join(others)}" if others else ""

    def _svm_params(self, estimator: Any) -> dict[str, Any]:
        """Return the keywords of ``fit`` that reach the last step."""
        given, prefix = self._task.routed.fit, self.prefix
        if self._is_routed and given:
            return dict(
                process_routing(estimator, "fit", **given).get(self.step, {"fit": {}})["fit"]
            )
        return {n.removeprefix(prefix): v for n, v in given.items() if n.startswith(prefix)}

    def transformer_params(self, setting: Candidate) -> dict[str, Any]:
        """Return the keywords of ``fit`` for the earlier steps, as some candidates have them."""
        given = self._task.routed.fit
        if self._is_routed and given:
            earlier = get_routing_for_object(self._task.build(setting)[:-1])
            return {name: given[name] for name in earlier.consumes("fit_transform", given)}
        return {name: value for name, value in given.items() if not name.startswith(self.prefix)}

    def _detour(self, candidate: Candidate) -> str:
        """Say why a candidate's own steps route metadata otherwise than a batch would."""
        task, pipeline = self._task, self._task.build(candidate)
        # Only the default scorer leaves it to the steps to ask for its metadata.
        scored = task.routed.score[SINGLE] if task.scoring.spec is None else {}
        try:
            own = self._svm_params(pipeline)
            to_score = process_routing(pipeline, "score", **scored) if scored else {}
        except (TypeError, ValueError):  # each fit will report it
            return "a step that is swapped in has other metadata requests"
        if own.pop("sample_weight", None) is not self.weights or own:
            return "a step that is swapped in has other metadata requests"
        if scored and not (
            scored.keys() == to_score[self.step]["score"].keys() == {"sample_weight"}
            and not any(calls.get("transform") for calls in to_score.values())
        ):
            return "the pipeline's score has other metadata than its SVM's sample_weight"
        return ""

    @cached_property
    def _has_several_classes(self) -> bool:
        return len(set(np.ravel(self._task.y).tolist())) > 2

    @cached_property
    def _is_symmetric(self) -> bool:
        """Whether X is. If it is no kernel at all, the batch will say what is wrong with it."""
        rows = spread_sample(np.flatnonzero(self._task.splits.used), n_fits=1)
        try:
            return is_symmetric(np.asarray(self._task.X, float)[np.ix_(rows, rows)])
        except (ValueError, TypeError, IndexError):
            return True

    def resolve(self, candidate: Candidate) -> Resolved | str:
        """Return what the engine needs to score a candidate, or the reason why it cannot."""
        svm = candidate.get(self.step, self._svm)
        if id(svm) not in self._known:
            kind = native_class(svm)
            self._known[id(svm)] = svm, kind, native_parameters(svm, kind) if kind else {}
        _, kind, defaults = self._known[id(svm)]
        if not kind:
            return f"{type(svm).__name__} is not exactly SVC or SVR"
        if is_cuml_estimator(svm, "SVC") and self._has_several_classes:
            return "cuML's model for more than two classes is not LIBSVM's"
        if self._obstacle or "steps" in candidate:
            return self._obstacle or "the pipeline's steps are searched over"
        if self._is_routed:
            key = tuple((n, identity(v)) for n, v in candidate.items() if not isinstance(v, Real))
            if key not in self._detours:
                self._detours[key] = self._detour(candidate)
            if self._detours[key]:
                return self._detours[key]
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
        if identity(kernel) == (str, "precomputed"):
            if self.has_transformers:
                return "a pipeline computes the kernel"
            if not self._is_symmetric:  # a batch trains and decides with one table, by columns
                return "the precomputed kernel is not symmetric"
        if not own.keys() <= defaults.keys():  # such as cuML's nochange_steps
            own = {name: value for name, value in own.items() if name in defaults}
        return Resolved(kind, setting, defaults, own)
