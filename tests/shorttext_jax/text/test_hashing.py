from sklearn.feature_extraction import FeatureHasher
from sklearn.utils import murmurhash3_32

from shorttext_jax.text.hashing import hashed_column, hashed_counts, string_hash


def test_the_hashes_are_scikit_learns():
    rows = [["a", "café", "a", ""], [], [f"猫{number}" for number in range(300)]]
    expected = FeatureHasher(101, input_type="string", alternate_sign=False).transform(rows)
    assert hashed_counts(rows, 101).toarray().tolist() == expected.toarray().tolist()
    assert {hashed_column(string, 101) for string in rows[0]} == set(expected[0].indices)
    assert list(map(string_hash, rows[2])) == [murmurhash3_32(s, positive=True) for s in rows[2]]
    assert hashed_counts([], 101).shape == (0, 101)


def test_reading_texts_imports_no_heavy_library(spawn):
    code = """
import sys
import numpy as np
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.topic_vectors import WordVectors
Ngrams.fit(["red toy"]).transform(["toy", ""])
vectors = WordVectors(["toy"], np.ones((1, 2)))
vectors.mean(vectors.vocabulary.encode(["toy"]))
print({"jax", "sklearn", "gensim", "transformers"} & sys.modules.keys())
"""
    assert spawn("-c", code).communicate()[0].strip() == "set()"
