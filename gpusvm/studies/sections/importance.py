"""Ranks features by how much worse the held-out score gets when each is shuffled."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpusvm.report import score_charts
from gpusvm.report.document import Section, Table
from gpusvm.report.style import sample
from gpusvm.studies.protocol.outcome import Outcome, Tested

MOST_RANKED, RANKED_ROWS = 120, 1000


def _used(tested: Tested) -> set[str]:
    return {
        trial.problem.schema.names[j]
        for model, trial, _ in tested.fits
        for j in (*model[0].numbers_, *model[0].categories_)
    }


def _losses(outcome: Outcome, bundles: dict[str, list[str]]) -> pd.DataFrame:
    tested, metric, problem = outcome.headline, outcome.trial.metric, outcome.trial.problem
    kept = np.zeros(len(tested.every_row), bool)
    kept[sample(len(tested.rows), RANKED_ROWS)] = True
    held_out, X = tested.held_out.where(kept), problem.X[tested.every_row[kept]]
    n_repeats = int(np.clip(2 * RANKED_ROWS // len(X), 5, 30))
    rng, names = np.random.default_rng(outcome.trial.seed), pd.Index(problem.schema.names)
    whole, losses = held_out.score(metric), {}
    taken = [names.get_indexer(one.trial.problem.schema.names) for one in tested.fits]
    for name, members in bundles.items():
        stack, columns = np.tile(X, (n_repeats, 1, 1)), names.get_indexer(members)
        stack[:, :, columns] = [rng.permutation(X[:, columns]) for _ in range(n_repeats)]
        parts = [
            metric.output(
                tested.fits[fold].model,
                stack[:, held_out.fold == fold].reshape(-1, len(names))[:, taken[fold]],
            )
            for fold in np.unique(held_out.fold)
        ]
        outputs = np.hstack([part.reshape(n_repeats, -1) for part in parts])
        scores = np.array([replace(held_out, output=one).score(metric) for one in outputs])
        found = metric.sign * (whole - scores)
        losses[name] = (found.mean() + np.array([0, -1, 1]) * found.std()).round(12) + 0
    table = pd.DataFrame.from_dict(losses, "index", columns=["loss", "less SD", "plus SD"])
    return table.sort_values("loss", ascending=False, kind="stable").rename_axis("feature")


def importance(outcome: Outcome) -> Section:
    used = _used(outcome.headline)
    names = [name for name in outcome.trial.problem.schema.names if name in used]
    n_bundles = len(names) if len(names) <= MOST_RANKED else MOST_RANKED // 5
    bundles = [part.tolist() for part in np.array_split(np.array(names, object), n_bundles)]
    losses = _losses(outcome, {" to ".join(dict.fromkeys([p[0], p[-1]])): p for p in bundles})
    title, label = "Most useful features", outcome.trial.metric.label
    note = (
        f"How much the held-out {label} worsens when a feature is shuffled: the mean and SD over"
        " shuffles. Features that can stand in for each other all show little."
    )
    if n_bundles < len(names):
        note += " Neighbouring columns were shuffled together."
    figure = score_charts.intervals(title, note, losses[:15], f"loss of {label}", as_bars=True)
    return Section(title, [figure, Table("Feature importance", losses, folded=True)])
