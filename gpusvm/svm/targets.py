"""What an SVM learns to predict: classes, or numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from gpusvm.devices import Device
from gpusvm.engine.folds import Pairs

from .checking import is_plain


class Targets:
    """``values`` holds each row's number, or its index among the sorted ``classes``."""

    def __init__(self, y: Any, classifies: bool) -> None:
        is_checked, self.classifies = is_plain(y, 1, "iubU" if classifies else "f"), classifies
        y = y if is_checked else column_or_1d(y, warn=True)
        if classifies:
            if not is_checked or 2 * len(set(y[:1000].tolist())) > len(y[:1000]):
                check_classification_targets(y)  # which also warns of very many classes
            self.classes, self.values = np.unique(y, return_inverse=True)
        else:
            self.classes, self.values = np.arange(2), y  # the two edges of the tube
            if not is_checked:
                self.values = check_array(y, ensure_2d=False, dtype=float, input_name="y")

    @property
    def labels(self) -> NDArray[Any]:
        """Each row's class. A regression has only one."""
        return self.values if self.classifies else np.zeros(len(self.values), int)

    def pairs(self, device: Device, rows: NDArray[Any]) -> Pairs:
        if self.classifies:
            return Pairs.of_classes(device, self.values, len(self.classes), rows)
        return Pairs.of_regression(device, self.values, rows)

    def check_trainable(self, weights: NDArray[Any], rows: Any = slice(None)) -> None:
        """Refuse training rows that carry no weight, or in which only one class does."""
        weights = weights[rows]
        if not weights.any():
            raise ValueError("Invalid input - all samples have zero or negative weights.")
        if self.classifies and np.count_nonzero(np.bincount(self.values[rows], weights)) < 2:
            raise ValueError(
                "The number of classes has to be greater than one; got 1 class."
                if weights.all()
                else "Invalid input - all samples with positive weights belong to the same class. "
                "Check sample_weight."
            )

    def class_weights(self, rule: Any, rows: Any = slice(None)) -> NDArray[np.float64]:
        """Return each class's multiplier of C, from training rows. An absent class gets one."""
        weights = np.ones(len(self.classes))
        if rule is not None:
            labels = self.values[rows]
            present = np.unique(labels)
            weights[present] = compute_class_weight(
                rule, classes=self.classes[present], y=self.classes[labels]
            )
            if not (np.isfinite(weights) & (weights >= 0)).all():
                raise ValueError(f"class_weight must hold finite numbers, 0 or more; got {rule}.")
        return weights
