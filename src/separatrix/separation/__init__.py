"""Whether the classes can be separated or the columns are dependent, with proofs."""
