"""Hyperparameter searches with the interface of scikit-learn."""
