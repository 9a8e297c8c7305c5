"""Checks and stores parameters."""

from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_range(name: str, value: Any, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise ValueError(f"{name} must be a number from {low} to {high}; got {value!r}.")


def check_choice(name: str, value: Any, *choices: str) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def store(estimator: Any, arguments: dict[str, Any]) -> None:
    """Keep a constructor's ``locals()`` as attributes, unchanged, as scikit-learn requires."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})
