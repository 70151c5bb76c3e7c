"""Describing groups of rows, in any language: a name, telling words and typical rows."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from shorttext_jax.data.labels import label_key
from shorttext_jax.discovery.clustering import NO_GROUP, centrality, members
from shorttext_jax.discovery.vectors import Embed
from shorttext_jax.text.tokens import word_pieces
from shorttext_jax.text.topic_vectors import Vectors
from shorttext_jax.util.vectors import unit_length

_MOST_ROWS, _MOST_CHARACTERS = 20_000, 200  # These are read, to count phrases.
_LONGEST_PHRASE, _LONGEST_NAME = 3, 40  # In words, and in characters.
_LONGEST_UNSPACED = 5
_JOINS = {" ", "-", "'", "’"}  # What may stand between the words of a phrase.
_CANDIDATES, _WORDS, _TYPICAL_ROWS, _DESCRIBING_ROWS = 10, 6, 5, 3
_SINGLE_WORD_FACTOR, _EDGE_TELLING = 0.75, 0.25
_NEAR_DUPLICATE = 0.9
_LONGEST_EXAMPLE = 120


@dataclasses.dataclass(frozen=True)
class Group:
    """Rows that are like each other, and that may become a class."""

    name: str
    description: str
    words: list[str]  # Common in this group and rare outside it, the most telling first.
    size: int
    typical: list[str]


class _Phrase(NamedTuple):
    text: str
    words: tuple[str, ...]


def describe(
    texts: list[str],
    vectors: Vectors,
    groups: Int[np.ndarray, " rows"],
    embed: Embed,
    taken: Iterable[str] = (),
) -> list[Group]:
    """Describes each group. No two get the same name, and none gets one that is `taken`."""
    if (groups == NO_GROUP).all():
        return []
    telling, cosines = _telling_phrases(texts, groups), centrality(vectors, groups)
    candidates = list(map(_candidates, telling))
    rows_of = [
        rows[np.argsort(-cosines[rows], kind="stable")]
        for rows in map(np.array, members(groups).tolil().rows)
    ]
    typical = [[texts[row] for row in _varied(rows, vectors)] for rows in rows_of]

    # Of the telling phrases, the name is the one whose meaning is nearest to the typical rows.
    meanings = np.array([embed(examples).mean(axis=0) for examples in typical])
    used, found = set(map(label_key, taken)), []
    for number, scores in enumerate(candidates):
        ranked = list(scores)
        if ranked:
            merits = unit_length(embed(ranked)) @ unit_length(meanings[number])
            merits += np.array(list(scores.values())) / 2
            ranked = [ranked[place] for place in np.argsort(-merits, kind="stable")]
        words = _distinct_words(telling[number])
        name = unused(ranked or [f"group {number + 1}"], used)
        shown = (_shortened(text) for text in typical[number][:_DESCRIBING_ROWS])
        description = f"{', '.join(words) or name}: {' / '.join(shown)}"
        found.append(Group(name, description, words, len(rows_of[number]), typical[number]))
    return found


def _telling_phrases(texts: list[str], groups: np.ndarray) -> list[dict[_Phrase, float]]:
    """Scores each group's phrases by the F1 of taking a row with the phrase to be of the group."""
    rows = np.random.default_rng(0).permutation(len(texts))[:_MOST_ROWS]
    starts = [texts[row][:_MOST_CHARACTERS].lower() for row in rows]
    overall = collections.Counter[_Phrase]()
    inside = [collections.Counter[_Phrase]() for _ in range(groups.max() + 1)]
    for text, group in zip(starts, groups[rows], strict=True):
        overall.update(phrases := _phrases(text))
        if group != NO_GROUP:
            inside[group].update(phrases)
    sizes = np.bincount(groups[rows] + 1, minlength=len(inside) + 1)[1:]
    found = []
    for counts, size in zip(inside, sizes.tolist(), strict=True):
        scores = {
            phrase: 2 * count / (size + overall[phrase])
            for phrase, count in counts.items()
            # A phrase that is no commoner here than elsewhere, such as "the", tells nothing.
            if count > 1 and count / size > 1.3 * overall[phrase] / len(rows)
        }
        found.append(
            dict(sorted(scores.items(), key=lambda pair: (-pair[1], -len(pair[0].text), pair[0])))
        )
    return found


def _phrases(text: str) -> list[_Phrase]:
    """Returns the runs of up to three words that begin and end with a word of letters.

    In a script without spaces, each piece is one character, and any short run may be a word.
    """
    pieces, found = word_pieces(text, {}), dict[_Phrase, None]()
    for start in range(1, len(pieces), 2):
        for end in range(start, min(start + 2 * _LONGEST_UNSPACED, len(pieces)), 2):
            run = pieces[start : end + 1]
            is_unspaced = end > start and not any(run[1::2])
            if not is_unspaced and (len(run[::2]) > _LONGEST_PHRASE or set(run[1::2]) - _JOINS):
                break
            if is_unspaced and all(piece[0].isalpha() for piece in run[::2]):
                found[_Phrase("".join(run), ("".join(run),))] = None
            elif _is_whole_word(pieces, start, -1) and _is_whole_word(pieces, end, 1):
                found[_Phrase("".join(run), tuple(run[::2]))] = None
    return list(found)


def _is_whole_word(pieces: list[str], place: int, side: int) -> bool:
    """Returns whether a phrase may stop at this word, as it may not inside "didn't"."""
    word, goes_on = pieces[place], 0 < place + 2 * side < len(pieces)
    is_cut = goes_on and pieces[place + side] in ("'", "’")
    return word[0].isalpha() and len(word) > 1 and not is_cut


def _candidates(telling: dict[_Phrase, float]) -> dict[str, float]:
    """Returns the best phrases for a name. Their first and last words must tell something too."""
    by_word = {phrase.text: score for phrase, score in telling.items() if len(phrase.words) == 1}
    scores = {}
    for phrase, score in telling.items():
        edges = min(by_word.get(phrase.words[place], 0) for place in (0, -1))
        if edges >= _EDGE_TELLING * score and len(phrase.text) <= _LONGEST_NAME:
            scores[phrase.text] = score * (_SINGLE_WORD_FACTOR if len(phrase.words) == 1 else 1)
    return dict(collections.Counter(scores).most_common(_CANDIDATES))


def _distinct_words(telling: dict[_Phrase, float]) -> list[str]:
    """Returns the most telling words, without those that hold or are part of an earlier one."""
    words: list[str] = []
    for phrase in telling:
        is_new = len(words) < _WORDS and len(phrase.words) == 1
        if is_new and not any(word in phrase.text or phrase.text in word for word in words):
            words.append(phrase.text)
    return words


def unused(names: list[str], used: set[str]) -> str:
    """Returns the first name that is free, or else the first with a number, and marks it used."""
    numbered = (f"{names[0]} {number}" for number in range(2, len(used) + 3))
    name = next(name for name in (*names, *numbered) if label_key(name) not in used)
    used.add(label_key(name))
    return name


def _varied(rows: np.ndarray, vectors: Vectors) -> list[int]:
    """Returns the first rows that are not nearly the same as an earlier one."""
    kept = [int(rows[0])]
    for row in rows[1 : 100 * _TYPICAL_ROWS].tolist():
        if len(kept) < _TYPICAL_ROWS and (vectors[kept] @ vectors[row]).max() < _NEAR_DUPLICATE:
            kept.append(row)
    return kept


def _shortened(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_EXAMPLE]
