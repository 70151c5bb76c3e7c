"""Asking a language model for labels, through the OpenAI chat protocol."""
