"""Statistics for judging and comparing models."""

from .classes import class_metrics
from .comparison import compare_models
from .nonlinearity import nonlinearity_tests
from .ranks import rank_methods

__all__ = ["class_metrics", "compare_models", "nonlinearity_tests", "rank_methods"]
