"""The rows that words are learnt from."""

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.text.rare_words import common_words
from shorttext_jax.text.tokens import tokenize


def corpus(data: Dataset, *, with_context: bool) -> list[str]:
    """Returns each training or unlabelled row's text, followed by its context if that is wanted."""
    rows = data.rows(Split.TRAIN, Split.UNLABELLED)
    if with_context and data.contexts:
        return [f"{data.texts[row]} {data.contexts[row]}" for row in rows]
    return data.query(rows).texts


def storable_words(data: Dataset) -> set[str]:
    """Returns the words that enough rows have for a model to store them readably."""
    return common_words(corpus(data, with_context=True))


def has_training_context(data: Dataset) -> bool:
    contexts = data.contexts
    return contexts is not None and any(tokenize(contexts[row]) for row in data.rows(Split.TRAIN))
