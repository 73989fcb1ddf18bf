"""What every layer needs: errors, array types, threads, memory, progress and atomic writes."""
