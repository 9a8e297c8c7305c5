"""A model's file: a zip of NumPy arrays, one of which is a JSON description of the rest."""

import json
import os
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .codec import Decoder, Encoder
from .drafts import replacing

FORMAT, VERSION = "gpusvm model", 1


def versions(*names: str) -> dict[str, str]:
    """Return the versions of the installed packages among some."""
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, pipeline or search to a file that ``load`` opens.

    An earlier file is replaced only once the new one is whole. A part that cannot be stored as
    data, such as a kernel function, raises a ValueError that names it.
    """
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": versions("gpusvm", "scikit-learn"),
        "model": encoder.encode(model),
    }
    text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    with replacing(Path(path)) as draft, draft.open("wb") as file:
        np.savez(file, manifest=text, **encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that ``save`` or a command wrote. No code from the file runs."""
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a gpusvm model, or is damaged: it may be cut short.")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as arrays:
                manifest = json.loads(arrays["manifest"].tobytes())
                if manifest["format"] != FORMAT:
                    raise ValueError("it has another format")
                if manifest["version"] <= VERSION:
                    return Decoder(arrays).decode(manifest["model"])
        except Exception as error:  # damage can surface as anything
            raise ValueError(f"{path} is not a gpusvm model, or is damaged: {error}") from error
    raise ValueError(
        f"{path} was saved by a newer gpusvm, in format version {manifest['version']}. This one "
        f"reads up to version {VERSION}: upgrade gpusvm."
    )
