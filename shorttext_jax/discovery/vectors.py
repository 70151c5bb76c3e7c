"""One vector for each row, from its text and, where they agree with it, its context and links."""

import logging
from collections.abc import Callable

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Links
from shorttext_jax.experts.expert import agree
from shorttext_jax.text.topic_vectors import Vectors, WordVectors
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.progress import progress_bar
from shorttext_jax.util.vectors import unit_length

_log = logging.getLogger(__name__)

Embed = Callable[[list[str]], Vectors]

_CONTEXT_CHARACTERS, _ROWS_TO_JUDGE = 300, 200
_LSA_WIDTH, _LSA_ROWS = 100, 30_000
_HOPS = 2


def by_words(documents: list[str]) -> Embed:
    """Returns a stand-in for an encoder: the mean of word vectors fitted to these documents."""
    words = WordVectors.by_lsa(documents[:: len(documents) // _LSA_ROWS + 1], _LSA_WIDTH, seed=0)
    return lambda texts: words.mean(words.vocabulary.encode(texts))


def context_starts(contexts: list[str]) -> list[str]:
    """Returns the part of each context that the encoder reads."""
    return [context[:_CONTEXT_CHARACTERS] for context in contexts]


def row_vectors(
    texts: list[str], embed: Embed, contexts: list[str] | None = None, links: Links | None = None
) -> Vectors:
    """Returns vectors of length 1 around their mean. A row with nothing to read is all zeros."""
    vectors = _centred(_embedded(texts, embed, "Texts"))
    if contexts:
        starts = context_starts(contexts)
        sample = _sample(np.flatnonzero([bool(start.strip()) for start in starts]))
        if len(sample) and _agrees(vectors[sample], embed([starts[row] for row in sample])):
            _log.info("Using the contexts too")
            vectors = unit_length(vectors + _centred(_embedded(starts, embed, "Contexts")))
    if links:
        heard = _of_neighbours(vectors, links)
        sample = _sample(np.flatnonzero(heard.any(axis=1)))
        if len(sample) and _agrees(vectors[sample], heard[sample]):
            _log.info("Using the graph too")
            for _ in range(_HOPS):
                vectors = unit_length(vectors + _of_neighbours(vectors, links))
    return vectors


def _embedded(texts: list[str], embed: Embed, name: str) -> Vectors:
    (rows,) = np.nonzero([bool(text.strip()) for text in texts])
    vectors = np.zeros((len(texts), embed([""]).shape[1]), np.float32)
    with progress_bar(name, len(rows), "row", delay=5, leave=False) as bar:
        for block in blocks(rows):
            vectors[block] = unit_length(embed([texts[row] for row in block]))
            bar.update(len(block))
    return vectors


def _centred(vectors: Vectors) -> Vectors:
    """Subtracts the mean in place, but leaves empty rows empty."""
    is_read = np.asarray(vectors.any(axis=1))
    vectors -= vectors.sum(axis=0) / max(int(is_read.sum()), 1)
    vectors *= is_read[:, None] / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _ROWS_TO_JUDGE + 1]


def _agrees(vectors: Vectors, others: Vectors) -> bool:
    return agree(vectors, others, np.arange(len(vectors)))


def _of_neighbours(vectors: Vectors, links: Links) -> Vectors:
    """Returns the direction of the rows that share an edge or an item with each row."""
    counts = links.interactions
    shares = counts @ sparse.diags_array(1 / np.maximum(counts.sum(axis=0), 1e-12))
    itself = counts.multiply(shares).sum(axis=1)[:, None] * vectors
    heard = links.edges @ vectors + counts @ (shares.T @ vectors) - itself
    # What is left of a row that shares no item is rounding error.
    return unit_length(heard * (np.linalg.norm(heard, axis=1, keepdims=True) > 1e-3))
