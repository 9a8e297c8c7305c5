"""Tests a study's winner on the held-out rows, against what takes no skill to reach."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV

from gpusvm.report.page import number
from gpusvm.report.style import sample
from gpusvm.search.task import Rows
from gpusvm.stats.metrics import TAIL, Resampler
from gpusvm.studies.protocol.trial import Choice, Trial

N_SHUFFLES, SHUFFLED_ROWS, SCORED_ROWS = 99, 300, 3000
MOST_RANKED, RANKED_ROWS = 120, 1000


def _shuffled(y: NDArray[Any], units: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Where a unit's rows share their target, they still do."""
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    return rng.permutation(y[first])[unit] if (y[first][unit] == y).all() else rng.permutation(y)


class Verdict:
    def __init__(self, trial: Trial, winner: Choice) -> None:
        self.trial, self.winner, self.model = trial, winner, trial.fit(winner.estimator)
        self.truth = trial.y[trial.test]
        self.resampler = Resampler(trial.metric, self.truth, trial.units[trial.test], trial.seed)
        self.output = self._output(self.model, trial.test)
        self.score, self.low, self.high = self.resampler.interval(self.output)

    def in_words(self) -> str:
        interval = f"95% interval {number(self.low)} to {number(self.high)}"
        return f"{self.trial.metric.label} {number(self.score)} ({interval})"

    def _output(self, model: Any, rows: Rows) -> NDArray[Any]:
        return self.trial.metric.output(model, self.trial.X[rows])

    def _baselines(self) -> dict[str, Any]:
        if self.trial.classes:
            dummy, linear = DummyClassifier(), LogisticRegression(max_iter=500)
            return {"commonest class": dummy, "logistic regression": linear}
        return {
            "training mean": DummyRegressor(),
            "ridge regression": RidgeCV(np.logspace(-3, 4, 15)),
        }

    def _shuffled_scores(self) -> tuple[NDArray[np.float64], float]:
        """Return the scores of the whole pipeline fitted to shuffled targets, and the p-value."""
        trial, rng = self.trial, np.random.default_rng(self.trial.seed)
        train, places = (
            trial.train[sample(len(trial.train), SHUFFLED_ROWS)],
            sample(len(self.truth), SCORED_ROWS),
        )
        scores = []
        for _ in range(N_SHUFFLES):
            y = _shuffled(trial.y[train], trial.units[train], rng)
            try:
                model = clone(self.winner.estimator).fit(trial.X[train], y)
            except ValueError:  # such as a neighbour graph that falls apart
                continue
            truth = _shuffled(self.truth[places], trial.units[trial.test[places]], rng)
            scores.append(trial.metric.value(truth, self._output(model, trial.test[places])))
        found, sign = np.array(scores), trial.metric.sign
        real = trial.metric.value(self.truth[places], self.output[places])
        return found, (1 + np.count_nonzero(sign * found >= sign * real)) / (1 + len(found))

    def compare(self) -> tuple[pd.DataFrame, list[str], dict[str, Any]]:
        """Return the table of scores, the same in sentences, and the same for ``--json``."""
        trial, resampler = self.trial, self.resampler
        outputs = {
            name: self._output(trial.fit(trial.pipeline(model)), trial.test)
            for name, model in self._baselines().items()
        }
        (dummy, linear), (shuffled, p) = outputs, self._shuffled_scores()
        rows = {self.winner.name: (self.score, self.low, self.high)}
        rows |= {f"baseline: {n}": resampler.interval(outputs[n]) for n in (linear, dummy)}
        if len(shuffled):
            rows["shuffled labels"] = shuffled.mean(), *np.quantile(shuffled, [TAIL, 1 - TAIL])
        gains = trial.metric.sign * (
            resampler.draws(self.output) - resampler.draws(outputs[linear])
        )
        low, high = np.nanquantile(gains, [TAIL, 1 - TAIL])
        against = (
            "better than" if low > 0 else "worse than" if high < 0 else "not clearly different from"
        )
        scores = {name: rows[f"baseline: {name}"][0] for name in outputs}
        sentences = [
            (
                f"That is {against} {linear}, which scores {number(scores[linear])} (95% interval"
                f" of the gain: {number(low)} to {number(high)}). Always answering with the {dummy}"
                f" scores {number(scores[dummy])}."
            ),
            (
                f"Fitted to shuffled labels, the same model scores {number(shuffled.mean())} on"
                f" average, so the result {'is unlikely to be' if p <= 0.05 else 'could be'} chance"
                f" (p = {p:.2f}, {len(shuffled)} shuffles)."
                if len(shuffled)
                else "The model could not be fitted to shuffled labels, so that test is missing."
            ),
        ]
        table = pd.DataFrame.from_dict(rows, "index", columns=[trial.metric.label, "low", "high"])
        figures = {"dummy_score": scores[dummy], "linear_score": scores[linear], "shuffled_p": p}
        return table.rename_axis("model"), sentences, figures

    def _bundles(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns to shuffle together: one, or with many, neighbours in the table."""
        names, encoder = self.trial.schema.names, self.model[0]
        used = np.sort(np.r_[encoder.numbers_, encoder.categories_])
        parts = np.array_split(used, len(used) if len(used) <= MOST_RANKED else MOST_RANKED // 5)
        return {" to ".join(dict.fromkeys([names[p[0]], names[p[-1]]])): p for p in parts}

    def importances(self) -> pd.DataFrame:
        """Return how much worse the held-out score gets when a feature is shuffled."""
        trial, rng, metric = self.trial, np.random.default_rng(self.trial.seed), self.trial.metric
        places = sample(len(self.truth), RANKED_ROWS)
        X, truth = trial.X[trial.test[places]], self.truth[places]
        whole, losses = metric.value(truth, self.output[places]), {}
        n_repeats = int(np.clip(2 * RANKED_ROWS // len(X), 5, 30))
        for name, columns in self._bundles().items():
            stack = np.tile(X, (n_repeats, 1))
            stack[:, columns] = np.vstack(
                [rng.permutation(X[:, columns]) for _ in range(n_repeats)]
            )
            outputs = np.split(metric.output(self.model, stack), n_repeats)
            found = metric.sign * (whole - np.array([metric.value(truth, one) for one in outputs]))
            losses[name] = (found.mean() + np.array([0, -1, 1]) * found.std()).round(12) + 0
        table = pd.DataFrame.from_dict(losses, "index", columns=["loss", "less SD", "plus SD"])
        return table.sort_values("loss", ascending=False, kind="stable").rename_axis("feature")
