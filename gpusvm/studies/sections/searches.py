"""Tables and figures of the searches on a trial's training rows."""

from collections.abc import Mapping, Sequence

import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Figure, Table
from gpusvm.stats import compare_models
from gpusvm.studies.protocol.trial import Choice, Trial

from .items import Items


def landscape(trial: Trial, *choices: Choice, what: str = "") -> Items:
    """Show the candidates of searches over one space."""
    results = pd.concat([choice.results for choice in choices], ignore_index=True)
    found = pd.DataFrame(list(results["params"])).reindex(columns=["model__C", "model__gamma"])
    found = found.dropna(axis=1, how="all")
    found[f"CV {trial.metric.label}"] = trial.metric.sign * results["mean_test_score"]
    title = "The C x γ landscape" if found.shape[1] > 2 else "The score against C"
    note = f"Each point is a candidate for the {what or choices[0].name}. The star is the best."
    return [score_charts.landscape(title, note, found, trial.metric.sign)]


def convergence(trial: Trial, runs: Mapping[str, Sequence[Choice]]) -> Figure:
    lines = {}
    for name, choices in runs.items():
        best = pd.concat([one.results["mean_test_score"].cummax() for one in choices], axis=1)
        best = best.ffill()[len(best) // 20 :]  # the very first guesses would set the scale
        lines[name] = best.index + 1, trial.metric.sign * best.mean(axis=1)
    most = max(map(len, runs.values()))
    note = "The best score so far" + (f", as the mean of {most} runs." if most > 1 else ".")
    sets = {f"best CV {trial.metric.label}": lines}
    return score_charts.curves("Convergence", note, sets, "candidates scored")


def comparison(trial: Trial, choices: Sequence[Choice], caveat: str = "") -> Items:
    """Compare models that have met the same folds."""
    scores = pd.DataFrame({one.name: one.folds() for one in choices}).dropna(axis=1)
    if min(scores.shape) < 2:
        return ["There are too few folds to compare the models."]
    n_train, n_test = (sum(map(len, side)) for side in zip(*trial.cv, strict=True))
    found, sign = compare_models(scores, test_ratio=n_test / n_train), trial.metric.sign
    mean, sd, letters = (found.models[name] for name in ("mean", "sd", "letters"))
    shown = pd.concat([sign * mean, sign * mean - sd, sign * mean + sd, letters], axis=1)
    test = "Nadeau and Bengio's corrected t test with Holm's adjustment"
    note = (
        f"Mean and SD over {len(scores)} folds. Models that share a letter do not differ at 0.05,"
        f" by {test}."
    )
    return [
        score_charts.intervals(
            "Models compared", f"{note} {caveat}", shown, f"CV {trial.metric.label}"
        ),
        Table(
            "Pairwise tests",
            found.pairs.sort_values("p"),
            f"By {test}, which allows for overlapping folds.",
            folded=True,
        ),
    ]


def candidates(trial: Trial) -> pd.DataFrame:
    """Return a row for each candidate of each search, with scores in the metric's own sign."""
    tables = []
    for choice in trial.choices:
        params = pd.DataFrame(list(choice.results["params"]))
        scores = choice.results.filter(regex="^(mean|std|split.*)_test_score$").copy()
        scores[scores.columns.drop("std_test_score")] *= trial.metric.sign
        scores = scores[sorted(scores, key=lambda name: name.startswith("split"))]
        named = params.rename(columns=lambda name: f"param_{name.rpartition('__')[2]}")
        tables.append(
            pd.concat([named.loc[:, ~named.columns.duplicated()], scores], axis=1).assign(
                search=choice.name
            )
        )
    found = pd.concat(tables, ignore_index=True)
    return found[sorted(found, key=lambda name: (name != "search", not name.startswith("param_")))]
