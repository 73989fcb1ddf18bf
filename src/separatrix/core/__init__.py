"""What every layer needs: errors, array types, threads, memory, progress and atomic writes."""

__version__ = "0.2.0"
