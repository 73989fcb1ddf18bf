"""Standard errors, tests and effects."""
