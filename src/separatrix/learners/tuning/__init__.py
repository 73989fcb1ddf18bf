"""Choosing among models and their settings by cross-validation."""
