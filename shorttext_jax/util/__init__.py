"""Errors, files, digests and the serialiser: what every layer uses."""
