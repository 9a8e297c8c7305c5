"""Scores an SVM's candidates on the batched engine."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from gpusvm.engine import trainers
from gpusvm.engine.batch import Batch
from gpusvm.engine.batching import solve_ladders
from gpusvm.engine.checks import check_solution
from gpusvm.engine.ladders import OWN_GAMMA, Ladders
from gpusvm.engine.load import Load
from gpusvm.engine.operands import FEATURES_PER_LOOKUP
from gpusvm.engine.spectral import SpectralBatch, code
from gpusvm.kernels.jobs import NOT_FINITE, UNCONVERGED
from gpusvm.svm.base import NOT_FINITE_MESSAGE

from .blocks import Block, Sample
from .families import Clan, Family, Rungs, group
from .fitted import fitted_estimator
from .metrics import Metric, metric_for
from .pace import UNWATCHED, Pace
from .predictions import Predictions
from .results import UNFINISHED, Cells, Results
from .route import Route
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
        self._batches: dict[Any, Batch] = {}
        self._parts = ["test", "train"] if task.return_train_score else ["test"]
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
                self._batches.clear()
            self._blocks[key] = Block(self.sample(clan.kind), clan.setting, folds)
        return self._blocks[key]

    def unfinished(self, clan: Clan, folds: list[int]) -> Clan:
        """Leave out the candidates that already have their scores in some folds."""
        rows = np.concatenate([family.rows for family in clan.families])
        return clan.without(rows[self.results.is_done(rows, folds)].tolist())

    def score(self, families: Iterable[Family]) -> Iterator[Cells]:
        """Score candidates, and yield each batch's cells. A ladder is never split."""
        for whole in group(families):
            for folds in self.sample(whole.kind).partition:
                if (clan := self.unfinished(whole, folds)).families:
                    block = self.block(clan, folds)
                    for fold, error in block.errors.items():
                        self.results.fail(clan.rows, [fold], error)
                    for done in self._score_block(block, clan) if block.indices else [clan.rows]:
                        yield done, folds
                    del block  # so that it can be freed before the next is made

    def _solve(self, block: Block, ladders: Ladders) -> Iterator[tuple[list[int], Any]]:
        """Yield batches that each take a few seconds, with their ladders' indices."""
        device, pairs, n_folds = self.bench.device, block.pairs, len(block.indices)
        n_fits = n_folds * ladders.Cs.shape[1]
        load = Load.of_training(pairs.n_rows, FEATURES_PER_LOOKUP, pairs.n_classes, n_fits)
        # This many keep every team busy. In rounds, a block takes all of a chain's folds.
        least = device.wide.most // (pairs.n_pairs * (1 if device.shared_bytes else n_folds)) + 1
        block.tabulate(len(ladders), FEATURE_SHARE * device.budget)
        for part in self.pace.cut(len(ladders), load.cpu_seconds(), least):
            some = ladders if part == slice(0, len(ladders)) else ladders.some(part)
            for members, batch in self._solve_some(block, some):
                yield [part.start + member for member in members], batch

    def _solve_some(self, block: Block, ladders: Ladders) -> Iterator[tuple[Sequence[int], Any]]:
        device, targets, folds = self.bench.device, block.sample.targets, block.folds
        if not block.sample.is_spectral:
            yield from solve_ladders(
                device, block.pairs, folds, ladders, self._proposer, self._batches
            )
            return
        Y = code(targets.values, len(targets.classes) if targets.classifies else None)
        n_scored = sum(block.electorate(part).bounds[-1] for part in self._parts)
        n_values = n_scored * Y.shape[1] * ladders.Cs.shape[1]
        for part in gen_batches(len(ladders), MOST_VALUES // n_values + 1):
            batch = SpectralBatch(device, folds, ladders.some(part), Y, targets.classifies)
            yield range(part.start, part.stop), batch

    def _refuse(self, block: Block, family: Family) -> list[int]:
        """Fail the candidates whose problems cannot be posed, and return their rows."""
        try:
            operands, function = block.pattern(family).widest
        except (ValueError, TypeError) as error:
            self.results.fail(family.rows.tolist(), block.indices, error)
            return family.rows.tolist()
        refused, gammas = [], family.numbers[1]
        for gamma in sorted(set(gammas.tolist()) - {OWN_GAMMA}, reverse=True):
            try:
                operands.check_range(function._replace(gamma=gamma))
                break  # a smaller γ gives smaller values
            except ValueError as error:
                refused += (rows := family.rows[gammas == gamma].tolist())
                self.results.fail(rows, block.indices, error)
        return refused

    def _score_block(self, block: Block, clan: Clan) -> Iterator[list[int]]:
        started = perf_counter()
        if refused := [row for family in clan.families for row in self._refuse(block, family)]:
            yield refused
        families = clan.without(refused).families
        is_apart = [bool(block.shuffled) and block.pattern(family).plain for family in families]
        if together := [one for one, apart in zip(families, is_apart, strict=True) if not apart]:
            yield from self._score_together(block, clan._replace(families=together), started)
        if any(is_apart):
            yield from self._score_apart(
                block, clan._replace(families=[*compress(families, is_apart)])
            )

    def _score_together(self, block: Block, clan: Clan, started: float) -> Iterator[list[int]]:
        rungs, patterns = Rungs.of(clan), [block.pattern(family) for family in clan.families]
        ladders = Ladders(patterns, rungs.family, rungs.numbers, rungs.Cs, rungs.n_rungs)
        for members, batch in self._solve(block, ladders):
            solved, places = perf_counter(), rungs.places_in(members)
            left, status = self._apply_metrics(block, batch, clan, places)
            if left:
                self._apply_scorers(block, batch, clan, places, left)
            self._conclude(block, batch, places, status, started, solved)
            if block.shuffled:
                self._score_again(block, clan, places, depends_on_order(block, batch))
            yield places[2].tolist()
            started = perf_counter()

    def _score_apart(self, block: Block, clan: Clan) -> Iterator[list[int]]:
        """Score each fold by itself, for candidates that must take LIBSVM's path."""
        rungs = Rungs.of(clan)
        for part in self.pace.cut(
            len(rungs.family), self.pace.seconds, self.bench.device.narrow.most
        ):
            rows = rungs.places_in(range(part.start, part.stop))[2].tolist()
            for place in range(len(block.indices)):
                self._score_in_order(block, place, clan, rows)
            yield rows

    def _score_again(
        self, block: Block, clan: Clan, places: NDArray[Any], wanted: NDArray[np.bool_]
    ) -> None:
        """Replace the scores of the ``wanted`` (ladder, place, rung) in the shuffled folds."""
        ladder, rung, rows = places
        for place in block.shuffled:
            if (again := wanted[ladder, place, rung]).any():
                self._score_in_order(block, place, clan, rows[again].tolist())

    def _score_in_order(self, block: Block, place: int, clan: Clan, rows: list[int]) -> None:
        """Score some candidates in one fold, on the path that LIBSVM takes through its rows."""
        others = list(set(clan.rows) - set(rows))
        list(self._score_block(block.in_split_order(place), clan.without(others)))

    def _conclude(
        self, block: Block, batch: Batch, places: NDArray[Any], status: NDArray[Any] | None,
        started: float, solved: float,
    ) -> None:  # fmt: skip
        """Record a scored batch's failures and times. ``places`` is (ladders, rungs, rows)."""
        (ladder, rung, rows), results = places, self.results
        if status is None:
            status = batch.device.get(batch.status())[ladder, :, rung]
        cells = results.cells(rows, block.indices)
        results.table(*UNFINISHED)[cells] = status == UNCONVERGED
        for cell in np.argwhere(status == NOT_FINITE) if status.any() else ():
            results.fail([rows[cell[0]]], [block.indices[cell[1]]], ValueError(NOT_FINITE_MESSAGE))
        results.table("fit", "time")[cells] = (solved - started) / status.size
        results.table("score", "time")[cells] = (perf_counter() - solved) / status.size
        self.trainer = "cuml" if batch.trainer == "cuml" else self.trainer
        if batch.device.is_card and not block.sample.is_spectral:
            # Each candidate that takes the lead is checked, so the winner is too.
            means = np.fmax(results.means(rows, block.indices), -np.inf)
            best = int(means.argmax())
            if means[best] > self._best_checked.get(block.indices[0], -np.inf):
                self._best_checked[block.indices[0]] = means[best]
                check_solution(batch, ladder[best], rows[best] % len(block.indices), rung[best])

    def _apply_metrics(
        self, block: Block, batch: Batch, clan: Clan, places: NDArray[Any]
    ) -> tuple[list[str], NDArray[Any] | None]:
        """Compute the metrics that need only predictions.

        Returns the names of the others, and each fit's status if that has left the device.
        """
        metrics, (ladder, rung, rows) = self.metrics(block.sample), places
        if any(family.resolved.parameters.get("break_ties") for family in clan.families) or (
            "train" in self._parts and not all(view.scores_training_rows for view in block.views)
        ):
            return list(metrics), None
        predictions, left = Predictions(batch, ladder, rung), list(metrics)
        for name, metric in metrics.items():
            if metric is None:
                continue
            weights = self.task.routed.score[name].get("sample_weight")
            # A scorer that cannot do its work here will say why when it is given a model.
            with suppress(ValueError, TypeError):
                for part in self._parts:
                    scores = predictions.score(metric, block.answers(part, weights))
                    self.results.table(part, name)[self.results.cells(rows, block.indices)] = scores
                left.remove(name)
        return left, predictions.status

    def _apply_scorers(
        self, block: Block, batch: Batch, clan: Clan, places: NDArray[Any], names: list[str]
    ) -> None:
        """Give each solution to the user's scorers as a fitted estimator."""
        rows = defaultdict(list)
        for ladder, rung, row in places.T.tolist():
            rows[ladder, rung].append(row)
        for (ladder, rung), same in rows.items():
            own = clan.families[batch.ladders.pattern[ladder]].resolved.parameters
            gamma, epsilon = batch.ladders.numbers[:, ladder].tolist()
            own |= {} if gamma == OWN_GAMMA else {"gamma": gamma}
            own |= {"epsilon": epsilon} if "epsilon" in own else {}
            for place, fold in enumerate(block.indices):
                fitted = fitted_estimator(block, batch, clan.kind, own, (ladder, place, rung))
                self.results.set_scores(same, fold, self.task.score(fitted, fold, names))
