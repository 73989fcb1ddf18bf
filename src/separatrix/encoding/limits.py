"""Sizes beyond which input is refused at once, instead of running out of memory later."""

MAX_CLASSES = 10_000
MAX_THIN_CLASSES = 500  # with fewer than two rows each
MAX_LEVELS = 2_000_000
MAX_WORDS = 5_000_000
MAX_NGRAM = 10
MAX_BASIS_TERMS = 5_000_000
MAX_DEGREE = 20
MAX_BUMPS = 10_000
MAX_KNOTS = 1_000
MAX_FORMULA_TERMS = 6_000  # beyond which the covariance is too large to hold
# Squares, and sums of many squares, must still fit in float64.
MAX_MAGNITUDE = 1e150
