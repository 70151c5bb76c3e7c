"""A small catalogue: the title tells the shelf, and only the brand and the price tell the class."""

import numpy as np
import pandas as pd

from tests.tiny_bert import TOPICS

SHELVES = sorted(TOPICS)


def catalogue(count=360, seed=0):
    rng = np.random.default_rng(seed)
    shelves, kinds = rng.choice(SHELVES, count), rng.integers(3, size=count)
    return pd.DataFrame(
        {
            "id": [f"{seed}-{row:03}" for row in range(count)],
            "text": [" ".join(rng.choice(TOPICS[shelf].split(), 5)) for shelf in shelves],
            "label": [f"{s} > {'xyz'[kind]}" for s, kind in zip(shelves, kinds, strict=True)],
            "brand": np.where(kinds == 0, "Acme", rng.choice(["Bolt & Co", "Zed"], count)),
            "price": np.where(kinds == 1, 1000, 5) * rng.integers(100, 300, count) / 100,
            "noise": rng.choice(list("abcdefgh"), count),
        }
    )


def joined(table):
    """Edges between rows of one shelf."""
    shelves = table.groupby(table.label.str.partition(" > ")[0]).id
    return pd.DataFrame({"source": table.id, "target": shelves.shift()}).dropna()
