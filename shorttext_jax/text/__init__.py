"""Tokens and word vectors."""
