"""Holds a search's splits. Plain row numbers would take eight bytes for each row of each fold."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Rows = NDArray[np.intp]
type Split = tuple[Rows, Rows]

PLAIN_BYTES = 2**22  # the first splits stay as they are, since those are quickest to read


def is_rising(rows: Rows) -> bool:
    return bool((rows[1:] > rows[:-1]).all())


def _pack(rows: Rows, n_rows: int) -> NDArray[np.integer]:
    """Return a bit for each of the table's rows, or else the shortest row numbers."""
    if 32 * len(rows) < n_rows or not is_rising(rows):
        return rows.astype(np.promote_types(np.min_scalar_type(n_rows), np.uint16))
    mask = np.zeros(n_rows, bool)
    mask[rows] = True
    return np.packbits(mask)


def _unpack(packed: NDArray[Any]) -> Rows:
    if packed.dtype == np.uint8:
        return np.flatnonzero(np.unpackbits(packed).view(bool))
    return packed.astype(np.intp, copy=False)


class Splits:
    """The training rows and the test rows of each fold, in the splitter's order."""

    def __init__(self, drawn: Iterable[Split], n_rows: int) -> None:
        self.n_bytes = 0
        self.used = np.zeros(n_rows, bool)  # whether a row is in any split
        self._parts: list[list[NDArray[np.integer]]] = []
        for split in drawn:
            for rows in split:
                self.used[rows] = True
            is_plain = self.n_bytes < PLAIN_BYTES
            parts = [rows.astype(np.intp) if is_plain else _pack(rows, n_rows) for rows in split]
            self.n_bytes += sum(part.nbytes for part in parts)
            self._parts.append(parts)

    def __len__(self) -> int:
        return len(self._parts)

    def __getitem__(self, fold: int) -> Split:
        train, test = self._parts[fold]
        return _unpack(train), _unpack(test)

    def __iter__(self) -> Iterator[Split]:
        return map(self.__getitem__, range(len(self)))
