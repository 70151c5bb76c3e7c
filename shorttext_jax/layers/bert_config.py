"""A BERT's sizes. They are kept out of `bert.py`, so that they load without JAX."""

import dataclasses

import numpy as np
from jaxtyping import Int

_FARTHEST = 128  # tokens; greater distances share the last bucket


@dataclasses.dataclass(frozen=True)
class BertConfig:
    vocabulary: int
    positions: int
    width: int
    layers: int
    heads: int
    feed_forward_width: int
    activation: str = "gelu"
    norm_epsilon: float = 1e-12
    distance_buckets: int = 0
    scaled_words: bool = False  # the word table is whole numbers, with a scale for each word


def distance_buckets(offsets: Int[np.ndarray, "*shape"], buckets: int) -> Int[np.ndarray, "*shape"]:
    """Returns T5's bucket for each offset.

    Each direction has half of the buckets. Half of those hold one distance each, and the rest grow
    logarithmically.
    """
    exact = buckets // 4
    far = np.log2(np.maximum(abs(offsets), exact) / exact) / np.log2(_FARTHEST / exact)
    bucket = np.minimum(abs(offsets), exact) + np.minimum((far * exact).astype(int), exact - 1)
    return bucket + 2 * exact * (offsets > 0)
