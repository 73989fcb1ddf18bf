"""Losses, penalties, the objective that joins them to data, and the solvers that minimise it."""
