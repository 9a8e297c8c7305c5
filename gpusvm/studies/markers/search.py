"""What the barley study chooses among: inputs, crossed with selectors and tuned models."""

import warnings
from functools import partial
from typing import Any

import pandas as pd

from gpusvm.studies.jobs import run_jobs
from gpusvm.studies.protocol.outcome import Choices
from gpusvm.studies.protocol.trial import Trial, choice_of
from gpusvm.sweeps.checkpoint import Mismatch

from .models import SVM, models, selectors

type Cell = tuple[str, str, str]  # inputs, selector, model
type Inputs = dict[str, list[str] | None]  # the columns of each, if not all


def setup(trial: Trial, cell: Cell) -> tuple[Any, dict[str, Any]]:
    """Return a cell's pipeline and space, for a trial of its inputs."""
    model, space = models(trial)[cell[2]]
    return trial.pipeline(model, selector=selectors(trial)[cell[1]]), space


def name_of(cell: Cell) -> str:
    inputs = "phenotypes and markers" if cell[0] == "both" else cell[0]
    return f"{cell[2]} on {inputs} selected by {cell[1]}"


def _run_cell(trials: dict[str, Trial], how: dict[str, Any], cell: Cell) -> dict[str, Any]:
    trial = trials[cell[0]]
    try:
        choice = trial.search(name_of(cell), *setup(trial, cell), is_listed=False, **how)
    except Mismatch:
        raise
    except ValueError as error:
        return {"error": str(error)}
    return {
        "results": choice.results.filter(regex="^params|_test_score").to_dict("list"),
        "device": next(iter(trial.devices)),
    }


def choose(inputs: Inputs, how: dict[str, Any], trial: Trial) -> Choices:
    """Tune every model on every selection from every input. The best come first."""
    trials = {name: trial.using(columns) for name, columns in inputs.items()}
    cells = [(name, s, m) for name in inputs for s in selectors(trial) for m in models(trial)]
    jobs = {f"{name_of(cell)}, {how['max_evals']} candidates": cell for cell in cells}
    title, work = "Inputs x selectors x models", partial(_run_cell, trials, how)
    done, choices = (
        run_jobs(trial.session, title, work, jobs, part=trial.name, is_shown=trial.is_final),
        {},
    )
    for cell, found in zip(cells, done, strict=True):
        if "error" in found:
            where = "these rows" if trial.is_final else "the training rows of some held-out folds"
            warnings.warn(f"The {name_of(cell)} cannot be fitted to {where}.", stacklevel=2)
            continue
        pipeline, results = setup(trials[cell[0]], cell)[0], pd.DataFrame(found["results"])
        choices[cell] = choice_of(name_of(cell), pipeline, results, 0)._replace(
            columns=inputs[cell[0]]
        )
        trial.devices[found["device"]] = None
    if not any(cell[2] == SVM for cell in choices):
        raise ValueError(f"No SVM could be fitted: {done[0]['error']}")
    trial.choices += choices.values()
    return dict(sorted(choices.items(), key=lambda item: -item[1].score))
