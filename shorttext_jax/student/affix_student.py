"""The student of formats 1 and 2. It cannot be exported, since no tokenizer file describes it."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from shorttext_jax.data.dataset import Query
from shorttext_jax.student.head import classify
from shorttext_jax.text.tokens import tokenize_all
from shorttext_jax.text.vocabulary import Vocabulary, pair_hashes
from shorttext_jax.training.scorer import Scorer
from shorttext_jax.util.blocks import ScoreBlocks, blocks
from shorttext_jax.util.storage import Parts

_PAIR_BITS, _MAX_CHARACTERS = 22, 2000


@dataclasses.dataclass(frozen=True)
class AffixFeatures:
    """Numbers the features: words first, then affixes, then pairs of words."""

    words: Vocabulary
    affixes: Vocabulary
    pairs: Int[np.ndarray, " pairs"]  # hashes of the two words' numbers

    def read(self, texts: list[str]) -> sparse.coo_array:
        """Returns texts × features, where each occurrence counts 1 / √(words in the text).

        Affixes are read only from unknown words.
        """
        distinct, tokens, rows = tokenize_all([text[:_MAX_CHARACTERS] for text in texts])
        words = self.words.numbers(distinct)[tokens]
        known, unknown = words >= 0, np.flatnonzero(words < 0)
        affixes = self.affixes.numbers([a for t in tokens[unknown] for a in _affixes(distinct[t])])
        (first,) = np.nonzero((rows[:-1] == rows[1:]) & known[:-1] & known[1:])
        pairs = self._pair_numbers[pair_hashes(words[first], words[first + 1], _PAIR_BITS)]
        columns = [words[known], len(self.words.words) + affixes[affixes >= 0], pairs[pairs > 0]]
        owners = [rows[known], rows[unknown].repeat(3)[affixes >= 0], rows[first][pairs > 0]]
        places = np.concatenate(owners), np.concatenate(columns)
        values = np.bincount(rows)[places[0]].astype(np.float32) ** -0.5
        return sparse.coo_array((values, places), (len(texts), self._first_pair + len(self.pairs)))

    @property
    def _first_pair(self) -> int:
        return len(self.words.words) + len(self.affixes.words)

    @functools.cached_property
    def _pair_numbers(self) -> Int[np.ndarray, " hashes"]:
        numbers = np.zeros(1 << _PAIR_BITS, np.int32)
        numbers[self.pairs] = self._first_pair + np.arange(len(self.pairs))
        return numbers


@dataclasses.dataclass(frozen=True)
class AffixStudent(Scorer):
    features: AffixFeatures
    table: Float[np.ndarray, "features width"]
    head: Parts

    @functools.cached_property
    def _table(self) -> Float[np.ndarray, "features width"]:
        return self.table.astype(np.float32)

    def known_words(self) -> Vocabulary:
        return self.features.words

    def reads(self, word: str) -> bool:
        return any(affix in self.features.affixes.index for affix in _affixes(word))

    def scores(self, query: Query) -> ScoreBlocks:
        for rows in blocks(np.arange(len(query.texts))):
            yield classify(self.head, self.embeddings(query.take(rows)))

    def embeddings(self, query: Query) -> Float[np.ndarray, "rows width"]:
        return self.features.read(query.texts) @ self._table


def _affixes(word: str) -> tuple[str, str, str]:
    return f"{word[:4]}..", f"{word[:6]}.", f".{word[-4:]}"
