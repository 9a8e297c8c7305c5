"""Tunes one SVM on a table."""

from functools import partial
from typing import Any

from gpusvm.kernels.jobs import KINDS
from gpusvm.parameters import check_choice
from gpusvm.report.document import Report, Section

from .options import Options, Source
from .protocol.outcome import Choices, Outcome
from .protocol.problem import load
from .protocol.trial import Habits, Trial
from .protocol.validation import Validation
from .sections.conclusion import brief_report, conclude
from .sections.data import classes_cut
from .sections.items import settings
from .sections.searches import convergence, landscape
from .session import Session
from .spaces import svm_name, svm_probe, svm_space

OPTIMIZER, MAX_EVALS = "pso", 100


def choose(kernel: str, trial: Trial) -> Choices:
    (svm, space), own = svm_space(trial, kernel), trial.options
    how: Any = {"optimizer": own.optimizer or OPTIMIZER, "max_evals": own.max_evals or MAX_EVALS}
    return {kernel: trial.search(svm_name(kernel), trial.pipeline(svm), space, is_main=True, **how)}


def _report(outcome: Outcome, kernel: str, optimizer: str) -> Report:
    trial, choice = outcome.trial, outcome.winner
    ranges = {
        name.removeprefix("model__"): (
            source if isinstance(source, list) else "{:.3g} to {:.3g}".format(*source.support())
        )
        for name, source in svm_space(trial, kernel)[1].items()
    }
    workflow = (
        f"Numbers were standardised. The optimiser {optimizer} scored {len(choice.results):,}"
        f" settings of the {choice.name}, over {settings(ranges)}."
    )
    search = [*landscape(trial, choice), convergence(trial, {optimizer: [choice]})]
    sections = [Section("The target", classes_cut(trial)), Section("The search", search)]
    return conclude("Tuned SVM", outcome, svm_probe(trial, kernel), sections, workflow)


def tune(
    data: Source, target: str, *, kernel: str = "rbf", brief: bool = False, **options: Any
) -> Report:
    """Tune an SVM for classes or numbers, and test it on units that took no part in that.

    A ``brief`` report has only its answer, summary and results: no baselines, figures or model.
    """
    own = Options(**options)
    own.refuse("tune", "as_published", "published_budgets")
    check_choice("kernel", kernel, *KINDS)
    optimizer = own.optimizer or OPTIMIZER
    with Session("tune", data, own) as session:
        validation = Validation(load(data, target, own), session, Habits())
        outcome = validation.run(partial(choose, kernel), kernel=kernel)
        report = brief_report(outcome) if brief else _report(outcome, kernel, optimizer)
        report.summary |= {"optimizer": optimizer, "kernel": kernel}
        return session.finish(report)
