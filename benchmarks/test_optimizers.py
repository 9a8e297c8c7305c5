"""The score that each optimiser reaches per evaluation and per second, over ten seeds."""

from functools import partial

import numpy as np
import pytest
from scipy.stats import loguniform, randint, uniform
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from gpusvm import SVC, SVR, SearchCV, cross_val_score
from gpusvm.optimizers import BY_NAME

from .workloads import digits, friedman, generated

N_EVALS, MARKS, N_SEEDS = 100, (20, 50, 100), 10
WIDE = {"C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-5, 10)}
MIXED = {"kernel": ["rbf", "poly"], "degree": randint(2, 5), "coef0": uniform(0, 2)}
PROBLEMS = {
    "digits": (SVC(), lambda _: tuple(a[:400] for a in digits(_)), WIDE),
    "regression": (SVR(), friedman(250), WIDE | {"epsilon": loguniform(1e-3, 1)}),
    "mixed": (SVC(), generated(300, 12, 3), MIXED | WIDE | {"gamma": loguniform(1e-4, 1)}),
}
CV = KFold(5, shuffle=True, random_state=0)


def ours(name, model, X, y, space, seed):
    kind = partial(SearchCV, optimizer=name, max_evals=N_EVALS, patience=None)
    search = kind(model, space, cv=CV, refit=False, random_state=seed)
    return search.fit(X, y).cv_results_["mean_test_score"]


def tpe(model, X, y, space, seed):
    """Optuna proposes one candidate at a time, and gpusvm scores it."""
    optuna = pytest.importorskip("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def suggest(trial, name, source):
        if isinstance(source, list):
            return trial.suggest_categorical(name, source)
        if source.dist.name == "randint":
            return trial.suggest_int(name, *source.support())
        return trial.suggest_float(name, *source.support(), log=source.dist.name == "loguniform")

    def objective(trial):
        candidate = {name: suggest(trial, name, source) for name, source in space.items()}
        return cross_val_score(type(model)(**candidate), X, y, cv=CV).mean()

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, N_EVALS)
    return [trial.value for trial in study.trials]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*(name for name in BY_NAME if name != "refine"), "Optuna TPE"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_optimizer(benchmark, pytestconfig, problem, name):
    if pytestconfig.option.quick:
        pytest.skip("not in the quick form")
    model, source, space = PROBLEMS[problem]
    X, y = source(None)
    run = partial(tpe if name == "Optuna TPE" else partial(ours, name), model, scale(X), y, space)
    ours("random", model, X[:30], y[:30], space, 0)  # loads the compiled kernels
    seeds, best = iter(range(N_SEEDS)), []

    def one_seed():
        best.append(np.fmax.accumulate(run(next(seeds)))[np.subtract(MARKS, 1)])

    benchmark.group = "optimisers"
    benchmark.pedantic(one_seed, rounds=N_SEEDS)
    reached = dict(zip(map(str, MARKS), np.mean(best, axis=0).tolist(), strict=True))
    error = float(np.std(best, axis=0, ddof=1)[-1] / np.sqrt(N_SEEDS))
    benchmark.extra_info.update(name=f"{problem}, {name}", reached=reached, error=error)
    assert np.isfinite(best).all()
