"""Tabulates the inner products of sparse rows on the host."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from gpusvm.devices import Limits, n_threads
from gpusvm.kernels.caching import cached

BAND = 128  # rows for one thread at a time


@cached()
def _accumulate(rows: Any, by_feature: Any, first: int, out: Any) -> None:
    """Sum in the order of the features, as the kernels do where there is no table."""
    (starts, features, values), (ends, columns, others) = rows, by_feature
    for row in range(len(out)):
        sums = out[row]
        for k in range(starts[first + row], starts[first + row + 1]):
            value = values[k]
            for place in range(ends[features[k]], ends[features[k] + np.uint32(1)]):
                sums[columns[place]] += value * others[place]


def sparse_products(X: Any, Z: Any) -> NDArray[np.float64]:
    """Return X·Zᵀ, dense. SciPy's product spends most of its time on keeping that sparse."""
    out = np.zeros((X.shape[0], Z.shape[0]))
    parts = [
        (M.indptr.astype(np.uint32), M.indices.astype(np.uint32), M.data) for M in (X, Z.T.tocsr())
    ]

    def fill(rows: slice) -> None:
        _accumulate(parts[0], parts[1], rows.start, out[rows])

    with ThreadPoolExecutor(n_threads(Limits.current().n_jobs)) as pool:
        list(pool.map(fill, gen_batches(max(1, len(out)), BAND)))
    return out
