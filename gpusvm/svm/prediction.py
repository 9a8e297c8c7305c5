"""Runs a model on new rows."""

from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from gpusvm.devices import Device
from gpusvm.devices.cpu import ThisThread
from gpusvm.engine.decisions import Electorate
from gpusvm.engine.load import Load
from gpusvm.engine.operands import Operands
from gpusvm.engine.placement import note_device
from gpusvm.kernels.jobs import Machine
from gpusvm.kernels.structs import dtype_of

from .model import VALUES_PER_CHUNK, Model

# Work this short stays on the calling thread: handing it to others would take as long.
QUICK_SECONDS, QUICK_ROWS = 5e-4, 512
LANES = 16  # rows that the CPU decides in the time of one


class _Machines:
    """A model on a device. A linear one needs only its weights."""

    def __init__(self, model: Model, device: Device) -> None:
        self.function, self.n_classes, self.device = model.function, model.n_classes, device
        vectors, coef, self._support = model.vectors, model.coef, model.support
        if model.is_folded:
            vectors, coef = model.weights(), sp.eye_array(coef.shape[0], format="csr")
        self.vectors, self.shape = vectors, coef.shape
        self._buffers = device.put(coef.indices.astype(np.int32)), device.put(coef.data)
        machines = np.zeros((1, 1, 1, coef.shape[0]), dtype_of(Machine))
        first = coef.indptr[:-1].astype(np.int64)
        machines["support"] = device.address(self._buffers[0]) + 4 * first
        machines["coef"] = device.address(self._buffers[1]) + 8 * first
        machines["n_support"], machines["intercept"] = np.diff(coef.indptr), model.intercept
        self._words = device.put_records(machines)

    def operands(self, X: Any) -> Operands:
        """Without vectors, X holds the kernel between the rows and all training rows."""
        if self.vectors is None:
            return Operands.of_kernel_values(self.device, X[:, self._support].T)
        centre = self.function.kind == "rbf"
        return Operands.of_features(self.device, self.vectors, X, centre=centre)

    def arguments(self, operands: Operands) -> tuple[Any, Any, int, int]:
        """Return what an electorate decides with."""
        return operands.kernel_words(self.function), self._words, self.shape[1], operands.n_features


class _Booth:
    """Keeps one small job ready, so that a call only has to write its rows in and run it."""

    def __init__(self, model: Model, keep_values: bool, capacity: int) -> None:
        device, self.lock, self.capacity = ThisThread(), Lock(), capacity
        self._machines = _Machines(model, device)
        self._operands = self._machines.operands(np.zeros((capacity, model.vectors.shape[1])))
        rows = Electorate(device, [np.arange(capacity)], model.n_classes, LANES)
        self._start, result = rows.prepare(*self._machines.arguments(self._operands), keep_values)
        self._result = result[0, 0].T

    def decide(self, X: NDArray[Any]) -> NDArray[Any]:
        self._operands.replace_columns(X)
        self._operands.check_range(self._machines.function, 1e300)
        self._start(-(-len(X) // LANES))
        note_device(self._machines.device)
        return self._result[: len(X)].copy()


_booths: WeakKeyDictionary[Model, dict[bool, _Booth]] = WeakKeyDictionary()


def decide_quickly(model: Model, X: Any, keep_values: bool) -> NDArray[Any] | None:
    """Decide a few dense rows at once, with the usual result. Return None for any others."""
    if not type(X) is type(model.vectors) is np.ndarray or len(X) > QUICK_ROWS:
        return None
    n_vectors = model.coef.shape[0 if model.is_folded else 1]
    if Load(len(X) * max(n_vectors, model.coef.shape[0]), X.shape[1]).arithmetic() > QUICK_SECONDS:
        return None
    own = _booths.get(model) or _booths.setdefault(model, {})
    if keep_values not in own or own[keep_values].capacity < len(X):
        own[keep_values] = _Booth(model, keep_values, max(LANES, 1 << (len(X) - 1).bit_length()))
    booth = own[keep_values]
    if not booth.lock.acquire(blocking=False):  # another thread has it
        return None
    try:
        return booth.decide(X) if booth.capacity >= len(X) else None
    finally:
        booth.lock.release()


def decide(model: Model, X: Any, keep_values: bool, device: Device) -> NDArray[Any]:
    """Return the class of each row, or its decision values, (n_rows, n_pairs)."""
    machines = _Machines(model, device)
    n_pairs, n_vectors = machines.shape
    width = n_vectors if sp.issparse(X) or sp.issparse(machines.vectors) else X.shape[1]
    step, parts = max(1, VALUES_PER_CHUNK // max(width, n_pairs)), []
    for begin in range(0, X.shape[0], step):
        chunk = X[begin : begin + step]
        operands = machines.operands(chunk)
        operands.check_range(model.function, 1e300)
        operands.tabulate(0, model.n_classes, device.budget / 4)
        rows = Electorate(device, [np.arange(chunk.shape[0])], model.n_classes)
        parts.append(device.get(rows.decide(*machines.arguments(operands), keep_values))[0, 0].T)
    return np.concatenate(parts)
