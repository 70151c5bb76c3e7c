"""Trains many runs, and compares them in tables and plots."""
