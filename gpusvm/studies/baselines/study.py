"""The dry bean study: three SVMs on principal components, against fourteen other classifiers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone
from sklearn.decomposition import PCA

from gpusvm import SVC
from gpusvm.report import data_charts
from gpusvm.report.document import Report, Section
from gpusvm.stats.metrics import Metric, class_scores
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.sections import parts
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.verdict import Verdict
from gpusvm.studies.session import Session, Source
from gpusvm.studies.spaces import svm_name, svm_space

from .classifiers import fourteen

N_COMPONENTS, GAMMA, MAX_EVALS = 8, 0.0999, 40
KERNELS = "linear", "poly", "rbf"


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


def leaderboard(
    trial: Trial, svms: Sequence[Choice], *steps: Any
) -> tuple[parts.Items, list[Choice]]:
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
                listed=name not in [one.name for one in svms],
            )
        except (ValueError, np.linalg.LinAlgError) as error:
            warnings.warn(
                f"The leaderboard lacks {name}, which cannot be fitted here: {error}", stacklevel=2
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
        parts.table("Leaderboard", note, ranked, "model"),
        *parts.comparison(trial, choices),
    ], choices


def _exploration(trial: Trial, encoded: Any, n_kept: int) -> parts.Items:
    labels, pca = trial.y[trial.train], PCA(min(20, *encoded.shape), random_state=0).fit(encoded)
    shares, scores, few = (
        pca.explained_variance_ratio_,
        pca.transform(encoded),
        parts.telling_numbers(trial, 5),
    )
    variance = {
        n: {"variance %": 100 * s, "cumulative %": 100 * c}
        for n, (s, c) in enumerate(zip(shares, shares.cumsum(), strict=True), 1)
    }
    note = (
        f"Of the standardised training rows. The {n_kept} that are kept hold"
        f" {shares[:n_kept].sum():.2%}."
    )
    scatter = "The columns that differ most between classes, for up to 1,200 rows."
    return [
        *(
            [data_charts.scatter_matrix("Scatter matrix", scatter, few, trial.y, trial.classes)]
            if few.shape[1] > 1
            else []
        ),
        *parts.correlations(parts.telling_numbers(trial, 30)),
        data_charts.andrews_curves(
            "Andrews curves",
            "Up to 250 training rows, with their principal components as Fourier coefficients.",
            scores[:, :n_kept],
            labels,
            trial.classes,
        ),
        data_charts.explained_variance(
            "Variance of the principal components", note, shares, n_kept
        ),
        parts.table("Principal components", note, variance, "component"),
        data_charts.embeddings(
            "Principal component scores",
            "Up to 3,000 training rows.",
            {"PCA": scores},
            labels,
            trial.classes,
        ),
    ]


def _as_published(trial: Trial, score: float, before: Any) -> parts.Items:
    X = clone(before).fit_transform(trial.X)
    X, X_test, y, y_test = parts.halves(trial, 0.3, X, trial.y)
    models = {svm_name(kernel): SVC(kernel=kernel, gamma=GAMMA).fit(X, y) for kernel in KERNELS}
    scores = {
        name: trial.metric.value(y_test, trial.metric.output(one, X_test))
        for name, one in models.items()
    }
    faults = (
        "Scaling and PCA were learnt from all rows, "
        "and the best kernel was picked on the test rows."
    )
    return parts.as_published(
        trial, score, faults, {"best on the test rows": max(scores.values())} | scores
    )


def baselines(data: Source, target: str, **options: Any) -> Report:
    """Rank linear, polynomial, RBF and tuned SVMs on principal components among 14 other models.

    A continuous target is cut into three classes.
    """
    with Session("baselines", data, Options(**options)) as session:
        own = session.options
        dataset = session.dataset(data, target)
        trial = Trial(dataset, session, classes=3, folds=10 if own.published_budgets else 5)
        trial.begin()
        encoded = trial.pipeline(None)[0].fit_transform(trial.X[trial.train])
        n_kept = min(N_COMPONENTS, trial.X.shape[1], len(trial.train) // 2)
        reduce = "reduce", PCA(n_kept, random_state=0)
        svms = [
            trial.search(svm_name(k), trial.pipeline(reduce, SVC(kernel=k, gamma=GAMMA)))
            for k in KERNELS
        ]
        (svm, space), optimizer = svm_space(trial), own.optimizer or "pso"
        budget = own.max_evals or MAX_EVALS
        svms.append(
            trial.search(
                "tuned RBF SVM",
                trial.pipeline(reduce, svm),
                space,
                optimizer=optimizer,
                max_evals=budget,
            )
        )
        verdict = Verdict(trial, max(svms, key=lambda one: one.score))
        sections = [
            Section("Leaderboard", leaderboard(trial, svms, reduce)[0]),
            Section("The SVMs", [
                *parts.landscape(trial, svms[-1]),
                parts.convergence(trial, {optimizer: svms[-1:]}),
                *parts.roc_curves(trial, verdict.model, verdict.winner.name),
            ]),
            Section("The data", [*parts.classes_cut(trial), *_exploration(trial, encoded, n_kept)]),
        ]  # fmt: skip
        workflow = (
            f"Numbers were standardised, and every model took the first {n_kept} principal"
            f" components. Linear, polynomial (degree 3) and RBF SVMs had C = 1 and γ = {GAMMA},"
            f" and the optimiser {optimizer} scored {len(svms[-1].results)} settings of a fourth."
            " The SVM with the best CV score was then tested. The other classifiers kept their"
            " libraries' defaults, and met the same folds."
        )
        published = (
            _as_published(trial, verdict.score, svms[0].estimator[:-1])
            if own.as_published
            else None
        )
        boosters = "xgboost", "xgboost-cpu", "lightgbm"
        return session.finish(
            conclude(
                "SVMs against baselines",
                verdict,
                sections,
                workflow,
                published=published,
                packages=boosters,
            )
        )
