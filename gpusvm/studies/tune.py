"""Tunes one SVM on a table."""

from typing import Any

from gpusvm.report.document import Report, Section

from .options import Options
from .protocol.trial import Trial
from .sections import parts
from .sections.conclusion import candidates, conclude, summarise
from .sections.verdict import Verdict
from .session import Session, Source
from .spaces import svm_name, svm_space

MAX_EVALS = 100


def tune(
    data: Source, target: str, *, kernel: str = "rbf", brief: bool = False, **options: Any
) -> Report:
    """Tune an SVM for classes or numbers, and test it once on held-out rows.

    A ``brief`` report has only its summary and results: no baselines, figures or model.
    """
    with Session("tune", data, Options(**options)) as session:
        own = session.options
        own.refuse("tune", "as_published", "published_budgets")
        trial = Trial(session.dataset(data, target), session)
        svm, space = svm_space(trial, kernel)
        trial.begin(kernel=kernel)
        optimizer = own.optimizer or "pso"
        choice = trial.search(
            svm_name(kernel), trial.pipeline(svm), space, optimizer=optimizer,
            max_evals=own.max_evals or MAX_EVALS, is_main=True,
        )  # fmt: skip
        verdict = Verdict(trial, choice)
        if brief:
            report = Report("", [], [], summarise(verdict), candidates(trial), [])
        else:
            search = [
                *parts.landscape(trial, choice),
                parts.convergence(trial, {optimizer: [choice]}),
            ]
            ranges = {
                n[7:]: s if isinstance(s, list) else "{:.3g} to {:.3g}".format(*s.support())
                for n, s in space.items()
            }
            workflow = (
                f"Numbers were standardised. The optimiser {optimizer} scored"
                f" {len(choice.results):,} settings of the {choice.name}, over"
                f" {parts.settings(ranges)}."
            )
            sections = [
                Section("The target", parts.classes_cut(trial)),
                Section("The search", search),
            ]
            report = conclude("Tuned SVM", verdict, sections, workflow)
        report.summary |= {"optimizer": optimizer, "kernel": kernel}
        return session.finish(report)
