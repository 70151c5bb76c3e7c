"""From scores to labels and metrics, in NumPy."""
