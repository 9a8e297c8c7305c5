"""Least-squares SVMs (Suykens and Vandewalle, 1999), for many values of C at once.

With H = K + I/C, the model solves H·α + b = y with Σα = 0. One eigendecomposition of K gives H⁻¹
for every C. With B = H⁻¹ − H⁻¹11ᵀH⁻¹ / 1ᵀH⁻¹1, we have α = B·y, and the residuals of the model
fitted without some rows V are (B_VV)⁻¹·α_V (An, Liu and Venkatesh, 2007).
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, cho_solve, cholesky, lapack

from gpusvm.devices import Buffer, Device

from .answers import Answers
from .decisions import Electorate
from .folds import Folds
from .ladders import Ladder, Ladders

MATRICES = 4  # of n x n float64 values, that a decomposition needs
SMALL, FEW = 400, 8  # with more rows and fewer Cs than these, a factor for each C is quicker


def check_size(device: Device, n: int) -> None:
    work = f"A least-squares SVM on {n:,} rows"
    device.require(MATRICES * 8 * n * n, work, "SVC and SVR need far less.")


def code(values: NDArray[Any], n_classes: int | None) -> NDArray[np.float64]:
    """Return targets as columns: the numbers, or ±1 for each class, or for the second of two."""
    if n_classes is None:
        return values[:, None]
    return np.where(values[:, None] == np.arange(n_classes == 2, n_classes), 1.0, -1.0)


def decode(values: NDArray[Any]) -> NDArray[Any]:
    """Return the classes that decision values, along the last axis, stand for."""
    return (values[..., 0] > 0).astype(int) if values.shape[-1] == 1 else values.argmax(axis=-1)


def eliminate_intercept(solved_y: Buffer, solved_ones: Buffer) -> tuple[Buffer, Buffer]:
    """Return α and b, given H⁻¹y and H⁻¹1 with rows along the last axis but one."""
    intercept = solved_y.sum(axis=-2, keepdims=True) / solved_ones.sum(axis=-2, keepdims=True)
    return solved_y - solved_ones * intercept, intercept


class _Models(ABC):
    """The models of some rows for some values of C. A subclass can apply H⁻¹."""

    @abstractmethod
    def _solve(self, sides: Buffer) -> Buffer:
        """Return H⁻¹·sides for each C."""

    @abstractmethod
    def _blocks(self, held: Buffer) -> Iterator[Buffer]:
        """Yield H⁻¹ among each fold's held-out rows, for one C after another."""

    def fit(self, device: Device, Y: NDArray[Any]) -> Self:
        solved = self._solve(device.put(np.c_[Y - Y.mean(axis=0), np.ones(len(Y))]))
        self.ones = solved[:, :, -1:]
        self.alpha, intercept = eliminate_intercept(solved[:, :, :-1], self.ones)
        self.intercept = intercept + device.put(Y.mean(axis=0))
        return self

    def residuals(self, xp: Any, held: Buffer) -> Buffer:
        """Return (n_Cs, n_folds, size, n_outputs), for folds that each hold ``size`` rows out."""
        found = []
        for B, ones, alpha in zip(self._blocks(held), self.ones, self.alpha, strict=True):
            B = B - ones[held] * ones[held].transpose(0, 2, 1) / ones.sum()
            found.append(alpha[held] / B if held.shape[1] == 1 else xp.linalg.solve(B, alpha[held]))
        return xp.stack(found)


class _Spectrum(_Models):
    def __init__(self, device: Device, K: Buffer, Cs: Sequence[float]) -> None:
        values, self._vectors = device.at_length(lambda: device.xp.linalg.eigh(K), len(K))
        self._inverse = 1 / (values + device.put(1 / np.array(Cs))[:, None])  # (n_Cs, n)

    def _solve(self, sides: Buffer) -> Buffer:
        return self._vectors @ (self._inverse[:, :, None] * (self._vectors.T @ sides))

    def _blocks(self, held: Buffer) -> Iterator[Buffer]:
        rows = self._vectors[held]
        return ((rows * inverse) @ rows.transpose(0, 2, 1) for inverse in self._inverse)


class _Factor(_Models):
    """Cholesky's factor for one C, on the host."""

    def __init__(self, device: Device, K: NDArray[Any], C: float) -> None:
        H, self._wait = K.copy(), partial(device.at_length, n_rows=len(K))
        H[np.diag_indices(len(H))] += 1 / C
        self._upper = self._wait(lambda: cholesky(H.T, overwrite_a=True, check_finite=False))

    def _solve(self, sides: Buffer) -> Buffer:
        return cho_solve((self._upper, False), sides, check_finite=False)[None]

    @cached_property
    def _inverse(self) -> NDArray[Any]:
        """Only its upper half is filled."""
        return self._wait(lambda: lapack.dpotri(self._upper, overwrite_c=True)[0])

    def _blocks(self, held: Buffer) -> Iterator[Buffer]:
        rows, columns = held[:, :, None], held[:, None]
        yield self._inverse[np.minimum(rows, columns), np.maximum(rows, columns)]


def _fit(
    device: Device, K: Buffer, Y: NDArray[Any], Cs: Sequence[float]
) -> Iterator[tuple[slice, _Models]]:
    """Yield the models for some of the Cs at a time, with their places."""
    done = 0
    if not device.is_card and len(K) > SMALL and len(Cs) <= FEW:
        with suppress(LinAlgError):  # H is indefinite, or nearly singular
            for C in Cs:
                yield slice(done, done + 1), _Factor(device, K, C).fit(device, Y)
                done += 1
    if done < len(Cs):
        yield slice(done, None), _Spectrum(device, K, Cs[done:]).fit(device, Y)


class SpectralBatch:
    """Stands in for ``Batch``. Ladders may differ in length, and the shorter ones are padded."""

    trainer = "native"

    def __init__(
        self,
        device: Device,
        folds: Folds,
        ladders: Ladders,
        Y: NDArray[Any],
        classifies: bool,
    ) -> None:
        self.device, self.folds, self.ladders = device, folds, ladders
        self._Y, self._classifies = Y, classifies
        self._n_rungs = int(ladders.n_rungs.max())
        self._values: dict[Electorate, NDArray[np.float64]] = {}

    def status(self) -> Buffer:
        return self.device.put(
            np.zeros((len(self.ladders), self.folds.n_folds, self._n_rungs), int)
        )

    def decide(self, rows: Electorate, keep_values: bool = False) -> Buffer:
        """Return what ``Batch.decide`` would: for two classes, a positive value means the first."""
        if rows not in self._values:
            found = np.zeros((len(self.ladders), self._n_rungs, len(rows.rows), self._Y.shape[1]))
            for place, ladder in enumerate(self.ladders):
                fill = self._by_leaving_out if self._can_leave_out(ladder, rows) else self._by_fold
                fill(ladder, rows, found[place, : len(ladder.Cs)])
            self._values[rows] = found
        values = self._values[rows]
        signed = np.moveaxis(-values if self._classifies else values, -1, -2)
        return self.device.put(signed if keep_values else decode(values).astype(np.int32))

    def tally(self, answers: Answers) -> NDArray[np.float64]:
        return answers.prepare(self.decide(answers.rows, not answers.n_classes), None)()

    def _can_leave_out(self, ladder: Ladder, rows: Electorate) -> bool:
        """Whether all folds share a kernel, and each trains on just the rows it does not score."""
        weights = self.folds.weights
        fold = np.repeat(np.arange(len(weights)), np.diff(rows.bounds))
        used, counts = weights.any(axis=0), weights.copy()
        np.add.at(counts, (fold, rows.rows), 1)
        return len(ladder.kernels) == 1 < len(weights) and bool((counts == used).all())

    def _by_leaving_out(self, ladder: Ladder, rows: Electorate, out: NDArray[Any]) -> None:
        device, (operands, function) = self.device, ladder.kernels[0]
        used = np.flatnonzero(self.folds.weights.any(axis=0))
        index = device.put(used)
        K = operands.gram(function, np.float64)[index[:, None], index]
        by_size = defaultdict(list)
        for begin, end in pairwise(rows.bounds):
            by_size[end - begin].append(range(begin, end))
        parts = [
            part
            for size, group in by_size.items()
            for part in np.array_split(group, -(-len(group) * size // len(used)))
        ]
        for rungs, models in _fit(device, K, self._Y[used], ladder.Cs):
            for part in parts:
                held = rows.rows[part]
                residuals = models.residuals(device.xp, device.put(np.searchsorted(used, held)))
                out[rungs, part] = self._Y[held] - device.get(residuals)

    def _by_fold(self, ladder: Ladder, rows: Electorate, out: NDArray[Any]) -> None:
        device = self.device
        for fold, (begin, end) in enumerate(pairwise(rows.bounds)):
            if fold < len(ladder.kernels):
                operands, function = ladder.kernels[fold]
                K = operands.gram(function, np.float64)
            train = np.repeat(np.arange(len(self._Y)), self.folds.weights[fold].astype(int))
            index, scored = device.put(train), device.put(rows.rows[begin:end])
            own, across = K[index[:, None], index], K[index[:, None], scored].T
            for rungs, models in _fit(device, own, self._Y[train], ladder.Cs):
                out[rungs, begin:end] = device.get(across @ models.alpha + models.intercept)
