"""Suites of data sets, models, optimisers and seeds."""
