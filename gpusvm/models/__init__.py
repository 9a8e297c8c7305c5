"""Classifiers from the studies that are not single SVMs."""
