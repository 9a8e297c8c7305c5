"""Features or inner products on a device, in the form that the kernels read."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.extmath import row_norms

from gpusvm.devices import Buffer, Device, Launch
from gpusvm.devices.cuda import card_of
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .spaces import VALUE_WORK, carve

# Looking a product up costs about as much as computing one over this many features.
FEATURES_PER_LOOKUP, FEATURES_PER_CARD_LOOKUP = 40, 12
MIRRORED = 100  # features; from here, copying a value to its mirror image is quicker than computing
BLAS_GAIN = 8  # on a card, over products that are summed one feature at a time
NARROW = 128  # features; up to here, dense products are quicker than sparse ones
TILE_ROWS, TILE_VALUES = 256, 2**16
LARGEST_VALUE = 1e36  # sums of a few must still fit in float32


class KernelFunction(NamedTuple):
    """A kernel with its numbers settled. A precomputed one is "linear" on its own values."""

    kind: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


def _dense_enough(sparse: Any) -> bool:
    return sparse.shape[1] <= NARROW or 4 * sparse.nnz >= sparse.shape[0] * sparse.shape[1]


def _squares(X: Any) -> Any:
    if card_of(X) is not None:
        return (X * X).sum(axis=1)
    return np.einsum("ij,ij->i", X, X) if type(X) is np.ndarray else row_norms(X, squared=True)


def _largest(squares: Any) -> float:
    return float(squares.max()) if len(squares) else 0.0


def _offset(X: NDArray[Any]) -> NDArray[np.float64] | None:
    """Return the mean row, unless it is too near the origin to cost the products a digit or two."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean = X.mean(axis=0, dtype=float)
        return mean if float((mean * mean).sum() - 0.99 * _squares(X).sum() / len(X)) > 0 else None


class Operands:
    """The two matrices whose rows a kernel is taken between."""

    centre: Any = None  # what was subtracted from every row
    features: Buffer = None  # the rows on the device, if they are dense
    _matrices: list[Any]  # on the host
    _is_table = False

    def __init__(self, device: Device, row_norms: NDArray[Any], column_norms: NDArray[Any]) -> None:
        self.device, self.shape = device, (len(row_norms), len(column_norms))
        self._largest_row = _largest(row_norms)
        self.largest_product = max(self._largest_row, _largest(column_norms))
        self.record = np.zeros((), dtype_of(jobs.Kernel))
        self._buffers: dict[str, Buffer] = {}
        self._hold("row_norms", self._put(row_norms))
        self._hold("column_norms", self._put(column_norms))

    @classmethod
    def of_features(cls, device: Device, X: Any, Z: Any = None, *, centre: bool) -> Self:
        """Take dense or sparse rows, or float64 rows on this card. Z defaults to X.

        Centring keeps distances exact far from the origin. Sparse rows are made dense only if they
        are narrow, or would take little more memory.
        """
        given = [X] if Z is None else [X, Z]
        if X.shape[1:] != given[-1].shape[1:]:
            raise ValueError(f"Rows of shapes {X.shape} and {Z.shape} cannot be compared.")
        if any(sp.issparse(M) and not _dense_enough(M) for M in given):
            return cls._of_sparse(device, given)
        given = [M.toarray() if sp.issparse(M) else M for M in given]
        shift = _offset(given[0]) if centre and len(given[0]) else None
        matrices = [M.astype(float, copy=False) if shift is None else M - shift for M in given]
        self = cls._with_norms(device, matrices)
        buffers = [self._put(M) for M in matrices]
        self._hold("rows", buffers[0])
        self._hold("columns", buffers[-1])
        self.centre, self.features = shift, buffers[0]
        self.record["n_features"] = X.shape[1]
        self.record["noise"] = np.finfo(float).eps * (2 + np.sqrt(X.shape[1]))
        return self

    @classmethod
    def _with_norms(cls, device: Device, matrices: list[Any]) -> Self:
        with np.errstate(over="ignore"):
            norms = [_squares(M) for M in matrices]
        self = cls(device, norms[0], norms[-1])
        self._matrices = matrices
        return self

    @classmethod
    def _of_sparse(cls, device: Device, given: list[Any]) -> Self:
        matrices = [sp.csr_array(M, dtype=float, copy=True) for M in given]
        for M in matrices:
            M.sum_duplicates()  # which also sorts each row
            if max(M.nnz, M.shape[1]) >= 2**31 - 1:
                raise ValueError("Sparse rows are limited to 2³¹ columns and stored values.")
        self = cls._with_norms(device, matrices)
        for side, M in ("row", matrices[0]), ("column", matrices[-1]):  # each with a spare place
            self._hold(f"{side}s", self._put(np.append(M.data, 0)))
            self._hold(f"{side}_features", device.put(np.append(M.indices, 0).astype(np.int32)))
            self._hold(f"{side}_starts", device.put(M.indptr.astype(np.int32)))
        self.record["is_sparse"], self.record["noise"] = True, 16 * np.finfo(float).eps
        return self

    @classmethod
    def of_kernel_values(cls, device: Device, values: NDArray[Any]) -> Self:
        """Take a precomputed kernel, with a row for each training row."""
        n_rows, n_columns = values.shape
        diagonal = values.diagonal() if n_rows == n_columns else np.zeros(max(values.shape))
        self = cls(device, diagonal[:n_rows], diagonal[:n_columns])
        self.largest_product = float(max(values.max(initial=0), -values.min(initial=0)))
        self._matrices, self._is_table = [values], True
        return self._with_products(self._put(values))

    def replace_columns(self, Z: NDArray[np.float64]) -> None:
        """Write other dense rows over the first of Z's. Only the CPU sees such a change."""
        columns, norms = self._buffers["columns"][: len(Z)], self._buffers["column_norms"][: len(Z)]
        columns[...] = Z if self.centre is None else Z - self.centre
        norms[...] = _squares(columns)
        self.largest_product = max(self._largest_row, norms.max())

    def _put(self, array: NDArray[Any]) -> Buffer:
        if card_of(array) is not None:
            return self.device.xp.ascontiguousarray(array)
        return self.device.put(np.require(array, float, ["C", "A"]))

    def _hold(self, field: str, buffer: Buffer) -> None:
        self._buffers[field] = buffer
        self.record[field] = self.device.address(buffer)

    def _with_products(self, products: Buffer) -> Self:
        self._hold("products", products)
        self.device.n_moves += 1
        self.record["stride"] = self.shape[1]
        self.record["n_features"] = self.record["is_sparse"] = 0
        return self

    @property
    def n_features(self) -> int:
        """How many features the kernels read per row: none once products are tabulated."""
        return int(self.record["n_features"])

    @property
    def n_bytes(self) -> int:
        return sum({id(buffer): buffer.nbytes for buffer in self._buffers.values()}.values())

    @property
    def least_bytes(self) -> int:
        """Leave out a table of products that was only stored because it fitted."""
        is_optional = "products" in self._buffers and not self._is_table
        return self.n_bytes - (self._buffers["products"].nbytes if is_optional else 0)

    def tabulate(self, n_kernels: int, n_classes: int, memory: float) -> None:
        """Store all inner products, if that is quicker and fits. No kernel value changes.

        ``n_kernels`` counts the kernels to be trained with. Sparse rows gain even if it is zero.
        """
        # Each kernel's solves use about one product for each pair of rows, if only because class
        # pairs and working sets compute their own. Two classes with few support vectors use fewer.
        d, (n_rows, n_columns) = self.n_features, self.shape
        n_passes = n_kernels * (2.0 if n_classes > 2 or n_rows <= 2048 else 1.0)
        cost = min(d, (d + MIRRORED) / 2) if len(self._matrices) == 1 else d
        lookup = FEATURES_PER_LOOKUP
        if self.device.is_card:
            n_passes, cost, lookup = max(n_passes, 1), d / BLAS_GAIN, FEATURES_PER_CARD_LOOKUP
        pays = n_passes * d > cost + (n_passes + 1) * lookup
        if (pays or self.record["is_sparse"]) and 8 * n_rows * n_columns <= memory:
            with suppress(MemoryError):
                self._with_products(self._products())

    def _products(self) -> Buffer:
        if self.device.is_card and not self.record["is_sparse"]:
            products = self.device.empty(self.shape, float)
            self.device.multiply(self._buffers["rows"], self._buffers["columns"].T, products)
            return products
        if not self.record["is_sparse"]:
            return self.gram(KernelFunction("linear"), np.float64)
        from .sparse import sparse_products  # which loads Numba

        return self._put(sparse_products(self._matrices[0], self._matrices[-1]))

    def on_host(self, function: KernelFunction, rows: Any, columns: Any) -> NDArray[np.float64]:
        """Return some kernel values by scikit-learn's formulas, to check a card against."""
        X, Z = self._matrices[0], self._matrices[-1]
        if self._is_table or not len(rows):
            return X[np.ix_(rows, columns)] if len(rows) else np.empty((0, len(columns)))
        kind, gamma, coef0, degree = function
        if kind == "hybrid":
            parts = KernelFunction("rbf", gamma), KernelFunction("poly", gamma, 1.0, 2)
            radial, quadratic = (self.on_host(part, rows, columns) for part in parts)
            return coef0 * radial + (1 - coef0) * quadratic
        if kind == "poly":  # scikit-learn's refuses degree zero
            return (gamma * pairwise_kernels(X[rows], Z[columns]) + coef0) ** degree
        gamma = max(gamma, np.finfo(float).tiny)
        return pairwise_kernels(
            X[rows], Z[columns], kind, filter_params=True, gamma=gamma, coef0=coef0
        )

    def check_range(self, function: KernelFunction, largest: float = LARGEST_VALUE) -> None:
        """Refuse a kernel whose values could overflow."""
        bound = self.largest_product
        if function.kind == "hybrid":
            function = function._replace(coef0=1.0, degree=2)
        if function.kind in ("poly", "hybrid"):
            with np.errstate(over="ignore"):
                bound = np.float64(function.gamma * bound + abs(function.coef0)) ** function.degree
        if not (
            self.largest_product < 1e300
            and (function.kind in ("rbf", "sigmoid") or bound < largest)
        ):
            raise ValueError(
                f"The {function.kind} kernel overflows on this data: its values reach {bound:.1e}. "
                "Scale the features, or lower gamma or degree."
            )

    def kernel(self, function: KernelFunction) -> tuple[Any, ...]:
        """Return the fields of one kernel on these operands. Its function's come first."""
        kind, gamma, coef0, degree = function
        return jobs.KINDS.index(kind), degree, gamma, coef0, *self.record.item()[4:]

    def kernel_words(self, function: KernelFunction) -> Buffer:
        """Return one kernel on the device, as the only kernel of the only group."""
        return self.device.put_records(np.array([[self.kernel(function)]], self.record.dtype))

    def gram(self, function: KernelFunction, dtype: Any) -> Buffer:
        """Return the kernel between every row and every column, on the device."""
        device, (n_rows, n_columns) = self.device, self.shape
        out, teams = device.empty(self.shape, dtype), device.light(device.wide)
        width = teams.pad(min(TILE_VALUES // max(self.n_features, 64), n_columns))
        while width > teams.width and -(-n_rows // TILE_ROWS) * n_columns < width * teams.most:
            width = teams.pad(width // 2 - 1)  # so that every team gets a tile
        n_tiles = -(-n_rows // TILE_ROWS) * -(-n_columns // width)
        sizes = {"": width, "columns.panels": width * self.n_features, "rows": TILE_ROWS}
        spaces, teams = device.retrying(
            partial(carve, device, teams, jobs.GramSpace, n_tiles, sizes)
        )
        mirrors = len(self._matrices) == 1 and self.n_features > MIRRORED and not device.is_card
        Launch(
            device, jobs.GramJob, teams, spaces=spaces, kernel=self.kernel_words(function),
            n_rows=n_rows, n_columns=n_columns, tile_rows=TILE_ROWS, tile_columns=width,
            single=np.dtype(dtype) == np.float32, out32=out, out64=out, upper_only=mirrors,
        ).run_queue(n_tiles, TILE_ROWS * width * (VALUE_WORK + self.n_features))  # fmt: skip
        for top in range(TILE_ROWS, n_rows if mirrors else 0, TILE_ROWS):
            out[top : top + TILE_ROWS, :top] = out[:top, top : top + TILE_ROWS].T
        return out
