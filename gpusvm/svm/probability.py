"""Probabilities by Platt scaling and pairwise coupling, as in LIBSVM.

Each class pair's held-out decisions f fit a sigmoid 1 / (1 + exp(A·f + B)) (Lin, Lin and Weng,
2007). The pairs' probabilities are then coupled by the second method of Wu, Lin and Weng (2004).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.utils import check_random_state, gen_batches

from gpusvm.devices import Device
from gpusvm.engine.batching import solve_ladders
from gpusvm.engine.decisions import Electorate
from gpusvm.engine.folds import Folds, Pairs, class_pairs
from gpusvm.engine.ladders import Ladder, Ladders

N_FOLDS = 5
LEAST = 1e-7  # a pair's probability stays this far from 0 and 1
VALUES_PER_CHUNK = 2**22


def calibrate(
    device: Device, pairs: Pairs, ladder: Ladder, labels: NDArray[Any], weights: NDArray[Any],
    random_state: Any,
) -> NDArray[np.float64]:  # fmt: skip
    """Return A and B, (2, n_pairs), from stratified folds that are solved as one batch."""
    rows = check_random_state(random_state).permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    tests = [rows[fold::N_FOLDS] for fold in range(min(N_FOLDS, len(rows)))]
    training = np.tile(weights, (len(tests), 1))
    for fold, test in enumerate(tests):
        training[fold, test] = 0
    ((_, batch),) = solve_ladders(device, pairs, Folds(device, training), Ladders.of([ladder]))
    held_out = Electorate(device, tests, pairs.n_classes)
    values, labels = device.get(batch.decide(held_out, True))[0, 0], labels[held_out.rows]
    is_first = labels == pairs.first_class[:, None]
    pair, row = np.nonzero(is_first | (labels == pairs.second_class[:, None]))
    return fit_sigmoids(values[pair, row], is_first[pair, row], pair, pairs.n_pairs)


def fit_sigmoids(
    f: NDArray[Any], positive: NDArray[Any], pair: NDArray[Any], n_pairs: int
) -> NDArray[np.float64]:
    """Minimise each pair's cross-entropy against smoothed labels, by damped Newton steps."""

    def total(terms: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(pair, terms, n_pairs)

    def loss(A: NDArray[Any], B: NDArray[Any]) -> NDArray[np.float64]:
        z = A[pair] * f + B[pair]
        return total(np.logaddexp(0, z) - (1 - target) * z)

    n_positive, n_negative = total(positive), total(~positive)
    target = np.where(positive, 1 - 1 / (n_positive + 2)[pair], 1 / (n_negative + 2)[pair])
    point = np.array([np.zeros(n_pairs), np.log((n_negative + 1) / (n_positive + 1))])
    for _ in range(100):
        p = expit(-point[0, pair] * f - point[1, pair])
        slope, bend = np.array([total(f * (target - p)), total(target - p)]), p * (1 - p)
        a, b, c = total(f * f * bend) + 1e-12, total(f * bend), total(bend) + 1e-12
        step = np.array([b * slope[1] - c * slope[0], b * slope[0] - a * slope[1]])
        step = step / np.maximum(a * c - b * b, 1e-12 * a * c)
        gain = -(slope * step).sum(axis=0)
        if (gain < 1e-10).all():
            break
        length, before = (gain >= 1e-10).astype(float), loss(*point)
        for _ in range(30):
            too_far = loss(*point + length * step) > before - 1e-4 * length * gain + 1e-12
            if not too_far.any():
                break
            length[too_far] /= 2
        point = point + length * step
    return point


def couple(values: NDArray[Any], A: NDArray[Any], B: NDArray[Any], k: int) -> NDArray[np.float64]:
    """Return the p with Σp = 1 that minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)², for each row of decisions."""
    first, second = class_pairs(k)
    result, diagonal = np.empty((len(values), k)), np.arange(k)
    for rows in gen_batches(len(values), max(1, VALUES_PER_CHUNK // k**2)):
        wins = np.clip(expit(-A * values[rows] - B), LEAST, 1 - LEAST)
        r = np.zeros((len(wins), k, k))
        r[:, first, second], r[:, second, first] = wins, 1 - wins
        Q = -r * r.transpose(0, 2, 1)
        Q[:, diagonal, diagonal] = (r * r).sum(axis=1)
        # Adding 11ᵀ changes nothing where Σp = 1, and makes Q regular.
        p = np.maximum(np.linalg.solve(Q + 1, np.ones((len(Q), k, 1)))[..., 0], LEAST**2)
        result[rows] = p / p.sum(axis=1, keepdims=True)
    return result
