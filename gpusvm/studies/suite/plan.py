"""Reads and checks a suite's TOML file."""

import inspect
import tomllib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd
import scipy.stats
import sklearn.datasets
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from gpusvm.kernels.jobs import KINDS
from gpusvm.optimizers import make_optimizer
from gpusvm.parameters import check_choice, check_count
from gpusvm.studies.options import Options
from gpusvm.studies.protocol.trial import Trial
from gpusvm.studies.spaces import svm_space
from gpusvm.tables.reading import read_table

BUNDLED = "iris", "wine", "breast_cancer", "digits", "diabetes"
DISTRIBUTIONS = {
    "loguniform": scipy.stats.loguniform,
    "uniform": lambda low, high: scipy.stats.uniform(low, high - low),
    "integers": lambda low, high: scipy.stats.randint(low, high + 1),
}
_READING = set(inspect.signature(read_table).parameters) - {"path", "numbered"}
_COLUMNS = {
    "group", "hold_out", "test", "drop", "categorical", "numeric", "task", "classes", "thresholds",
    "metric",
}  # fmt: skip


def _known(where: str, given: Iterable[str], *keys: str) -> None:
    for key in given:
        if key not in keys:
            raise ValueError(f"{where} has the key {key!r}. It may have {', '.join(sorted(keys))}.")


@dataclass
class Source:
    """One data set: a file, or one of scikit-learn's."""

    name: str
    file: Path | str
    target: str
    options: dict[str, Any]  # fields of Options

    @classmethod
    def of(cls, entry: Any, folder: Path, metric: str | None) -> "Source":
        entry = {"bundled": entry} if isinstance(entry, str) else entry
        if "bundled" in entry and (unused := {"file", "target", *_READING} & set(entry)):
            raise ValueError(f"A bundled data set takes no {' or '.join(sorted(unused))}.")
        _known("A data set", entry, "name", "bundled", "file", "target", *_READING, *_COLUMNS)
        options: dict[str, Any] = {"metric": metric} | {
            key: entry[key] for key in _COLUMNS & set(entry)
        }
        options["reading"] = {key: entry[key] for key in _READING & set(entry)}
        if "test" in entry:
            options["test"] = str(folder / Path(entry["test"]).expanduser())
        Options(**options)
        if "bundled" in entry:
            check_choice("A bundled data set", entry["bundled"], *BUNDLED)
            return cls(entry.get("name", entry["bundled"]), entry["bundled"], "target", options)
        if not {"file", "target"} <= set(entry):
            raise ValueError("A data set needs a file and a target, or to be a bundled one.")
        file = folder / Path(entry["file"]).expanduser()
        return cls(
            entry.get("name", file.name.partition(".")[0]), file, str(entry["target"]), options
        )

    def table(self) -> pd.DataFrame | Path:
        if isinstance(self.file, Path):
            return self.file
        return getattr(sklearn.datasets, f"load_{self.file}")(as_frame=True).frame


@dataclass
class Model:
    """One of our SVMs by its kernel, whose ranges scale with the data, or any estimator."""

    name: str
    kernel: str = ""
    estimator: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    space: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Any) -> "Model":
        entry = {"kernel": entry} if isinstance(entry, str) else entry
        _known("A model", entry, *cls.__dataclass_fields__)
        if ("kernel" in entry) == ("estimator" in entry):
            raise ValueError("A model needs either a kernel or an estimator.")
        check_choice("A model's kernel", entry.get("kernel", "rbf"), *KINDS)
        self = cls(**{"name": entry.get("kernel") or entry["estimator"].rpartition(".")[2]} | entry)
        self._own_space()
        if self.estimator:
            self._kind()
        return self

    def _kind(self) -> Any:
        try:
            kind = resolve_name(self.estimator)
        except (ImportError, AttributeError) as error:
            raise ValueError(f"{self.estimator} cannot be imported: {error}.") from None
        if not (inspect.isclass(kind) and issubclass(kind, BaseEstimator)):
            raise ValueError(f"{self.estimator} is not a scikit-learn estimator.")
        return kind

    @property
    def is_tuned(self) -> bool:
        return bool(self.kernel or self.space)

    def _own_space(self) -> dict[str, Any]:
        found = {}
        for name, source in self.space.items():
            match list(source.items()) if isinstance(source, dict) else source:
                case [(kind, [low, high])] if kind in DISTRIBUTIONS and low < high:
                    found[f"model__{name}"] = DISTRIBUTIONS[kind](low, high)
                case [_, *_] if isinstance(source, list):
                    found[f"model__{name}"] = source
                case _:
                    raise ValueError(
                        f"The space of {name!r} must be a list of values, or such as {{loguniform ="
                        f" [0.1, 100]}} with one of {', '.join(DISTRIBUTIONS)}."
                    )
        return found

    def build(self, trial: Trial) -> tuple[Any, dict[str, Any]]:
        """Return the model, and its space."""
        if self.kernel:
            model, space = svm_space(trial, self.kernel)
        else:
            model, space = self._kind()(), {}
            if "random_state" in model.get_params():
                model.set_params(random_state=trial.seed)
        space = {n: s for n, s in space.items() if n.removeprefix("model__") not in self.params}
        return model.set_params(**self.params), space | self._own_space()

    def check(self, trial: Trial) -> None:
        """Refuse a model that does not suit the target, or lacks a parameter of its space."""
        model, _ = self.build(trial)
        _known("Its space", self.space, *model.get_params())
        if trial.classes and not is_classifier(model):
            raise ValueError("It is no classifier, and the target holds classes.")
        if not trial.classes and not is_regressor(model):
            raise ValueError(
                "It is no regressor, and the target is continuous. Cut that with classes or "
                "thresholds, or give the data set a suite of its own."
            )
        if trial.metric.ranks and not any(
            hasattr(model, method) for method in ("decision_function", "predict_proba")
        ):
            raise ValueError(f"It gives no scores for {trial.metric.label} to rank.")


@dataclass
class Plan:
    datasets: list[Source]
    models: list[Model]
    optimizers: list[str]
    seeds: list[int]
    max_evals: int = 100
    folds: int = 5
    inner_folds: int = 3

    @classmethod
    def read(cls, path: Path) -> "Plan":
        try:
            given: dict[str, Any] = tomllib.loads(path.read_text("utf-8-sig"))
            _known("The suite", given, "metric", *cls.__dataclass_fields__)
            given = dict(
                {"datasets": [], "models": ["rbf"], "optimizers": ["pso"], "seeds": [0]}, **given
            )
            for key in "datasets", "models", "optimizers", "seeds":
                if not isinstance(given[key], list) or not given[key]:
                    raise ValueError(f"{key} must be a list of one or more.")
            metric = given.pop("metric", None)
            given["datasets"] = [Source.of(one, path.parent, metric) for one in given["datasets"]]
            given["models"] = list(map(Model.of, given["models"]))
            plan = cls(**given)
            plan._check()
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{path}: {error}") from None
        return plan

    def _check(self) -> None:
        for name, least in {"max_evals": 1, "folds": 2, "inner_folds": 2}.items():
            check_count(name, getattr(self, name), least)
        for seed in self.seeds:
            check_count("A seed", seed, 0)
        for optimizer in self.optimizers:
            make_optimizer(optimizer)
        for listed in self.datasets, self.models, self.optimizers, self.seeds:
            ((first, count),) = Counter(getattr(one, "name", one) for one in listed).most_common(1)
            if count > 1:
                raise ValueError(f"{first!r} is listed twice. Each needs a name of its own.")
