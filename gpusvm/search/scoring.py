"""Names a search's scorers, and routes fit parameters to the estimator, splitter and scorers."""

import inspect
import warnings
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

SINGLE = "score"  # the metric's name when there is only one


def routing_is_on() -> bool:
    return get_config()["enable_metadata_routing"]


class Routed(NamedTuple):
    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, dict[str, Any]]  # by scorer


class Scoring:
    """``given`` is a scorer, or a dict of them if several are named. ``named`` is always a dict."""

    def __init__(self, estimator: Any, scoring: Any) -> None:
        self.spec, self._estimator = scoring, estimator
        self.given: Any = check_scoring(estimator, scoring)  # also refuses a malformed list
        self.is_several = isinstance(scoring, list | tuple | set | dict)
        if self.is_several:
            specs = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
            self.given = {name: check_scoring(estimator, spec) for name, spec in specs.items()}
        self.named: dict[str, Any] = self.given if self.is_several else {SINGLE: self.given}

    def _role(self, name: str) -> str:
        return f"scorer_{name}" if self.is_several else "scorer"

    def router(self, owner: str, cv: Any) -> MetadataRouter:
        def calls(*pairs: tuple[str, str]) -> MethodMapping:
            mapping = MethodMapping()
            for caller, callee in pairs:
                mapping.add(caller=caller, callee=callee)
            return mapping

        scorers = {self._role(name): scorer for name, scorer in self.named.items()}
        return (
            MetadataRouter(owner=owner)
            .add(estimator=self._estimator, method_mapping=calls(("fit", "fit")))
            .add(**scorers, method_mapping=calls(("score", "score"), ("fit", "score")))
            .add(splitter=cv, method_mapping=calls(("fit", "split")))
        )

    def route(self, owner: str, cv: Any, params: dict[str, Any], is_search: bool) -> Routed:
        """Share out ``fit``'s keywords. Without routing, a search's scorers get the weights."""
        if routing_is_on():
            routed = process_routing(self.router(owner, cv), "fit", **params)
            scores = {name: dict(routed[self._role(name)]["score"]) for name in self.named}
            return Routed(
                dict(routed["estimator"]["fit"]), dict(routed["splitter"]["split"]), scores
            )
        fit = dict(params)
        groups = fit.pop("groups", None) if is_search else None
        weights = fit.get("sample_weight") if is_search else None
        scores = {
            name: {"sample_weight": weights} if weights is not None and self._weighs(name) else {}
            for name in self.named
        }
        return Routed(fit, {} if groups is None else {"groups": groups}, scores)

    def for_score(self, owner: str, name: str, params: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords of a search's ``score`` that one scorer asks for."""
        if not routing_is_on():
            raise ValueError(
                f"Passing extra keyword arguments to {owner}.score is only supported if "
                f"enable_metadata_routing=True. Extra parameters passed are: {set(params)}"
            )
        return process_routing(self.router(owner, None), "score", **params)[self._role(name)].score

    def _weighs(self, name: str) -> bool:
        # scikit-learn's scorers all take the argument, and pass it on to a metric that may not.
        scorer = self.named[name]
        function = getattr(scorer, "_score_func", scorer)
        function = self._estimator.score if self.spec is None else function
        if takes := "sample_weight" in inspect.signature(function).parameters:
            return takes
        label = f"{name}={scorer}" if self.is_several else scorer
        warnings.warn(
            f"The scoring {label} does not support sample_weight, so it treats all rows alike.",
            stacklevel=5,
        )
        return False
