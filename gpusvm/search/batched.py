"""Scores an SVM's candidates on the batched engine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from gpusvm.devices import Device
from gpusvm.engine.batch import Batch, Ladder, Solution, solve_ladders
from gpusvm.engine.folds import ClassPairs, Folds
from gpusvm.kernels.jobs import NOT_FINITE, UNCONVERGED
from gpusvm.svm import settings
from gpusvm.svm.model import Model
from gpusvm.svm.svc import NOT_FINITE_MESSAGE, SVC, encode_labels

from .features import View, transformed_view
from .results import Results
from .route import Route
from .task import SINGLE, Candidate, Task, identity

# These bound a ladder's solutions. They change where warm starts come from, so they must not
# depend on the memory budget.
MOST_RUNGS, MOST_FOLDS, MOST_BLOCK_VALUES = 16, 128, 2**23
TRAIN, TEST = 0, 1
FEATURE_SHARE = 0.3  # of the budget


class Family(NamedTuple):
    """Candidates that differ only in C."""

    parameters: Candidate  # the SVM's
    Cs: list[float]
    rows: list[list[int]]  # the results' rows for each C


class Block(NamedTuple):
    """Some folds, solved together."""

    indices: list[int]
    views: list[View]  # one for all, or one for each
    folds: Folds


class BatchedScorer:
    """Holds what the candidates of a search share: labels, folds and features."""

    def __init__(self, task: Task, route: Route, results: Results, device: Device) -> None:
        self.task, self.route, self.results, self.device = task, route, results, device
        self._classes, labels = encode_labels(task.y)
        # The engine sees rows sorted by class, so that a pair's products lie together, and so
        # that the test rows in one vector mostly vote alike.
        self._order = np.argsort(labels, kind="stable")
        self._position, self._labels = np.argsort(self._order), labels[self._order]
        self._whole = None if route.has_transformers else View(device, task.X, self._order)
        self._weights = settings.check_weights(task.fit_params.get(route.weight_name), len(labels))[
            self._order
        ]
        settings.check_two_classes(self._labels, self._weights)
        self._pairs = ClassPairs(device, self._labels, len(self._classes))
        self._by_accuracy = (
            task.scoring is None or task.scoring == "accuracy"
        ) and not task.return_train_score
        self._blocks: dict[Any, tuple[Block | None, dict[int, Exception]]] = {}
        self._class_weights: dict[Any, NDArray[Any]] = {}
        self._n_kernels = 0

    def _rows(self, fold: int, part: int = TRAIN) -> NDArray[np.intp]:
        """Return a fold's training or test rows, as the engine numbers them."""
        return self._position[self.task.splits[fold][part]]

    def score(self, rows: Sequence[int]) -> Iterator[tuple[list[int], float]]:
        """Score some rows' candidates. Yields the rows touched and how many candidates' worth."""
        n_folds = len(self.task.splits)
        width = len(self._classes) - 1
        if self.route.has_transformers:
            width = max(width, *getattr(self.task.X, "shape", ())[1:2], 1)
        size = min(MOST_FOLDS, max(1, MOST_BLOCK_VALUES // (len(self._labels) * width)))
        n_blocks = -(-n_folds // size)
        for key, (setting, families) in self._group(rows).items():
            self._n_kernels += len(families)
            touched = [row for family in families for same in family.rows for row in same]
            for number, part in enumerate(np.array_split(np.arange(n_folds), n_blocks), 1):
                block, errors = self._block((key, number), setting, part.tolist())
                for fold, error in errors.items():
                    self.results.fail(touched, [fold], error)
                for done in self._score_block(block, families) if block else ():
                    yield done if number == n_blocks else [], len(done) / n_blocks

    def _group(self, rows: Sequence[int]) -> dict[Any, tuple[Candidate, list[Family]]]:
        """Sort candidates by their transformers' setting, and then into families."""
        found: dict[Any, tuple[Candidate, Candidate, dict[float, list[int]]]] = {}
        for row in rows:
            setting, changed = self.route.split(self.results.candidates[row])
            try:
                settings.check_parameters(changed)
                if self.route.invalid:
                    settings.check_parameters(self.route.defaults | changed)
            except ValueError as error:
                self.results.fail([row], range(len(self.task.splits)), error)
                continue
            parameters = self.route.defaults | changed
            if parameters["kernel"] in ("linear", "precomputed"):
                parameters["gamma"] = 1.0
            key = (
                tuple((name, identity(value)) for name, value in sorted(setting.items())),
                settings.kernel_function(
                    *map(parameters.__getitem__, ("kernel", "gamma", "coef0", "degree"))
                ),
                identity(parameters["class_weight"]),
                *map(
                    parameters.__getitem__,
                    ("kernel", "tol", "max_iter", "break_ties", "decision_function_shape"),
                ),
            )
            if key not in found:
                found[key] = setting, parameters, defaultdict(list)
            found[key][2][float(parameters["C"])].append(row)

        groups: dict[Any, tuple[Candidate, list[Family]]] = {}
        for key, (setting, parameters, by_c) in found.items():
            Cs = sorted(by_c)
            for begin in range(0, len(Cs), MOST_RUNGS):
                rungs = Cs[begin : begin + MOST_RUNGS]
                family = Family(parameters, rungs, [by_c[C] for C in rungs])
                groups.setdefault(key[0], (setting, []))[1].append(family)
        return groups

    def _block(
        self, key: Any, setting: Candidate, indices: list[int]
    ) -> tuple[Block | None, dict[int, Exception]]:
        """Return the folds that can be trained, and the errors of the others."""
        if key in self._blocks:
            return self._blocks[key]
        held = sum(
            view.n_bytes for block, _ in self._blocks.values() if block for view in block.views
        )
        if held > FEATURE_SHARE * self.device.budget / 2 or len(self._blocks) > 64:
            self._blocks.clear()
        usable, views, weights, errors = [], [], [], {}
        for fold in indices:
            train = self._rows(fold)
            try:
                settings.check_two_classes(self._labels[train], self._weights[train])
                if self._whole is None:
                    views.append(
                        transformed_view(self.device, self.task, setting, fold, self._order)
                    )
            except Exception as error:
                errors[fold] = error
                continue
            usable.append(fold)
            weights.append(np.bincount(train, minlength=len(self._labels)) * self._weights)
        block = None
        if usable:
            folds = Folds(
                self.device, np.array(weights), [np.sort(self._rows(fold, TEST)) for fold in usable]
            )
            block = Block(usable, [self._whole] if self._whole else views, folds)
        self._blocks[key] = block, errors
        return block, errors

    def _ladder(self, block: Block, family: Family) -> Ladder:
        kernel, gamma, coef0, degree = map(
            family.parameters.__getitem__, ("kernel", "gamma", "coef0", "degree")
        )
        if isinstance(gamma, str):
            views = block.views * (len(block.indices) // len(block.views))
            found = [
                (view, view.gamma(gamma, f, self._rows(f)))
                for view, f in zip(views, block.indices, strict=True)
            ]
            found = found[:1] if len(set(found)) == 1 else found
        else:
            found = [(view, float(gamma)) for view in block.views]
        kernels = [
            (view.operands(kernel), settings.kernel_function(kernel, g, coef0, degree))
            for view, g in found
        ]
        for operands, function in kernels:
            operands.check_range(function)
        rule = family.parameters["class_weight"]
        key = identity(rule), *(block.indices if rule is not None else ())
        if key not in self._class_weights:
            trains = [self._labels[self._rows(fold)] for fold in key[1:] or [0]]
            weights = np.array(
                [settings.class_weights(rule, self._classes, labels) for labels in trains]
            )
            self._class_weights[key] = weights[:1] if (weights == weights[0]).all() else weights
        tol, max_iter = family.parameters["tol"], family.parameters["max_iter"]
        return Ladder(kernels, self._class_weights[key], family.Cs, tol, max_iter)

    def _score_block(self, block: Block, families: list[Family]) -> Iterator[list[int]]:
        started, ladders, valid = perf_counter(), [], []
        for family in families:
            try:
                ladders.append(self._ladder(block, family))
                valid.append(family)
            except (ValueError, TypeError) as error:
                self.results.fail(
                    [row for same in family.rows for row in same], block.indices, error
                )
        distinct = {id(o): o for ladder in ladders for o, _ in ladder.kernels}
        for operands in distinct.values():
            memory = FEATURE_SHARE * self.device.budget / 2 / len(distinct)
            operands.tabulate(self._n_kernels, len(self._classes), memory)

        for members, batch in solve_ladders(self.device, self._pairs, block.folds, ladders):
            solved = perf_counter()
            ladder, rung, rows = np.array(
                [
                    (ladder, rung, row)
                    for ladder, member in enumerate(members)
                    for rung, same in enumerate(valid[member].rows)
                    for row in same
                ]
            ).T
            cells = np.ix_(rows, block.indices)
            if self._by_accuracy and not any(
                valid[member].parameters["break_ties"] for member in members
            ):
                self.results.table("test", SINGLE)[cells] = self._accuracy(batch)[ladder, rung]
            else:
                self._apply_scorers(block, batch, [valid[member] for member in members])
            status = batch.status.max(axis=3)[ladder, :, rung]
            self.results.n_unconverged += np.count_nonzero(status == UNCONVERGED)
            for row, fold in np.argwhere(status == NOT_FINITE).tolist():
                self.results.fail(
                    [rows[row]], [block.indices[fold]], ValueError(NOT_FINITE_MESSAGE)
                )
            self.results.table("fit", "time")[cells] = (solved - started) / status.size
            self.results.table("score", "time")[cells] = (perf_counter() - solved) / status.size
            yield rows.tolist()
            started = perf_counter()

    def _accuracy(self, batch: Batch) -> NDArray[np.float64]:
        """Return the accuracy of a whole batch, (n_ladders, n_rungs, n_folds)."""
        rows, starts = batch.folds.test_rows, batch.folds.test_bounds[:-1]
        right = batch.predict() == self._labels[rows]
        given = self.task.fit_params.get("sample_weight")
        if given is None:
            return np.add.reduceat(right, starts, axis=2) / np.diff(batch.folds.test_bounds)
        weights = np.asarray(given, float)[self._order[rows]]
        return np.add.reduceat(right * weights, starts, axis=2) / np.add.reduceat(weights, starts)

    def _apply_scorers(self, block: Block, batch: Batch, families: list[Family]) -> None:
        """Give each solution to the user's scorers as a fitted estimator."""
        for ladder, family in enumerate(families):
            for place, fold in enumerate(block.indices):
                view = block.views[place % len(block.views)]
                for rung, rows in enumerate(family.rows):
                    svc = SVC(**family.parameters)
                    svc.C, svc.device = family.Cs[rung], "cpu"
                    self._adopt(
                        svc,
                        batch.ladders[ladder],
                        batch.solution(ladder, place, rung),
                        view,
                        place,
                        fold,
                    )
                    fitted = svc
                    if self.route.step:
                        fitted = Pipeline(
                            [
                                *(view.steps or self.task.estimator.steps[:-1]),
                                (self.route.step, svc),
                            ]
                        )
                    elif hasattr(self.task.X, "columns") and all(
                        isinstance(c, str) for c in self.task.X.columns
                    ):
                        svc.feature_names_in_ = np.asarray(self.task.X.columns, object)
                    self.results.set_scores(rows, fold, self.task.score(fitted, fold))

    def _adopt(
        self, svc: SVC, ladder: Ladder, solution: Solution, view: View, place: int, fold: int
    ) -> None:
        """Fill in the estimator that fitting the fold's training rows alone would have given."""
        train, pairs = self._rows(fold), self._pairs
        present, labels = np.unique(self._labels[train], return_inverse=True)
        kept = np.isin(pairs.first_class, present) & np.isin(pairs.second_class, present)
        position = np.zeros(len(self._labels), np.int32)
        position[train] = np.arange(len(train))
        # A pair with an absent class has no support vectors.
        by_pair: list[Any] = [field[kept] for field in solution[2:]]
        solution = Solution(position[solution.rows], solution.coef, *by_pair)
        operands, function = ladder.kernels[place % len(ladder.kernels)]
        X = None if svc.kernel == "precomputed" else view.X[train]
        shape = len(train), len(train) if X is None else X.shape[1]
        model = Model.from_solution(solution, function, labels, X, operands.centre)
        class_weights = ladder.class_weights[place % len(ladder.class_weights), present]
        svc._adopt(model, solution, self._classes[present], class_weights, shape, self.device.name)
        svc.n_features_in_ = shape[1]
