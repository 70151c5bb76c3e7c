"""Rows about the topics that the `topical` encoder tells apart."""

import numpy as np
import pandas as pd

from tests.tiny_bert import TOPICS


def drawn(count, seed=0, noise=0.0, topics=tuple(TOPICS)):
    """Returns rows that are no near-copies. A share of them, `noise`, has another topic's words."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(topics, count)
    about = np.where(rng.random(count) < noise, rng.choice(topics, count), labels)
    texts = [
        " ".join([*rng.choice(TOPICS[topic].split(), 3), "".join(rng.choice(list("qxzjkv"), 8))])
        for topic in about
    ]
    return pd.DataFrame({"text": texts, "label": labels})
