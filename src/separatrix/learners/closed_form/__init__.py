"""Models that need only the moments of each class."""
