"""Checks a card's answers on the host, in float64, against a faulty driver or kernel."""

import numpy as np
import sklearn.svm

from gpusvm.devices import CardFault, Device
from gpusvm.kernels.jobs import CONVERGED

from .batch import LARGEST_C, Batch
from .decisions import Electorate
from .folds import Folds, Pairs
from .ladders import Ladder
from .operands import KernelFunction, Operands

MOST_PAIRS, MOST_VALUES = 10, 2**21  # of the kernel, for each pair that is checked
ROUNDING = 2e-7  # three times that of a float32 kernel value


def check_solution(batch: Batch, ladder: int, fold: int, rung: int) -> None:
    """Raise CardFault unless a sample of one model's variables meet the optimality conditions."""
    own, pairs, rng = batch.ladders[ladder], batch.pairs, np.random.default_rng(0)
    solution, (operands, function) = batch.solution(ladder, fold, rung), own.kernel_of(fold)
    C, ends = min(own.Cs[rung], LARGEST_C), np.cumsum(solution.counts)
    for pair in rng.permutation(np.flatnonzero(solution.status == CONVERGED))[:MOST_PAIRS]:
        place = slice(ends[pair] - solution.counts[pair], ends[pair])
        support, coef = solution.rows[place], solution.coef[place]
        if not ((support >= 0) & (support < pairs.n_rows)).all():
            raise CardFault("a solution names rows that do not exist")
        rows, signs, linear = pairs.variables.of_pair(pair)
        by_side = np.zeros((2, pairs.n_rows))
        by_side[(coef < 0).astype(int), support] = np.abs(coef)
        size = by_side[(signs < 0).astype(int), rows]
        sides = pairs.classes_of(pair, signs)
        bound = batch.folds.weights[fold, rows] * (own.class_weights_of(fold)[sides] * C)
        if not ((size <= bound).all() and abs(coef.sum()) <= 1e-7 * size.sum()):
            raise CardFault("a solution breaks its constraints")

        sample = rng.permutation(len(rows))[: max(16, MOST_VALUES // (len(support) + 1))]
        K = operands.on_host(function, support, rows[sample])
        decision = coef @ K + solution.intercept[pair]
        pull = signs[sample] * (linear[sample] - decision) - own.epsilon  # on |β|, upwards
        size, bound = size[sample], bound[sample]
        violation = np.maximum(np.where(size < bound, pull, 0), np.where(size > 0, -pull, 0))
        if not (violation <= 1.1 * own.tol + ROUNDING * (np.abs(coef) @ np.abs(K))).all():
            raise CardFault(f"a solution misses the optimality conditions by {violation.max():.2g}")


def self_check(device: Device) -> None:
    """Run every kernel on a tiny problem, and raise CardFault unless LIBSVM agrees."""
    rng = np.random.default_rng(0)
    labels = (
        np.arange(device.wide.width + 9) % 2
    )  # two slices for a wide team, so that it is helped
    X = rng.normal(size=(len(labels), 2)) + 5.0 * labels[:, None]
    operands, function = Operands.of_features(device, X, centre=True), KernelFunction("rbf", 0.02)
    few = np.arange(5)
    corner = Operands.of_features(device, X[few], centre=True)
    found = device.get(corner.gram(function, np.float64))
    if not np.allclose(found, corner.on_host(function, few, few), rtol=1e-9):
        raise CardFault("its Gram matrix is wrong")

    ladder = Ladder([(operands, function)], np.ones((1, 2)), [3.0, 10.0], 1e-3, -1)
    usual = device.wide_from
    for device.wide_from, rows in (0, np.arange(len(labels))), (usual, np.arange(40)):
        pairs = Pairs.of_classes(device, labels, 2, rows)
        batch = Batch(device, pairs, Folds(device, np.ones((1, len(labels)))), [ladder]).solve()
        found = device.get(batch.decide(Electorate(device, [few], 2), keep_values=True))[0, 1, 0]
        expected = sklearn.svm.SVC(C=10.0, gamma=function.gamma).fit(X[rows], labels[rows])
        if not np.allclose(found, -expected.decision_function(X[few]), rtol=0, atol=0.01):
            raise CardFault("its decisions differ from LIBSVM's")
