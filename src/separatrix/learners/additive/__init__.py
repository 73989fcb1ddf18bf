"""Additive models: a search that chooses each term and its smoothness, then one penalised fit."""
