"""The fitted model: prediction and its file. Nothing here loads scikit-learn or Numba."""
