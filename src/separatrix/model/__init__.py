"""The fitted model: prediction, its file and its exports. Nothing here loads scikit-learn or Numba."""
