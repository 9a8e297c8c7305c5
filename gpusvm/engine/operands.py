"""Features or inner products on a device, in the form that the kernels read."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from gpusvm.devices import Buffer, Device
from gpusvm.kernels import jobs
from gpusvm.kernels.structs import dtype_of

from .spaces import carve, pad

# Looking a product up costs about as much as computing one over this many features.
FEATURES_PER_LOOKUP = 40
TILE_ROWS, TILE_VALUES = 256, 2**16
LARGEST_VALUE = 1e36  # sums of a few must still fit in float32


class KernelFunction(NamedTuple):
    """A kernel with its numbers settled. A precomputed one is "linear" on its own values."""

    kind: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


class Operands:
    """The two matrices whose rows a kernel is taken between."""

    centre: Any = None  # what was subtracted from every row

    def __init__(self, device: Device, row_norms: NDArray[Any], column_norms: NDArray[Any]) -> None:
        self.device, self.shape = device, (len(row_norms), len(column_norms))
        self.largest_product = float(max(row_norms.max(initial=0), column_norms.max(initial=0)))
        self.record = np.zeros((), dtype_of(jobs.Kernel))
        self._buffers: dict[str, Buffer] = {}
        self._hold("row_norms", self._put(row_norms))
        self._hold("column_norms", self._put(column_norms))

    @classmethod
    def of_features(cls, device: Device, X: Any, Z: Any = None, *, centre: bool) -> Self:
        """Take dense or sparse rows. Z defaults to X.

        Centring keeps distances exact far from the origin. Sparse rows are made dense, unless
        their inner products take less memory.
        """
        if sp.issparse(X) or sp.issparse(Z):
            other = X if Z is None else Z
            if X.shape[1] > max(X.shape[0], other.shape[0]):
                products = safe_sparse_dot(X, other.T, dense_output=True)
                self = cls(device, row_norms(X, squared=True), row_norms(other, squared=True))
                self.record["noise"] = 16 * np.finfo(float).eps
                return self._with_products(self._put(products))
            X, Z = (M.toarray() if sp.issparse(M) else M for M in (X, Z))
        shift = X.mean(axis=0, dtype=float) if centre and len(X) else None
        matrices = [
            np.asarray(M, float) if shift is None else M - shift for M in (X, Z) if M is not None
        ]
        with np.errstate(over="ignore"):
            norms = [row_norms(M, squared=True) for M in matrices]
        self = cls(device, norms[0], norms[-1])
        self.centre = shift
        buffers = [self._put(M) for M in matrices]
        self._hold("rows", buffers[0])
        self._hold("columns", buffers[-1])
        self.record["n_features"] = X.shape[1]
        self.record["noise"] = np.finfo(float).eps * (2 + np.sqrt(X.shape[1]))
        return self

    @classmethod
    def of_kernel_values(cls, device: Device, values: NDArray[Any]) -> Self:
        """Take a precomputed kernel, with a row for each training row."""
        n_rows, n_columns = values.shape
        diagonal = values.diagonal() if n_rows == n_columns else np.zeros(max(values.shape))
        self = cls(device, diagonal[:n_rows], diagonal[:n_columns])
        self.largest_product = float(max(values.max(initial=0), -values.min(initial=0)))
        return self._with_products(self._put(values))

    def _put(self, array: NDArray[Any]) -> Buffer:
        return self.device.put(np.require(array, float, ["C", "A"]))

    def _hold(self, field: str, buffer: Buffer) -> None:
        self._buffers[field] = buffer
        self.record[field] = self.device.address(buffer)

    def _with_products(self, products: Buffer) -> Self:
        self._hold("products", products)
        self.record["stride"], self.record["n_features"] = self.shape[1], 0
        return self

    @property
    def n_features(self) -> int:
        """How many features the kernels read per row: none once products are tabulated."""
        return int(self.record["n_features"])

    @property
    def n_bytes(self) -> int:
        return sum({id(buffer): buffer.nbytes for buffer in self._buffers.values()}.values())

    def tabulate(self, n_kernels: int, n_classes: int, memory: float) -> None:
        """Store all inner products, if that is quicker and fits. No kernel value changes."""
        # Each kernel's solves use about one product for each pair of rows, if only because class
        # pairs and working sets compute their own. Two classes with few support vectors use fewer.
        d, (n_rows, n_columns) = self.n_features, self.shape
        n_passes = n_kernels * (2.0 if n_classes > 2 or n_rows <= 2048 else 1.0)
        pays = n_passes * d > d + (n_passes + 1) * FEATURES_PER_LOOKUP
        if pays and 8 * n_rows * n_columns <= memory:
            self._with_products(self.gram(KernelFunction("linear"), np.float64))

    def check_range(self, function: KernelFunction, largest: float = LARGEST_VALUE) -> None:
        """Refuse a kernel whose values could overflow."""
        bound = self.largest_product
        if function.kind == "poly":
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

    def kernel(self, function: KernelFunction) -> NDArray[Any]:
        """Return the record of one kernel on these operands."""
        record = self.record.copy()
        record["kind"], record["gamma"] = jobs.KINDS.index(function.kind), function.gamma
        record["coef0"], record["degree"] = function.coef0, function.degree
        return record

    def gram(self, function: KernelFunction, dtype: Any) -> Buffer:
        """Return the kernel between every row and every column, on the device."""
        device, (n_rows, n_columns) = self.device, self.shape
        out = device.empty(self.shape, dtype)
        width = min(pad(TILE_VALUES // max(self.n_features, 64)), pad(n_columns))
        n_tiles = -(-n_rows // TILE_ROWS) * -(-n_columns // width)
        sizes = {"": width, "columns.panels": width * self.n_features, "rows": TILE_ROWS}
        kernel = device.put_records(self.kernel(function))
        device.run(
            jobs.GramJob,
            n_tiles,
            carve(device, jobs.GramSpace, n_tiles, sizes),
            kernel=device.address(kernel),
            n_rows=n_rows,
            n_columns=n_columns,
            tile_rows=TILE_ROWS,
            tile_columns=width,
            single=np.dtype(dtype) == np.float32,
            out32=device.address(out),
            out64=device.address(out),
        )
        return out
