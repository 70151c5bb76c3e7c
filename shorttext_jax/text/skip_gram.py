"""Word2Vec's skip-gram model with negative sampling (Mikolov et al. 2013), by matrix products.

The original updates one pair of words at a time. Here a block of neighbouring words shares its
negative samples, so all of the block's pairs are scored by one product (Ji et al. 2016).
"""

import numpy as np
import threadpoolctl
from jaxtyping import Float, Int

from shorttext_jax.text.vocabulary import Ragged

_BLOCK_WORDS, _NOISE_WORDS = 64, 64
_NEGATIVES_PER_PAIR = 5
_FIRST_STEP_SIZE = 0.025
# A word's updates within a block are added up, and the sum would overshoot where a few words make
# up most of a corpus. So it is scaled down past this many pairs, and its length is limited.
_MOST_PAIRS_PER_WORD, _LONGEST_STEP = 200, 0.5


def train_skip_gram(
    sentences: Ragged, width: int, *, window: int, passes: int, common: float, seed: int
) -> Float[np.ndarray, "words width"]:
    """Returns a vector for each word number. The same seed gives the same vectors.

    A word whose share of the corpus is above `common` is often skipped.
    """
    rng = np.random.default_rng(seed)
    counts = np.bincount(sentences.values)
    rarity = common * counts.sum() / counts
    keep_chance = (np.sqrt(rarity) + rarity)[sentences.values]
    noise_chance = counts**0.75 / np.sum(counts**0.75)
    sentence_numbers = np.arange(len(sentences.lengths)).repeat(sentences.lengths)
    # Word2Vec draws each word's window at random. This is the chance that it holds a given pair.
    distances = abs(np.arange(_BLOCK_WORDS)[:, None] - np.arange(_BLOCK_WORDS))
    in_window = ((distances > 0) * np.maximum(1 - (distances - 1) / window, 0)).astype(np.float32)

    vectors = (2 * rng.random((len(counts), width), np.float32) - 1) / width
    output_vectors = np.zeros_like(vectors)
    # With one thread, the order of each sum does not depend on the number of cores.
    with threadpoolctl.threadpool_limits(1, "blas"):
        for done in range(passes):
            kept = np.flatnonzero(rng.random(len(keep_chance)) < keep_chance)
            # The blocks start at another place in each pass, so no pair is always cut apart.
            blocks = np.split(kept, range(rng.integers(_BLOCK_WORDS) + 1, len(kept), _BLOCK_WORDS))
            noise = rng.choice(len(counts), (len(blocks), _NOISE_WORDS), p=noise_chance)
            for number, block in enumerate(blocks):
                sentence, size = sentence_numbers[block], len(block)
                pairs = in_window[:size, :size] * (sentence[:, None] == sentence)
                step_size = _FIRST_STEP_SIZE * (1 - (done + number / len(blocks)) / passes)
                words = sentences.values[block]
                _update(vectors, output_vectors, words, noise[number], pairs, step_size)
    return vectors


def _update(
    vectors: Float[np.ndarray, "words width"],
    output_vectors: Float[np.ndarray, "words width"],
    words: Int[np.ndarray, " block"],
    noise: Int[np.ndarray, " noise"],
    pairs: Float[np.ndarray, "block block"],
    step_size: float,
) -> None:
    """Takes one gradient step, in place, on Σ pairs · log σ(v·u) + Σ negatives · log σ(−v·u)."""
    targets = np.concatenate([words, noise])
    negatives = pairs.sum(axis=1, keepdims=True) * (_NEGATIVES_PER_PAIR / len(noise))
    weights = np.hstack([pairs, negatives.repeat(len(noise), axis=1)])
    inputs, outputs = vectors[words], output_vectors[targets]
    # σ(x) = (1 + tanh(x / 2)) / 2, which cannot overflow.
    errors = weights * (-0.5 - 0.5 * np.tanh(0.5 * (inputs @ outputs.T)))
    errors[:, : len(words)] += pairs
    errors *= step_size
    vectors[words] = inputs + _limited(_summed_by_word(words, errors, weights) @ outputs)
    output_steps = _summed_by_word(targets, errors.T, weights.T) @ inputs
    output_vectors[targets] = outputs + _limited(output_steps)


def _limited(steps: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows width"]:
    lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
    steps *= (_LONGEST_STEP / np.maximum(lengths, _LONGEST_STEP))[:, None]
    return steps


def _summed_by_word(
    words: Int[np.ndarray, " rows"],
    errors: Float[np.ndarray, "rows columns"],
    weights: Float[np.ndarray, "rows columns"],
) -> Float[np.ndarray, "rows columns"]:
    """Gives every occurrence of a word the sum of all its occurrences' errors."""
    same = (words[:, None] == words).astype(np.float32)
    excess = np.maximum(same @ weights.sum(axis=1) / _MOST_PAIRS_PER_WORD, 1)
    return same @ errors / excess[:, None]
