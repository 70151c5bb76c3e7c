"""Growing an earlier model's arrays to take new words and new classes."""

import numpy as np
from jaxtyping import Float, Int
from scipy import linalg

from shorttext_jax.training.task import Params
from shorttext_jax.util.storage import Parts


def with_new_words(
    words: list[str], vectors: Float[np.ndarray, "words width"], new: Parts
) -> Parts:
    """Appends the words that only `new` has, rotated so that the shared words line up."""
    known = {word: number for number, word in enumerate(words)}
    places = np.array([known.get(word, -1) for word in new["words"]])
    shared, added = places >= 0, new["vectors"][places < 0]
    if shared.any():
        added = (
            added @ linalg.orthogonal_procrustes(new["vectors"][shared], vectors[places[shared]])[0]
        )
    return {
        "words": words + [word for word in new["words"] if word not in known],
        "vectors": np.concatenate([vectors, added], dtype=np.float32),
    }


def with_new_classes(
    output: Params, columns: Int[np.ndarray, " earlier_classes"], classes: int
) -> Params:
    """A dense layer's `kernel` and `bias`. A new class starts as the mean of the earlier ones.

    Classes with the same place in `columns` are merged into their mean, and -1 drops a class.
    """
    grown, kept = {}, columns >= 0
    places, sizes = np.unique(columns[kept], return_counts=True)
    for name, values in output.items():
        grown[name] = np.repeat(np.mean(np.asarray(values), axis=-1, keepdims=True), classes, -1)
        grown[name][..., places] = 0
        np.add.at(grown[name].T, columns[kept], np.asarray(values).T[kept])
        grown[name][..., places] /= sizes
    return grown
