"""Statistics beside the fit: moments, separability, collinearity, inference and priors."""
