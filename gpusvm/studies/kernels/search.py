"""What the wheat study chooses among: six kernels, their ensemble, and five tuners."""

from typing import Any, NamedTuple

from scipy.stats import loguniform

from gpusvm import AccuracyWeightedEnsemble
from gpusvm.models.ensemble import six_kernels
from gpusvm.optimizers import DE, GA, PSO
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.outcome import Choices
from gpusvm.studies.protocol.trial import Choice, Trial
from gpusvm.studies.spaces import as_grid, svm_name, svm_space

KERNELS = {"linear": "linear SVM", "rbf": "RBF SVM", "sigmoid": "sigmoid SVM"}
KERNELS |= {f"poly{degree}": f"degree-{degree} SVM" for degree in (1, 2, 3)}
ENSEMBLE, GRID = "weighted ensemble", "grid search"
PUBLISHED = {"GA": (GA(100), 100_000), "DE": (DE(100), 100_000), "PSO": (PSO(50), 50_000)}


class Budget(NamedTuple):
    candidates: int  # for each tuner
    runs: int  # of each tuner; only the first competes
    draws: int  # of the folds


def tuners(options: Options, extras: bool) -> dict[str, str]:
    found = {"random search": "random", "GA": "ga", "DE": "de", "PSO": "pso"}
    found |= {"Grey Wolf": "gwo", "Salp Swarm": "ssa"} if extras else {}
    if options.optimizer and options.optimizer not in found.values():
        found[options.optimizer] = options.optimizer
    return found


def tune_rbf(
    trial: Trial, name: str, optimizer: str | None, budget: Budget, run: int = 0
) -> Choice:
    svm, space = svm_space(trial)
    space["model__C"] = loguniform(0.01, 1000)
    how: dict[str, Any] = {"optimizer": optimizer, "max_evals": budget.candidates}
    if trial.options.published_budgets and name in PUBLISHED:
        how = dict(zip(how, PUBLISHED[name], strict=True))
    return trial.search(
        f"RBF SVM tuned by {name}" + (f", run {run + 1}" if run else ""), trial.pipeline(svm),
        space if optimizer else as_grid(space, budget.candidates), seed=run,
        cv=trial.splits(budget.draws), **how,
    )  # fmt: skip


def choose(budget: Budget, extras: bool, trial: Trial) -> Choices:
    """Return the untuned models by their names, and then the tuned ones by their tuners'."""
    cv, members = trial.splits(budget.draws), {KERNELS[name]: svm for name, svm in six_kernels()}
    members[ENSEMBLE] = AccuracyWeightedEnsemble(random_state=trial.seed)
    found = {name: trial.search(name, trial.pipeline(one), cv=cv) for name, one in members.items()}
    for name, optimizer in {GRID: None, **tuners(trial.options, extras)}.items():
        found[name] = tune_rbf(trial, name, optimizer, budget)
    for kernel in ("linear", "poly", "sigmoid") if extras else ():
        (svm, space), name = svm_space(trial, kernel), f"{svm_name(kernel)} tuned by PSO"
        found[name] = trial.search(
            name, trial.pipeline(svm), space, optimizer="pso", max_evals=budget.candidates, cv=cv
        )
    return found
