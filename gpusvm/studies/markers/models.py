"""The barley study's selectors and models, with their ranges."""

from typing import Any

from scipy.stats import loguniform, randint, uniform
from sklearn import ensemble, neural_network, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from gpusvm.features import MRMR, BinnedTest, ReliefF
from gpusvm.studies.protocol.shuffles import Probe
from gpusvm.studies.protocol.trial import Trial
from gpusvm.studies.spaces import svm_probe, svm_space

SVM, COUNT = "SVM", "encode__selector__n_features_to_select"
COUNTS = 2, 3, 5, 8, 12, 20, 35, 60, 100


def selectors(trial: Trial) -> dict[str, Any]:
    task = "classification" if trial.classes else "regression"
    test = "chi-square" if trial.classes else "F-test"
    return {"ReliefF": ReliefF(task=task), "mRMR": MRMR(task=task), test: BinnedTest(task=task)}


def probe(trial: Trial) -> Probe:
    """An SVM may miss the few markers that matter, so the quickest selector goes first."""
    (_, selector), count = list(selectors(trial).items())[-1], min(trial.X.shape[1], 12)
    found = svm_probe(trial, n_columns=count)
    found.pipeline.set_params(encode__selector=selector.set_params(n_features_to_select=count))
    return found._replace(name=f"SVM on {count} selected features")


def models(trial: Trial) -> dict[str, tuple[Any, dict[str, Any]]]:
    """Return each model with its space, which includes how many features to select."""
    full, n_features = trial.options.published_budgets, trial.X.shape[1]
    counts = sorted({min(count, n_features) for count in COUNTS})
    typical, seeded = counts[len(counts) // 2], {"random_state": trial.seed}
    kind = "Classifier" if trial.classes else "Regressor"
    leaves = {"min_samples_leaf": [1, 2, 3, 5, 8, 12, 20]}
    forest = getattr(ensemble, f"RandomForest{kind}")(100 if full else 30, **seeded)
    network = getattr(neural_network, f"MLP{kind}")(
        hidden_layer_sizes=16, solver="lbfgs", max_iter=200 if full else 50, **seeded
    )
    found = {
        "random forest": (forest, leaves | {"max_features": uniform(0.1, 0.4)}),
        "decision tree": (
            getattr(tree, f"DecisionTree{kind}")(**seeded),
            leaves | {"max_depth": randint(2, 13)},
        ),
    }
    if trial.classes:
        most = max(2, min(26, min(len(train) for train, _ in trial.cv)))
        found |= {
            "neural network": (network, {"alpha": loguniform(0.01, 100)}),
            "k nearest neighbours": (
                KNeighborsClassifier(),
                {
                    "n_neighbors": randint(1, most),
                    "metric": ["euclidean", "manhattan", "chebyshev"],
                },
            ),
            "LDA": (LinearDiscriminantAnalysis("lsqr", 0.5), {"shrinkage": uniform(0.01, 0.98)}),
            "naive Bayes": (GaussianNB(), {"var_smoothing": loguniform(1e-3, 1)}),
        }
    else:
        process = GaussianProcessRegressor(RBF(), optimizer=None, normalize_y=True)
        found |= {
            "neural network": (
                TransformedTargetRegressor(network, transformer=StandardScaler()),
                {"regressor__alpha": loguniform(0.1, 100)},
            ),
            "Gaussian process": (
                process,
                {
                    "alpha": loguniform(0.01, 3),
                    "kernel__length_scale": loguniform(0.5 * typical**0.5, 5 * typical**0.5),
                },
            ),
        }
    named = {
        n: (model, {f"model__{k}": v for k, v in space.items()})
        for n, (model, space) in found.items()
    }
    every = {SVM: svm_space(trial, n_columns=typical)} | named
    return {name: (model, space | {COUNT: counts}) for name, (model, space) in every.items()}
