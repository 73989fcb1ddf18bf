"""Metrics, calibration and priors."""
