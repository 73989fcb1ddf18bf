"""Newton's method, and the ways to find its steps."""
