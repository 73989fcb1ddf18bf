"""Outcomes whose likelihood is not a sum over one score a row: ordered classes, and matched sets."""
