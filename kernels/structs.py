"""C-like structures, declared once as annotated classes.

The host fills them as NumPy records in which a pointer is an address. Kernels read them as
Numba records whose pointers are typed. Every scalar field takes eight bytes.
"""

from functools import cache
from typing import Any, get_args, get_origin

import numpy as np


class Ptr[T]:
    """A raw pointer to values or structures in the memory of the device that runs the kernel."""

    __getitem__: Any
    __setitem__: Any


type F32 = Ptr[np.float32]
type F64 = Ptr[np.float64]
type I32 = Ptr[np.int32]
type Lanes = Any  # one value per lane: a vector on the CPU, a scalar in each CUDA thread


type StructClass = Any  # a subclass of Struct; mypy denies that type[Struct] is hashable


class Struct:
    """Base class of the declarations. It is never instantiated."""


def pointee(annotation: Any) -> Any:
    """Return what a field points to, or None if it is not a pointer."""
    annotation = getattr(annotation, "__value__", annotation)  # which a `type` statement wraps
    return get_args(annotation)[0] if get_origin(annotation) is Ptr else None


@cache
def dtype_of(annotation: Any) -> np.dtype[Any]:
    """Return the NumPy type in which the host holds a field or a whole structure."""
    if pointee(annotation) or annotation is int:
        return np.dtype(np.int64)
    if issubclass(annotation, Struct):
        return np.dtype([(name, dtype_of(a)) for name, a in annotation.__annotations__.items()])
    return np.dtype(annotation)
