"""Files that are fitted without being loaded."""
