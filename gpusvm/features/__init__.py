"""Feature selectors, corrections and embeddings, all safe to fit inside a pipeline's folds."""

from .binned import BinnedTest
from .cuckoo import CuckooSelector
from .dosc import DOSC
from .embeddings import ClassicalMDS, LaplacianEigenmaps
from .jenks import JenksBinner
from .mrmr import MRMR
from .relief import ReliefF

__all__ = [
    "DOSC", "MRMR", "BinnedTest", "ClassicalMDS", "CuckooSelector", "JenksBinner",
    "LaplacianEigenmaps", "ReliefF",
]  # fmt: skip
