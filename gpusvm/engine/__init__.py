"""Turns candidates, folds and class pairs into batches for a device."""
