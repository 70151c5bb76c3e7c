"""The training rows' contexts as targets, and other rows' contexts as negatives."""

import numpy as np
from jaxtyping import Int

from pacs_jax.config import PACSConfig
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.text.vocabulary import PADDING, Vocabulary
from shorttext_jax.training.task import Batch


def unlabelled_rows(data: Dataset, config: PACSConfig) -> Int[np.ndarray, " rows"]:
    """Returns the unlabelled rows that train the generator: those with a text and a context."""
    rows, contexts = data.rows(Split.UNLABELLED), data.contexts
    if not (contexts and config.has_decoder and config.unlabelled_context):
        return rows[:0]
    return rows[[bool(contexts[row].strip() and data.texts[row].strip()) for row in rows]]


class Contexts:
    def __init__(self, data: Dataset, config: PACSConfig, words: Vocabulary | None = None) -> None:
        texts = (config.has_decoder and data.contexts) or [""] * len(data.texts)
        self.unlabelled = unlabelled_rows(data, config)
        rows = np.concatenate([data.rows(Split.TRAIN), self.unlabelled])
        self.vocabulary = words or Vocabulary.fit(
            (texts[row] for row in rows), size=config.context_words
        )
        self._config, self._labels = config, data.labels
        self._tokens = self.vocabulary.encode(texts)
        self._width = min(config.max_length, int(self._tokens.lengths[rows].max()))
        # Sorted by class, "any row of another class" is two ranges, however skewed the classes.
        pool = rows[self._tokens.lengths[rows] > 0]
        self._pool = pool[np.argsort(self._first_label(pool), kind="stable")]
        self._pool_labels = self._first_label(self._pool)
        self._is_unlabelled = data.split == Split.UNLABELLED

    def gather(self, rows: Int[np.ndarray, " rows"], rng: np.random.Generator) -> Batch:
        if not len(self._pool):
            return {}
        batch = {"context": self._padded(rows)}
        if self._config.contrastive_weight:
            batch["other_class"] = self._padded(self.of_another_class(rows, rng)[:, None])
        if self._config.context_loss in ("info_nce", "hinge"):
            drawn = rng.choice(self._pool, (len(rows), self._config.context_negatives))
            batch["negatives"] = self._padded(np.where(drawn == rows[:, None], PADDING, drawn))
        return batch

    def of_another_class(
        self, rows: Int[np.ndarray, " rows"], rng: np.random.Generator
    ) -> Int[np.ndarray, " rows"]:
        """Draws for each row another that has a context and none of its labels, or else gives -1.

        An unlabelled row's class is unknown, so it takes any other row.
        """
        label = self._first_label(rows)
        start, end = (np.searchsorted(self._pool_labels, label, side) for side in ("left", "right"))
        end = np.where(self._is_unlabelled[rows], start, end)
        places = rng.integers(np.maximum(len(self._pool) - (end - start), 1))
        places += np.where(places >= start, end - start, 0)
        drawn = self._pool[places % len(self._pool)]
        shared = self._labels[rows].multiply(self._labels[drawn]).sum(axis=1)
        return np.where(
            (shared > 0) | (self._is_unlabelled[rows] & (drawn == rows)), PADDING, drawn
        )

    def _first_label(self, rows: np.ndarray) -> np.ndarray:
        """Returns each row's first label, or -1 for a row that has none."""
        starts, ends = self._labels.indptr[rows], self._labels.indptr[rows + 1]
        return np.where(ends > starts, self._labels.indices.take(starts, mode="clip"), -1)

    def _padded(self, rows: np.ndarray) -> np.ndarray:
        return self._tokens.padded(rows, self._width)
