"""Scores SVMs and fourteen other classifiers on the same folds."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from gpusvm.stats.metrics import Metric, class_scores
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections.items import Items, table_of
from gpusvm.studies.sections.searches import comparison

from .classifiers import fourteen


class Scorecard:
    """Gives all the leaderboard's metrics from one prediction. "score" is the study's own."""

    def __init__(self, metric: Metric) -> None:
        self.label, self._metric = metric.label, metric

    def __call__(self, model: Any, X: Any, y: Any) -> dict[str, float]:
        predicted, classes = model.predict(X), model.classes_
        scores = (
            model.predict_proba(X) if hasattr(model, "predict_proba") else class_scores(model, X)
        )
        truth, found = np.split(np.unique(np.r_[y, predicted], return_inverse=True)[1], 2)
        sizes = (y[:, None] == classes).sum(axis=0)
        seen = np.flatnonzero((sizes > 0) & (sizes < len(y)))
        areas = [metrics.roc_auc_score(y == classes[j], scores[:, j]) for j in seen]
        weighted = metrics.precision_recall_fscore_support(
            truth, found, average="weighted", zero_division=0
        )
        return {
            "score": self._metric.value(y, scores[:, -1] if self._metric.ranks else predicted),
            "accuracy": float(np.mean(truth == found)),
            "AUC": float(np.average(areas, weights=sizes[seen])) if areas else np.nan,
            **dict(zip(("precision", "recall", "F1"), weighted, strict=False)),
            "kappa": metrics.cohen_kappa_score(truth, found),
            "MCC": metrics.matthews_corrcoef(truth, found),
        }


def leaderboard(trial: Trial, svms: Sequence[Choice], *steps: Any) -> Items:
    """Score some SVMs and the baselines on the same folds, with the same steps before them."""
    entries = {one.name: one.estimator for one in svms}
    entries |= {name: trial.pipeline(*steps, model) for name, model in fourteen(trial.seed).items()}
    choices, rows = [], {}
    for name, pipeline in entries.items():
        try:
            choice = trial.search(
                f"leaderboard: {name}",
                pipeline,
                scoring=Scorecard(trial.metric),
                is_listed=name not in [one.name for one in svms],
            )
        except (ValueError, np.linalg.LinAlgError):
            warnings.warn(
                f"The leaderboard lacks {name}, which cannot be fitted to these rows.", stacklevel=2
            )
            continue
        means = (
            choice.results.filter(like="mean_test_")
            .iloc[0]
            .rename(lambda n: n.removeprefix("mean_test_"))
        )
        rows[name] = {trial.metric.label: choice.score} | means.drop("score").to_dict()
        rows[name]["seconds per fit"] = choice.results["mean_fit_time"][0]
        choices.append(choice._replace(name=name))
    note = (
        f"Means over the same {len(trial.cv)} folds of the training rows. AUC (each class against"
        " the rest), precision, recall and F1 are weighted by class size. Models without"
        " probabilities get their AUC from decision values. A tuned model's scores flatter, as it"
        " was chosen on these folds. An SVM's time is its share of a batch."
    )
    ranked = dict(sorted(rows.items(), key=lambda row: -row[1][trial.metric.label]))
    return [
        table_of("Leaderboard", note, ranked, "model"),
        *comparison(trial, choices),
    ]
