"""Describes data and settings in words that are the same in every process."""

import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

# These say how work is run or shown, and change no score.
_NO_EFFECT = {"n_jobs", "verbose", "device", "trainer", "memory", "cache_size"}


def as_texts(values: NDArray[Any]) -> NDArray[np.object_]:
    """Return each cell as text in UTF-8, which pandas can hash whatever the cell holds."""
    texts = [str(cell).encode(errors="backslashreplace") for cell in values.ravel().tolist()]
    return np.array(texts, object).reshape(values.shape)


def digest(*parts: Any) -> str:
    """Return a hash of some arrays' shapes and values, whatever their types and layouts."""
    found = hashlib.sha256()
    for part in parts:
        if sp.issparse(part):
            csr = sp.csr_array(part).sorted_indices()
            found.update(digest(csr.shape, csr.data, csr.indices, csr.indptr).encode())
            continue
        if isinstance(part, pd.DataFrame):
            found.update(digest(part.columns, *(column for _, column in part.items())).encode())
            continue
        try:
            values = np.asarray(part)
        except ValueError:  # rows that differ in length
            values = np.fromiter(part, object, len(part))
        found.update(repr(values.shape).encode())
        if values.dtype.kind not in "biuf":
            found.update(pd.util.hash_array(as_texts(values).ravel()).data)
        else:
            for rows in np.array_split(np.atleast_1d(values), values.size // 2**20 + 1):
                found.update(np.ascontiguousarray(rows, float).data)
    return found.hexdigest()[:16]


def _code(code: Any) -> Any:
    constants = [_code(c) if inspect.iscode(c) else describe(c) for c in code.co_consts]
    return code.co_code, code.co_names, constants


def _function(function: Any) -> str:
    name = f"{function.__module__}.{function.__qualname__}"
    if not inspect.isfunction(function) or name.startswith(("sklearn.", "gpusvm.")):
        return function.__qualname__
    held = [cell.cell_contents for cell in function.__closure__ or ()]
    held = [describe(v) for v in (*held, *(function.__defaults__ or ())) if np.isscalar(v)]
    return f"{function.__qualname__} #{joblib.hash((_code(function.__code__), held))[:8]}"


def settings_of(thing: Any) -> dict[str, str]:
    """Return an estimator's parameters. Those left at their default are left out."""
    defaults = inspect.signature(type(thing)).parameters
    found = {n: describe(v) for n, v in thing.get_params(deep=False).items() if n not in _NO_EFFECT}
    return {
        n: v for n, v in found.items() if n not in defaults or v != describe(defaults[n].default)
    }


def describe(value: Any) -> str:
    """Return text that is equal for interchangeable values."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, set | frozenset):
        return describe(sorted(map(describe, value)))
    if isinstance(value, Mapping):
        return f"{{{', '.join(sorted(f'{describe(k)}: {describe(v)}' for k, v in value.items()))}}}"
    if inspect.isroutine(value) or inspect.isclass(value):
        return _function(value) if hasattr(value, "__module__") else repr(value)
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return "a generator"
    if hasattr(value, "shape"):
        return f"array #{digest(value)}"
    if hasattr(value, "_score_func"):  # a scorer made by scikit-learn
        return f"scorer{describe([value._score_func, value._sign, value._kwargs])}"
    if hasattr(value, "get_params"):
        own = settings_of(value)
    elif hasattr(value, "__dict__"):
        own = {n: describe(v) for n, v in vars(value).items() if not n.startswith("_")}
    else:
        return repr(value)
    return f"{type(value).__name__}({', '.join(f'{n}={v}' for n, v in sorted(own.items()))})"
