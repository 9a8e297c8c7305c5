"""Hashes a whole object, so that two which could behave differently never share a key.

joblib's hash reads all that pickle would. Pickle takes functions and classes by name, which will do
for an installed library. Those of the user can change under one name, so they are read by content.
"""

import dis
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from joblib.hashing import NumpyHasher
from sklearn.base import BaseEstimator

# In our estimators and scikit-learn's, these say how work is run or shown, and change no score.
NO_EFFECT = {"n_jobs", "verbose", "device", "trainer", "memory", "cache_size"}
# What Python adds to a class or a module. It varies with the file, and with what has run so far.
_BOOKKEEPING = {
    "__annotate__", "__annotate_func__", "__annotations__", "__annotations_cache__", "__builtins__",
    "__cached__", "__conditional_annotations__", "__dict__", "__doc__", "__file__",
    "__firstlineno__", "__loader__", "__module__", "__slotnames__", "__spec__",
    "__warningregistry__", "__weakref__", "_abc_impl",
}  # fmt: skip


def package_of(thing: Any) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


@cache
def _is_library(package: str) -> bool:
    if package in ("", "__main__"):
        return False
    if package == "gpusvm" or package in sys.stdlib_module_names:
        return True
    module = sys.modules.get(package)
    spec = module.__spec__ if module else find_spec(package)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any({"site-packages", "dist-packages"} & {*Path(one).parts} for one in places if one)


def _has_lasting_name(thing: Any) -> bool:
    """Whether a library's function or class is the one that its name leads to."""
    found = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing and _is_library(package_of(thing))


def _globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif step.opname == "IMPORT_NAME" and not _is_library(step.argval.partition(".")[0]):
            raise TypeError(f"what {step.argval} will hold is not known until it is imported")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _members(thing: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(thing).items() if name not in _BOOKKEEPING}


def _is_default(value: Any, about: inspect.Parameter | None) -> bool:
    is_simple = value is None or isinstance(value, int | float | str | tuple)
    return is_simple and about is not None and repr(value) == repr(about.default)


def _content(thing: Any) -> Any:
    """Return what stands for an object that pickle would miss or refuse, or else None."""
    match thing:
        case FunctionType() if not _has_lasting_name(thing):
            scope, code = thing.__globals__, thing.__code__
            read = {name: scope[name] for name in _globals_read(code) if name in scope}
            held = [cell.cell_contents for cell in thing.__closure__ or ()]
            return code, thing.__defaults__, thing.__kwdefaults__, held, read, vars(thing)
        case CodeType():
            names = thing.co_names, thing.co_varnames, thing.co_freevars, thing.co_cellvars
            counts = thing.co_argcount, thing.co_posonlyargcount, thing.co_kwonlyargcount
            steps = thing.co_code, thing.co_exceptiontable, thing.co_flags
            return steps, list(thing.co_consts), [list(some) for some in names], counts
        case type() if not _is_library(package_of(thing)) or "<locals>" in thing.__qualname__:
            return thing.__qualname__, thing.__bases__, _members(thing)
        case ModuleType():
            is_library = _is_library(thing.__name__.partition(".")[0])
            return thing.__name__ if is_library else _members(thing)
        case property():
            return thing.fget, thing.fset
        case staticmethod() | classmethod():
            return thing.__func__
        case MappingProxyType():
            return dict(thing)
        case frozenset():
            return set(thing)  # which joblib sorts
        case pd.DataFrame():  # without its layout in memory
            return thing.axes, [column.array for _, column in thing.items()]
        case BaseEstimator() if package_of(type(thing)) in ("gpusvm", "sklearn"):
            # Defaults are left out, so that a release can add a parameter.
            defaults = inspect.signature(type(thing)).parameters
            own = {n: v for n, v in vars(thing).items() if not _is_default(v, defaults.get(n))}
            return {name: value for name, value in own.items() if name not in NO_EFFECT}
    return None


class _Hasher(NumpyHasher):
    def reducer_override(self, thing: Any) -> Any:
        if (content := _content(thing)) is None:
            return NotImplemented
        # As the state, the content may refer back to its owner. Nothing is ever loaded from this.
        return str, (f"{type(thing).__module__}.{type(thing).__qualname__}",), [content]

    def save(self, thing: Any) -> None:
        """joblib would take a bound method by its name, and a masked array without its mask."""
        if isinstance(thing, MethodType):
            thing = thing.__func__, thing.__self__
        elif isinstance(thing, np.ma.MaskedArray):
            thing = thing.data, thing.mask
        super().save(thing)

    def save_global(self, thing: Any, name: str | None = None) -> None:
        """Refuse to go by the name of a wrapper, such as a cache, around a user's function."""
        if package_of(thing) and not _is_library(package_of(thing)):
            raise TypeError(f"{thing!r} has only a name")
        super().save_global(thing, name)


def whole_hash(thing: Any) -> str | None:
    """Return a hash that is the same in every process, or None if something cannot be read."""
    try:
        return _Hasher("sha256").hash(thing)[:32]
    except Exception:  # each object chooses its own way to refuse pickling
        return None
