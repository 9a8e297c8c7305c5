"""Saves and loads models, as data only."""
