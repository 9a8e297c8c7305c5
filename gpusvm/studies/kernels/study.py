"""The wheat study: six kernels, their ensemble, and five tuners at equal budgets."""

from functools import partial
from typing import Any

import numpy as np

from gpusvm.report.document import Report, Section
from gpusvm.studies.baselines.leaderboard import leaderboard
from gpusvm.studies.options import Options, Source
from gpusvm.studies.protocol.outcome import Outcome, named
from gpusvm.studies.protocol.problem import load
from gpusvm.studies.protocol.trial import Habits
from gpusvm.studies.protocol.validation import Validation
from gpusvm.studies.sections.conclusion import conclude
from gpusvm.studies.session import Session
from gpusvm.studies.spaces import svm_probe

from . import sections
from .published import published
from .search import ENSEMBLE, KERNELS, Budget, choose, tune_rbf, tuners

# By the most rows that a table may have.
BUDGETS = {625: Budget(400, 3, 5), 2500: Budget(100, 3, 1), np.inf: Budget(49, 1, 1)}
HABITS = Habits(classes=3, folds=10, most_repeats=2)


def _sections(outcome: Outcome, budget: Budget, extras: bool) -> list[Section]:
    trial, choices, untuned = outcome.trial, outcome.choices, (*KERNELS.values(), ENSEMBLE)
    runs = {name: [one] for name, one in choices.items() if name not in untuned}
    for name, optimizer in tuners(trial.options, extras).items():
        runs[name] += [
            tune_rbf(trial, name, optimizer, budget, run) for run in range(1, budget.runs)
        ]
    tested = {name: outcome.test(named(name)) for name in choices}
    by_model = {choices[name].name: one for name, one in tested.items()}
    compared = sections.tests(outcome, by_model, budget.draws) + sections.mistakes(
        outcome, by_model
    )
    return [
        Section("Tuners", sections.tuner_table(outcome, runs, tested)),
        Section("Kernels", [sections.kernel_table(outcome, tested), *sections.regions(trial)]),
        Section("Comparisons", compared),
        Section("Traits", sections.traits(trial)),
        Section("Other classifiers", leaderboard(trial, [outcome.winner]) if extras else []),
    ]


def kernels(data: Source, target: str, *, extras: bool = False, **options: Any) -> Report:
    """Compare six SVM kernels, their accuracy-weighted ensemble, and five ways to tune an RBF SVM.

    A continuous target is cut into three classes. ``extras`` adds the Grey Wolf and Salp Swarm
    tuners, tunes the other kernels too, and runs the dry bean study's baselines.
    """
    own = Options(**options)
    with Session("kernels", data, own) as session:
        problem = load(data, target, own)
        usual = next(one for most, one in BUDGETS.items() if problem.n_own <= most)
        budget = usual = usual._replace(candidates=own.max_evals or usual.candidates)
        if own.published_budgets:
            budget = Budget(own.max_evals or 50_000, 1, 5)
        outcome = Validation(problem, session, HABITS).run(partial(choose, budget, extras))
        workflow = (
            f"Numbers were standardised, and the folds were drawn {budget.draws} times. Six "
            "one-against-one SVMs (linear, RBF, sigmoid, and polynomials of degree 1 to 3) voted "
            "in an ensemble, each by its out-of-fold accuracy on the training rows. The RBF SVM "
            "was tuned over C from 0.01 to 1,000, and γ from 0.001 to 10 divided by the number of "
            "features, on log scales. The table of tuners gives each one's candidates; all but "
            f"the grid ran {budget.runs} times. The model with the best CV score was then tested."
        )
        report = conclude(
            "Kernels and tuners", outcome, svm_probe(outcome.trial),
            _sections(outcome, budget, extras), workflow,
            published=published(outcome, usual.candidates) if own.as_published else None,
        )  # fmt: skip
        return session.finish(report)
