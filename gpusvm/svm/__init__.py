"""The estimators, and Gram matrices."""
