"""Describes data and settings in words that are the same in every process.

The words name a difference to the user. They can leave things out, so unless ``is_fully_described``
says otherwise, it takes ``hashing.whole_hash`` to show that two objects are alike.
"""

import functools
import hashlib
import inspect
import re
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import clone

from .hashing import NO_EFFECT, package_of

_KNOWN = "gpusvm", "sklearn"  # packages whose names and parameters say what their objects do


def as_texts(values: NDArray[Any]) -> NDArray[np.object_]:
    """Return each cell as text in UTF-8, which pandas can hash whatever the cell holds."""
    texts = [str(cell).encode(errors="backslashreplace") for cell in values.ravel().tolist()]
    return np.array(texts, object).reshape(values.shape)


def digest(*parts: Any) -> str:
    """Return a hash of some arrays' shapes and values, whatever their types and layouts."""
    return digest_each(parts)


def digest_each(parts: Iterable[Any]) -> str:
    """Return ``digest(*parts)``, holding one part at a time."""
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


def _function(function: Any) -> str:
    """Return its name, and for a user's function the plain values that it holds."""
    name = getattr(function, "__qualname__", type(function).__name__)
    if not inspect.isfunction(function) or package_of(function) in _KNOWN:
        return name
    held = list(function.__defaults__ or ())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # its variable has no value yet
            held.append(cell.cell_contents)
    return f"{name}({', '.join(describe(value) for value in held if np.isscalar(value))})"


def changed_parameters(thing: Any) -> dict[str, Any]:
    """Return an estimator's parameters, but for those left at their default."""
    defaults = inspect.signature(type(thing)).parameters
    return {
        name: value
        for name, value in thing.get_params(deep=False).items()
        if name not in NO_EFFECT
        and (name not in defaults or describe(value) != describe(defaults[name].default))
    }


def _attributes(thing: Any) -> dict[str, Any]:
    """Of an unknown object, only plain values count. The rest may be a log, or a connection."""
    if hasattr(thing, "get_params"):
        return changed_parameters(thing)
    is_known = package_of(type(thing)) in _KNOWN
    public = {name: value for name, value in vars(thing).items() if not name.startswith("_")}
    return {name: value for name, value in public.items() if is_known or np.isscalar(value)}


@reprlib.recursive_repr()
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
        return _function(value)
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return "a generator"
    if hasattr(value, "shape"):
        return f"array #{digest(value)}"
    if hasattr(value, "_score_func"):  # a scorer made by scikit-learn
        return f"scorer{describe([value._score_func, value._sign, value._kwargs])}"
    if not hasattr(value, "__dict__"):
        return re.sub(r" at 0x\w+", "", repr(value))
    own = [f"{name}={describe(part)}" for name, part in sorted(_attributes(value).items())]
    return f"{type(value).__name__}({', '.join(own)})"


def is_fully_described(value: Any) -> bool:
    """Whether ``describe`` leaves out nothing that could change a score."""
    if value is None or isinstance(value, bool | int | float | str | np.number | np.bool_):
        return True
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(is_fully_described, value))
    if isinstance(value, dict):
        return is_fully_described(list(value.items()))
    if isinstance(value, np.ndarray | pd.Series):
        return is_fully_described(value.tolist()) if value.dtype == object else True
    if inspect.isfunction(value):
        return package_of(value) in _KNOWN and "<" not in value.__qualname__  # no closure or lambda
    if package_of(type(value)) not in _KNOWN:
        return False
    if hasattr(value, "_score_func"):  # the words do not say which method of a model it calls
        function = value._score_func
        return (
            is_fully_described([function, value._kwargs])
            and value._response_method == "predict"
            and not {"y_pred", "y2"}.isdisjoint(inspect.signature(function).parameters)
        )
    if hasattr(value, "get_params") and clone(value) is value:  # frozen, with all that it learnt
        return False
    return is_fully_described(_attributes(value))
