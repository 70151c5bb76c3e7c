"""Flax layers that several models share."""
