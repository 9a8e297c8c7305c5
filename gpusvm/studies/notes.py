"""Gathers the warnings that gpusvm raises during a workflow, for its report."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning

_FOR_DEVELOPERS = DeprecationWarning, PendingDeprecationWarning, FutureWarning


def _is_ours() -> bool:
    """Whether gpusvm raised the warning being shown. The place that it names may be any caller."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("warnings", "_py_warnings"):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith("gpusvm.")


@contextmanager
def noting(notes: list[str], is_shown: bool = True) -> Iterator[None]:
    """Add our warnings to a list, and show each once.

    What libraries say of their models and of small resamples is not the user's concern.
    """
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Any, category: type[Warning], *place: Any) -> None:
            if issubclass(category, _FOR_DEVELOPERS):
                show(message, category, *place)
            elif category in (UserWarning, ConvergenceWarning) and _is_ours():
                text = str(message).replace("The best model__", "The best ")
                if is_shown and text not in notes:
                    show(text, category, *place)
                notes.append(text)

        warnings.showwarning = note  # type: ignore[assignment]
        # These filters reach joblib's workers too, which the function above does not.
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", category=UserWarning, module="sklearn|statsmodels|joblib")
        warnings.simplefilter("ignore", RuntimeWarning)
        yield
