"""Finds texts that are nearly the same, such as one product in three colours.

A model that has learnt one of them knows the others by heart, so they cannot judge it.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Int, UInt64
from scipy import sparse
from scipy.sparse import csgraph

from shorttext_jax.data.repeats import text_groups, text_keys

Groups = Int[np.ndarray, " rows"]

# A word or an ending may differ if it has at most this share of the text's weight. A word weighs
# its inverse document frequency, so a colour is light and a product's name is heavy.
_WORD_SHARE, _ENDING_SHARE = 0.2, 0.45
_BEFORE_ENDING = r"(?s)^(?P<start>.*\S)(?:\s[-–—|/]\s|,\s|\s?[(\[（])"
_MOST_ENDING_WORDS, _WEIGHT_OF_A_NUMBER = 4, 1.0
# A larger family is a template that new rows will follow too, and a split could not hold it out.
_LARGEST_SHARE, _NEVER_TOO_LARGE = 0.03, 6


def copy_groups(texts: Sequence[str]) -> Groups:
    """Numbers the groups of near-copies, in order of first appearance.

    Near-copies have the same words, apart from one light word or a short ending such as " - Red".
    """
    equal = text_groups(text_keys(texts))
    if not len(equal):
        return equal
    distinct = pa.array([texts[row] for row in np.unique(equal, return_index=True)[1]], pa.string())
    keys, owners = _keys(distinct.cast(pa.large_string()))
    is_whole = np.arange(len(keys)) < len(distinct)
    same_words = _components(keys[is_whole], owners[is_whole], len(distinct))
    near = _components(keys, owners, len(distinct))
    fits = np.bincount(near)[near] <= max(_LARGEST_SHARE * len(distinct), _NEVER_TOO_LARGE)
    groups = np.where(fits, near, len(distinct) + same_words)
    return text_groups(groups[equal].astype(np.uint64) + 1)


def copies_among(texts: Sequence[str], others: Sequence[str]) -> Bool[np.ndarray, " rows"]:
    """Returns whether each text is a near-copy of one of the `others`."""
    groups = copy_groups([*texts, *others])
    return np.isin(groups[: len(texts)], groups[len(texts) :])


def _keys(texts: pa.Array) -> tuple[UInt64[np.ndarray, " keys"], Int[np.ndarray, " keys"]]:
    """Returns hashes of the texts, first whole and then with a part left out, and each one's text.

    A hash is the sum of random numbers for its words, so leaving words out is a subtraction.
    """
    count = len(texts)
    words, owners = _words(texts)
    encoded = words.dictionary_encode()
    numbers = encoded.indices.to_numpy()
    draws = np.random.default_rng(0).integers(
        1 << 63, size=len(encoded.dictionary), dtype=np.uint64
    )
    rarity = np.log1p(count / np.bincount(numbers, minlength=len(draws)))
    has_digit = pc.match_substring_regex(encoded.dictionary, r"\d").to_numpy(zero_copy_only=False)
    hashes, weights = draws[numbers], np.where(has_digit, _WEIGHT_OF_A_NUMBER, rarity)[numbers]

    def sums(values: np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
        totals = np.zeros(count, values.dtype)
        np.add.at(totals, owners[chosen], values[chosen])
        return totals

    whole, weight = sums(hashes, slice(None)), sums(weights, slice(None))
    is_light = weights <= _WORD_SHARE * weight[owners]

    lengths = np.bincount(owners, minlength=count)
    starts = pc.struct_field(pc.extract_regex(texts, _BEFORE_ENDING), 0)
    kept = np.bincount(_words(starts.fill_null(""))[1], minlength=count)
    in_ending = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners] >= kept[owners]
    is_short = lengths - kept <= _MOST_ENDING_WORDS
    (ends,) = np.nonzero(is_short & (sums(weights, in_ending) < _ENDING_SHARE * weight))

    keys = whole, (whole[owners] - hashes)[is_light], (whole - sums(hashes, in_ending))[ends]
    return np.concatenate(keys), np.concatenate([np.arange(count), owners[is_light], ends])


def _words(texts: pa.Array) -> tuple[pa.Array, Int[np.ndarray, " words"]]:
    """Returns all the texts' words in lower case, and the number of each word's text."""
    lists = pc.split_pattern_regex(pc.utf8_lower(texts), r"[^\pL\pN\pM]+")
    words, owners = pc.list_flatten(lists), pc.list_parent_indices(lists)
    present = pc.not_equal(words, "")
    return words.filter(present), owners.filter(present).to_numpy()


def _components(keys: np.ndarray, owners: np.ndarray, count: int) -> Groups:
    """Joins the texts that share a key. The key 0, of a text with no word, joins none."""
    order = np.argsort(keys)
    keys, owners = keys[order], owners[order]
    (shared,) = np.nonzero((keys[1:] == keys[:-1]) & (keys[1:] != 0))
    pairs = np.ones(len(shared), bool), (owners[shared], owners[shared + 1])
    return csgraph.connected_components(sparse.coo_array(pairs, (count, count)), directed=False)[1]
