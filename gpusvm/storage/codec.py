"""Turns objects into JSON and arrays, and back. Only the classes in ``kinds`` can be rebuilt."""

from collections import UserList
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import scipy.stats
from numpy.typing import NDArray

from . import kinds

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set}
_TYPES = {"int": int, "float": float, "str": str, "bool": bool, "object": object}


class Encoder:
    """A value is itself in JSON, or a list that starts with a tag."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._known: dict[int, tuple[str, Any]] = {}  # an array that is shared is stored once

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype == object:
            return ["objects", array.shape, list(map(self.encode, array.ravel()))]
        name, _ = self._known.setdefault(id(array), (str(len(self.arrays)), array))
        self.arrays[name] = array
        return ["array", name]

    def _all(self, tag: str, *parts: Any) -> list[Any]:
        return [tag, *map(self.encode, parts)]

    def encode(self, value: Any) -> Any:
        value = value.data if isinstance(value, UserList) else value
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, np.generic):
            return ["scalar", value.dtype.str, value.item()]
        if isinstance(value, np.ma.MaskedArray):
            data = np.where(np.ma.getmaskarray(value), np.zeros((), value.dtype), value.data)
            return self._all("masked", data, np.ma.getmaskarray(value))
        if isinstance(value, np.ndarray | pd.Index | pd.Series):
            return self._array(np.asarray(value))
        if sp.issparse(value):
            csr = value.tocsr()
            return self._all(
                "csr", csr.data, csr.indices, csr.indptr, csr.shape, sp.isspmatrix(csr)
            )
        if kind in _COLLECTIONS.values():
            return self._all(kind.__name__, *value)
        if isinstance(value, Mapping):
            return self._all("dict", *(part for item in value.items() for part in item))
        if kind in (slice, range):
            return self._all(kind.__name__, value.start, value.stop, value.step)
        if isinstance(value, type) and (value in _TYPES.values() or issubclass(value, np.generic)):
            return ["type", value.__name__]
        if kind is np.random.RandomState:
            return self._all("random", value.get_state())
        if isinstance(value, scipy.stats.distributions.rv_frozen):
            return self._all("distribution", value.dist.name, value.args, value.kwds)
        return self._all("object", *kinds.take_apart(value))


class Decoder:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arrays = {name: arrays[name] for name in arrays}  # which checks each one's CRC

    def decode(self, item: Any) -> Any:
        if not isinstance(item, list):
            return item
        match item:
            case ["array", name]:
                return self._arrays[name]
            case ["objects", shape, values]:
                return np.fromiter(map(self.decode, values), object, len(values)).reshape(shape)
            case ["scalar", dtype, value]:
                return np.array(value, dtype)[()]
            case ["type", name]:
                return _TYPES.get(name) or np.dtype(name).type
        tag, parts = item[0], list(map(self.decode, item[1:]))
        match tag:
            case "list" | "tuple" | "set":
                return _COLLECTIONS[tag](parts)
            case "dict":
                return dict(zip(parts[::2], parts[1::2], strict=True))
            case "slice" | "range":
                return (slice if tag == "slice" else range)(*parts)
            case "masked":
                return np.ma.masked_array(*parts)
            case "csr":
                matrix = (sp.csr_matrix if parts[4] else sp.csr_array)(tuple(parts[:3]), parts[3])
                matrix.check_format(full_check=True)  # compiled code follows these indices
                return matrix
            case "random":
                state = np.random.RandomState()
                state.set_state(*parts)
                return state
            case "distribution":
                family = getattr(scipy.stats, parts[0])
                if isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete):
                    return family(*parts[1], **parts[2])
            case "object":
                return kinds.put_together(*parts)
        raise ValueError(f"it has an unknown part, {tag!r}")
