"""Turns scores into labels and metrics, in NumPy."""
