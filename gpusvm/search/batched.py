"""Scores an SVM's candidates on the batched engine."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.utils import gen_batches

from gpusvm.engine import trainers
from gpusvm.engine.batch import Batch, solve_ladders
from gpusvm.engine.checks import check_solution
from gpusvm.engine.ladders import Ladder
from gpusvm.engine.operands import FEATURES_PER_LOOKUP
from gpusvm.engine.placement import Load
from gpusvm.engine.spectral import SpectralBatch, code
from gpusvm.kernels.jobs import NOT_FINITE, UNCONVERGED
from gpusvm.svm.base import NOT_FINITE_MESSAGE

from .blocks import Block, Sample
from .families import Clan, Family, group
from .fitted import fitted_estimator
from .metrics import Fold, Metric, metric_for
from .pace import UNWATCHED, Pace
from .results import UNFINISHED, Cells, Results
from .route import Resolved, Route
from .row_order import depends_on_order
from .task import Task
from .workbench import Workbench

FEATURE_SHARE = 0.15  # of the budget: once for blocks that are kept, and once for inner products
MOST_VALUES = 2**22  # decision values of least-squares SVMs in one batch
MOST_BLOCKS = 256  # that are kept for later generations


class BatchedScorer:
    """Holds what the candidates of a search share: targets, folds and features."""

    def __init__(self, task: Task, route: Route, results: Results, bench: Workbench) -> None:
        self.task, self.route, self.results, self.bench = task, route, results, bench
        self.trainer, self.pace = "native", Pace(UNWATCHED)
        self._proposer = trainers.for_search(bench.trainer)
        self._samples: dict[Any, Sample] = {}
        self._metrics: dict[bool, dict[str, Metric | None]] = {}
        self._blocks: dict[Any, Block] = {}
        self._best_checked: dict[int, float] = {}  # by a block's first fold

    def sample(self, kind: Any) -> Sample:
        if kind not in self._samples:
            self._samples[kind] = Sample(self.task, self.route, self.bench, kind)
        return self._samples[kind]

    def metrics(self, sample: Sample) -> dict[str, Metric | None]:
        """Return how to compute each scorer from predictions, where that can be done."""
        task, targets = self.task, sample.targets
        if targets.classifies not in self._metrics:
            self._metrics[targets.classifies] = {
                name: metric_for(scorer, task.scoring.spec is None, targets)
                if set(task.routed.score[name]) <= {"sample_weight"}
                else None
                for name, scorer in task.scoring.named.items()
            }
        return self._metrics[targets.classifies]

    def block(self, clan: Clan, folds: list[int]) -> Block:
        key = clan.key, folds[0]
        if key not in self._blocks:
            held = sum(block.n_bytes for block in self._blocks.values())
            if held > FEATURE_SHARE * self.bench.device.budget or len(self._blocks) > MOST_BLOCKS:
                self._blocks.clear()
            self._blocks[key] = Block(self.sample(clan.kind), clan.setting, folds)
        return self._blocks[key]

    def tabulate(self, block: Block, n_kernels: int) -> None:
        memory = FEATURE_SHARE * self.bench.device.budget / len(block.views)
        for view in block.views:
            view.tabulate(n_kernels, block.pairs.n_classes, memory)

    def unfinished(self, clan: Clan, folds: list[int]) -> Clan:
        """Leave out the candidates that already have their scores in some folds."""
        rows = [row for family in clan.families for row in family.all_rows]
        done = set(np.compress(self.results.is_done(rows, folds), rows).tolist())
        families = [family.without(done) for family in clan.families] if done else clan.families
        return clan._replace(families=[family for family in families if family.Cs])

    def score(self, candidates: Iterable[tuple[int, Resolved]]) -> Iterator[Cells]:
        """Score candidates by row, and yield each batch's cells. A ladder is never split."""
        for whole in group(candidates):
            for folds in self.sample(whole.kind).partition():
                if (clan := self.unfinished(whole, folds)).families:
                    block = self.block(clan, folds)
                    rows = [row for family in clan.families for row in family.all_rows]
                    for fold, error in block.errors.items():
                        self.results.fail(rows, [fold], error)
                    for done in self._score_block(block, clan) if block.indices else [rows]:
                        yield done, folds
                    del block  # so that it can be freed before the next is made

    def _solve(self, block: Block, ladders: list[Ladder]) -> Iterator[tuple[list[int], Any]]:
        """Yield batches that each take a few seconds, with their ladders' indices."""
        device, pairs, n_folds = self.bench.device, block.pairs, len(block.indices)
        n_fits = n_folds * max([1, *(len(one.Cs) for one in ladders)])
        load = Load.of_training(pairs.n_rows, FEATURES_PER_LOOKUP, pairs.n_classes, n_fits)
        least = device.wide.most // (pairs.n_pairs * n_folds) + 1  # that keep every team busy
        for part in self.pace.cut(len(ladders), load.cpu_seconds(), least):
            for members, batch in self._solve_some(block, ladders[part], n_fits // n_folds):
                yield [part.start + member for member in members], batch

    def _solve_some(
        self, block: Block, ladders: list[Ladder], n_rungs: int
    ) -> Iterator[tuple[Sequence[int], Any]]:
        device, targets = self.bench.device, block.sample.targets
        if not block.sample.is_spectral:
            yield from solve_ladders(device, block.pairs, block.folds, ladders, self._proposer)
            return
        Y = code(targets.values, len(targets.classes) if targets.classifies else None)
        n_scored = sum(block.electorate(part).bounds[-1] for part in self.task.parts(0))
        for part in gen_batches(len(ladders), MOST_VALUES // (n_scored * Y.shape[1] * n_rungs) + 1):
            batch = SpectralBatch(device, block.folds, ladders[part], Y, targets.classifies)
            yield range(part.start, part.stop), batch

    def _score_block(self, block: Block, clan: Clan) -> Iterator[list[int]]:
        started, ladders, valid, plain = perf_counter(), [], [], []
        for family in clan.families:
            try:
                ladder = block.ladder(family)
            except (ValueError, TypeError) as error:
                self.results.fail(family.all_rows, block.indices, error)
                yield family.all_rows
                continue
            if block.shuffled and ladder.plain:
                plain.append(family)
            else:
                ladders.append(ladder)
                valid.append(family)
        self.tabulate(block, len(ladders))
        device = self.bench.device
        for members, batch in self._solve(block, ladders):
            solved, families = perf_counter(), [valid[member] for member in members]
            places = np.array(
                [
                    (ladder, rung, row)
                    for ladder, family in enumerate(families)
                    for rung, same in enumerate(family.rows)
                    for row in same
                ]
            ).T
            left = self._apply_metrics(block, batch, families, places)
            if left:
                self._apply_scorers(block, batch, clan, families, left)
            self.conclude(block, batch, places, device.get(batch.status()), started, solved)
            if block.shuffled:
                self._score_again(block, clan, families, places, depends_on_order(block, batch))
            yield places[2].tolist()
            started = perf_counter()
        for part in self.pace.cut(len(plain), self.pace.seconds, device.narrow.most):
            for place in range(len(block.indices)):
                self._score_in_order(block, place, clan, plain[part])
            yield [row for family in plain[part] for row in family.all_rows]

    def _score_again(
        self, block: Block, clan: Clan, families: list[Family], places: NDArray[Any],
        wanted: NDArray[np.bool_],
    ) -> None:  # fmt: skip
        """Replace the scores of the ``wanted`` (ladder, place, rung) in the shuffled folds."""
        ladder, rung, rows = places
        for place in block.shuffled:
            if (again := wanted[ladder, place, rung]).any():
                done = set(rows[~again].tolist())
                left = [families[index].without(done) for index in np.unique(ladder[again])]
                self._score_in_order(block, place, clan, left)

    def _score_in_order(self, block: Block, place: int, clan: Clan, families: list[Family]) -> None:
        """Score some families in one fold, on the path that LIBSVM takes through its rows."""
        list(self._score_block(block.in_split_order(place), clan._replace(families=families)))

    def conclude(
        self, block: Block, batch: Batch, places: NDArray[Any], status: NDArray[Any],
        started: float, solved: float,
    ) -> None:  # fmt: skip
        """Record a scored batch's failures and times. ``places`` is (ladders, rungs, rows)."""
        (ladder, rung, rows), results = places, self.results
        status, cells = status[ladder, :, rung], np.ix_(rows, block.indices)
        results.table(*UNFINISHED)[cells] = status == UNCONVERGED
        for cell in np.argwhere(status == NOT_FINITE):
            results.fail([rows[cell[0]]], [block.indices[cell[1]]], ValueError(NOT_FINITE_MESSAGE))
        results.table("fit", "time")[cells] = (solved - started) / status.size
        results.table("score", "time")[cells] = (perf_counter() - solved) / status.size
        self.trainer = "cuml" if batch.trainer == "cuml" else self.trainer
        if batch.device.is_card and not block.sample.is_spectral:
            # Each candidate that takes the lead is checked, so the winner is too.
            means = np.nan_to_num(results.means(rows, block.indices), nan=-np.inf)
            best = int(means.argmax())
            if means[best] > self._best_checked.get(block.indices[0], -np.inf):
                self._best_checked[block.indices[0]] = means[best]
                check_solution(batch, ladder[best], rows[best] % len(block.indices), rung[best])

    def _apply_metrics(
        self, block: Block, batch: Batch, families: list[Family], places: NDArray[Any]
    ) -> list[str]:
        """Compute the metrics that need only predictions, and return the names of the others."""
        metrics, (ladder, rung, rows) = self.metrics(block.sample), places
        breaks_ties = any(family.parameters.get("break_ties") for family in families)
        parts = self.task.parts(0)
        if breaks_ties or (
            "train" in parts and not all(v.scores_training_rows for v in block.views)
        ):
            return list(metrics)
        decided: dict[tuple[str, bool], NDArray[Any]] = {}

        def folds_of(part: str, name: str, needs_values: bool) -> Iterator[Fold]:
            electorate, sample = block.electorate(part), block.sample
            if (part, needs_values) not in decided:
                found = batch.device.get(batch.decide(electorate, needs_values))[ladder, rung]
                sign = -1 if block.pairs.classifies else 1  # as in decision_function
                decided[part, needs_values] = sign * found[:, 0] if needs_values else found
            given = self.task.routed.score[name].get("sample_weight")
            weights = None if given is None else np.asarray(given, float)[sample.bench.order]
            for begin, end in pairwise(electorate.bounds):
                own = electorate.rows[begin:end]
                found, truth = decided[part, needs_values][:, begin:end], sample.targets.values[own]
                yield Fold(found, truth, None if weights is None else weights[own])

        left = list(metrics)
        for name, metric in metrics.items():
            if metric is None:
                continue
            # A scorer that cannot do its work here will say why when it is given a model.
            with suppress(ValueError, TypeError), config_context(skip_parameter_validation=True):
                for part in parts:
                    scores = list(map(metric.compute, folds_of(part, name, metric.needs_values)))
                    table = self.results.table(part, name)
                    table[np.ix_(rows, block.indices)] = metric.sign * np.transpose(scores)
                left.remove(name)
        return left

    def _apply_scorers(
        self, block: Block, batch: Batch, clan: Clan, families: list[Family], names: list[str]
    ) -> None:
        """Give each solution to the user's scorers as a fitted estimator."""
        for ladder, family in enumerate(families):
            for place, fold in enumerate(block.indices):
                for rung, rows in enumerate(family.rows):
                    cell = ladder, place, rung
                    fitted = fitted_estimator(block, batch, clan.kind, family.parameters, cell)
                    self.results.set_scores(rows, fold, self.task.score(fitted, fold, names))
