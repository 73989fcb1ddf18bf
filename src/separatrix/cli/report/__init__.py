"""The HTML report, and the pictures that it shares with ``plot``."""
