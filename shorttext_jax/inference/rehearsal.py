"""Made-up rows that keep an earlier model's classes alive when the new data lacks them."""

import numpy as np
from scipy import sparse

from shorttext_jax.data.dataset import Query
from shorttext_jax.inference.classifier import Classifier

_WORDS_TRIED, _WORDS_PER_CLASS = 10_000, 100
_TELLING_WORDS, _OTHER_WORDS = 2, 3  # in a row


def rehearsal_rows(
    model: Classifier, classes: list[int], rows_each: int, seed: int
) -> tuple[list[str], sparse.csr_array]:
    """Texts from the words that most suggest each of `classes`, with `model`'s own labels."""
    rng, words = np.random.default_rng(seed), model.scorer.known_words().words[:_WORDS_TRIED]
    ranking = model.rank(Query(words))
    # Words come commonest first, and by Zipf's law are as frequent as one over their rank.
    frequencies = 1 / np.arange(10, 10 + len(words))
    texts = []
    for label in classes:
        merit = (ranking.classes[:, 0] == label) * ranking.probabilities[:, 0]
        if not len(telling := np.argsort(-merit)[: min(_WORDS_PER_CLASS, np.sum(merit > 0))]):
            continue
        own = rng.choice(telling, (rows_each, _TELLING_WORDS))
        other = rng.choice(len(words), (rows_each, _OTHER_WORDS), p=frequencies / frequencies.sum())
        drawn = rng.permuted(np.hstack([own, other]), axis=1)
        texts += [" ".join(words[word] for word in row) for row in drawn]
    labelled = model.rank(Query(texts))
    return texts, labelled.indicator(model.threshold, len(model.classes))
