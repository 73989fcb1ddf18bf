"""Losses of the scores. They see labels, never X."""
