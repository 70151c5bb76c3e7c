"""STCKA's knowledge base: each word's concepts, from a user's table or from the contexts."""

import collections

import numpy as np
from scipy import sparse

from shorttext_jax.data.columns import Column, Kind, listing
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tables import read_table
from shorttext_jax.text.tokens import tokenize
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.util.characters import normalize
from shorttext_jax.util.errors import InputError, warn

Concepts = dict[str, list[str]]
"""Maps each word to its concepts, best first."""

PER_WORD = 5
# A word and a concept must share this many rows, so that no row's concepts come from its context
# alone.
_LEAST_ROWS = 3


def read_concepts(source: str) -> Concepts:
    advice = "--concepts needs the columns word and concept, and a row for each pair."
    columns = [Column(name, name, Kind.ID, True, advice) for name in ("word", "concept")]
    table = read_table(source, columns, DataOptions(), "concepts").columns
    found, phrases = collections.defaultdict[str, dict[str, None]](dict), []
    for word, concept in zip(table["word"].to_pylist(), table["concept"].to_pylist(), strict=True):
        if len(tokens := tokenize(word)) > 1:
            phrases.append(word)
        elif tokens and concept:
            found[tokens[0]][normalize(concept)] = None
    if not found:
        raise InputError(f"{source} gives no single word a concept. {advice}")
    if phrases:
        warn(f"{source}: left out what is not a single word: {listing(dict.fromkeys(phrases))}.")
    return {word: list(concepts)[:PER_WORD] for word, concepts in found.items()}


def derive_concepts(data: Dataset, vocabulary: Vocabulary) -> Concepts:
    """Returns the context words that go most with each text word, ranked by count × PMI."""
    rows, words = data.rows(Split.TRAIN), vocabulary.words
    texts, contexts = (
        (vocabulary.counts(column[row] for row in rows) > 0).astype(np.float32)
        for column in (data.texts, data.contexts or [""] * len(data.texts))
    )
    pairs = sparse.coo_array(texts.T @ contexts)
    expected = texts.sum(axis=0)[pairs.row] * contexts.sum(axis=0)[pairs.col] / len(rows)
    scores = pairs.data * np.log(pairs.data / expected)
    kept = np.flatnonzero((pairs.data >= _LEAST_ROWS) & (scores > 0) & (pairs.row != pairs.col))
    found = collections.defaultdict[str, list[str]](list)
    for pair in kept[np.argsort(-scores[kept], kind="stable")]:
        if len(concepts := found[words[pairs.row[pair]]]) < PER_WORD:
            concepts.append(words[pairs.col[pair]])
    return dict(found)
