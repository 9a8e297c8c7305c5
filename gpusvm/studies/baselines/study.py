"""The dry bean study: three SVMs on principal components, against fourteen other classifiers."""

from typing import Any

from sklearn.base import clone
from sklearn.decomposition import PCA

from gpusvm import SVC
from gpusvm.report.document import Report, Section
from gpusvm.studies.options import Options, Source
from gpusvm.studies.protocol.outcome import Choices, Outcome
from gpusvm.studies.protocol.problem import load
from gpusvm.studies.protocol.trial import Habits, Trial
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.sections import errors
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.sections.data import classes_cut
from gpusvm.studies.sections.items import Items
from gpusvm.studies.sections.published import as_published, halves
from gpusvm.studies.sections.searches import convergence, landscape
from gpusvm.studies.session import Session
from gpusvm.studies.spaces import svm_name, svm_probe, svm_space

from .leaderboard import leaderboard
from .sections import exploration

N_COMPONENTS, GAMMA, MAX_EVALS = 8, 0.0999, 40
KERNELS, TUNED = ("linear", "poly", "rbf"), "tuned RBF SVM"


def _reduction(trial: Trial) -> tuple[str, PCA]:
    fewest = min(len(train) for train, _ in trial.cv)
    return "reduce", PCA(min(N_COMPONENTS, trial.X.shape[1], max(1, fewest // 2)), random_state=0)


def _choose(trial: Trial) -> Choices:
    reduce, own, (svm, space) = _reduction(trial), trial.options, svm_space(trial)
    found = {
        kernel: trial.search(
            svm_name(kernel), trial.pipeline(reduce, SVC(kernel=kernel, gamma=GAMMA))
        )
        for kernel in KERNELS
    }
    how: Any = {"optimizer": own.optimizer or "pso", "max_evals": own.max_evals or MAX_EVALS}
    return found | {TUNED: trial.search(TUNED, trial.pipeline(reduce, svm), space, **how)}


def _as_published(outcome: Outcome) -> Items:
    trial = outcome.trial
    X = clone(outcome.winner.estimator[:-1]).fit_transform(trial.X)
    X, X_test, y, y_test = halves(outcome, 0.3, X, trial.y)
    models = {svm_name(kernel): SVC(kernel=kernel, gamma=GAMMA).fit(X, y) for kernel in KERNELS}
    scores = {
        name: trial.metric.value(y_test, trial.metric.output(one, X_test), len(trial.classes))
        for name, one in models.items()
    }
    faults = (
        "Scaling and PCA were learnt from all rows, "
        "and the best kernel was picked on the test rows."
    )
    return as_published(outcome, faults, {"best on the test rows": max(scores.values())} | scores)


def baselines(data: Source, target: str, **options: Any) -> Report:
    """Rank linear, polynomial, RBF and tuned SVMs on principal components among 14 other models.

    A continuous target is cut into three classes.
    """
    own = Options(**options)
    with Session("baselines", data, own) as session:
        habits = Habits(classes=3, folds=10 if own.published_budgets else 5, most_repeats=5)
        outcome = Validation(load(data, target, own), session, habits).run(_choose)
        trial, tuned, optimizer = outcome.trial, outcome.choices[TUNED], own.optimizer or "pso"
        reduce = _reduction(trial)
        n_kept = reduce[1].n_components
        search = [*landscape(trial, tuned), convergence(trial, {optimizer: [tuned]})]
        sections = [
            Section("Leaderboard", leaderboard(trial, list(outcome.choices.values()), reduce)),
            Section("The SVMs", [*search, *errors.roc_curves(outcome)]),
            Section("The data", [*classes_cut(trial), *exploration(trial, n_kept)]),
        ]
        workflow = (
            f"Numbers were standardised, and every model took the first {n_kept} principal"
            f" components. Linear, polynomial (degree 3) and RBF SVMs had C = 1 and γ = {GAMMA},"
            f" and the optimiser {optimizer} scored {len(tuned.results)} settings of a fourth."
            " The SVM with the best CV score was then tested. The other classifiers kept their"
            " libraries' defaults, and met the same folds."
        )
        report = conclude(
            "SVMs against baselines", outcome, svm_probe(trial), sections, workflow,
            published=_as_published(outcome) if own.as_published else None,
            packages=("xgboost", "xgboost-cpu", "lightgbm"),
        )  # fmt: skip
        return session.finish(report)
