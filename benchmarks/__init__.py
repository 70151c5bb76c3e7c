"""Accuracy, speed and memory. Run each module with `python -m`."""
