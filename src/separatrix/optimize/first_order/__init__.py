"""Gradient descent, on all rows or on mini-batches."""
