"""A small model that learns from a larger one, and predicts without JAX."""
