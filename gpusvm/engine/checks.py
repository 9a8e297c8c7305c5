"""Checks a card's answers on the host, in float64, against a faulty driver or kernel."""

from typing import Any

import numpy as np
import sklearn.svm
from numpy.typing import NDArray

from gpusvm.devices import CardFault, Device
from gpusvm.kernels.jobs import CONVERGED

from .answers import Answers
from .batch import LARGEST_C, Batch
from .decisions import Electorate
from .folds import Folds, Pairs
from .ladders import Ladder, Ladders
from .operands import KernelFunction, Operands

MOST_PAIRS, MOST_VALUES = 10, 2**21  # of the kernel, for each pair that is checked
ROOM_FOR_32 = 6144  # bytes of shared memory, for a working set of so many variables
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


def _check_libraries(device: Device, X: NDArray[Any], function: KernelFunction) -> None:
    """Use the Gram kernel, cuBLAS, cuSOLVER, and NVRTC, by which CuPy does arithmetic."""
    operands, rows = Operands.of_features(device, X, centre=True), np.arange(len(X))
    K, expected = operands.gram(function, np.float64), operands.on_host(function, rows, rows)
    if not np.allclose(device.get(K), expected, rtol=1e-9):
        raise CardFault("its Gram matrix is wrong")
    values, vectors = device.xp.linalg.eigh(K)
    if not np.allclose(device.get((vectors * values) @ vectors.T), expected):
        raise CardFault("its linear algebra is wrong")


def self_check(device: Device) -> None:
    """Run every kernel and library on a tiny problem, and raise CardFault unless LIBSVM agrees."""
    labels = (
        np.arange(device.wide.width + 9) % 2
    )  # two slices for a wide team, so that it is helped
    X = np.random.default_rng(0).normal(size=(len(labels), 2)) + 5.0 * labels[:, None]
    operands, function = Operands.of_features(device, X, centre=True), KernelFunction("rbf", 0.02)
    few, folds = np.arange(5), Folds(device, np.ones((1, len(labels))))
    _check_libraries(device, X[few], function)
    answers = Answers(Electorate(device, [few], 2), labels[few], None, 2)
    usual, room = device.wide_from, device.shared_bytes
    # The general solver takes a single small fit, and rounds take several, whole or in parts.
    for device.wide_from, device.shared_bytes, n, Cs in (
        (0, room, len(labels), [10.0]),
        (usual, room, 36, [10.0]),
        (usual, room, 36, [3.0, 10.0]),
        (0, ROOM_FOR_32, 36, [3.0, 10.0]),
    ):
        ladders = Ladders.of([Ladder([(operands, function)], np.ones((1, 2)), Cs, 1e-3, -1)])
        batch = Batch(device, Pairs.of_classes(device, labels, 2, np.arange(n)), folds, ladders)
        found = device.get(batch.solve().decide(answers.rows, keep_values=True))[0, -1, 0]
        expected = sklearn.svm.SVC(C=10.0, gamma=function.gamma).fit(X[:n], labels[:n])
        if not np.allclose(found, -expected.decision_function(X[few]), rtol=0, atol=0.01):
            raise CardFault("its decisions differ from LIBSVM's")
    if batch.tally(answers)[0, -1, 0, 1:3].sum() != sum(expected.predict(X[few]) == labels[few]):
        raise CardFault("its counts are wrong")
