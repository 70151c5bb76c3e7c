"""Runs BERTopic on given vectors. It imports nothing of ours, so it can have its own environment.

Usage: bertopic_peer.py FOLDER SIZE..., where each size is one value of `min_topic_size`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from bertopic import BERTopic
from bertopic.dimensionality import BaseDimensionalityReduction
from umap import UMAP


def main(folder: Path, sizes: list[int]) -> None:
    texts, vectors = list(pd.read_csv(folder / "texts.csv").text), np.load(folder / "vectors.npy")
    # These are BERTopic's own settings, with a seed. One reduction then serves every size.
    reducer = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=0)
    reduced, topics = reducer.fit_transform(vectors), {}
    for size in sizes:
        model = BERTopic(umap_model=BaseDimensionalityReduction(), min_topic_size=size)
        topics[f"{size}"] = found = model.fit_transform(texts, reduced)[0]
        topics[f"{size}, outliers assigned"] = model.reduce_outliers(
            texts, found, strategy="c-tf-idf"
        )
    pd.DataFrame(topics).to_csv(folder / "topics.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(int, sys.argv[2:])))
