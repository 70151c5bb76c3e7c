import collections
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shorttext_jax.student.features import Features, PieceTokenizer
from shorttext_jax.student.pieces import fit_pieces, spelling

TEXTS = ["red rocket", "Red rocket!", "rocky pocket", "tv 足球比赛", "café ǰ 4x6 = $5"]
PIECES, ORIGINALS = fit_pieces(TEXTS, 3 * TEXTS, None)
TOKENIZER = PieceTokenizer(Features.of(PIECES, ORIGINALS))
PARTS = [
    *" ".join(TEXTS).split(),
    *" \n\0_-’…¶▁=<J\u00adèＡ",
    "\u030c",
    "\u0338",
    "\ud83d",
    "x " * 140,
]


def cut(text):
    return [PIECES[number] for number in TOKENIZER.tokenize([text]).values]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(PARTS) | st.text(max_size=3)).map("".join), min_size=1))
def test_many_texts_get_the_tokens_that_the_library_gives_each(texts):
    texts = [*itertools.islice(itertools.cycle(texts), 20)]
    found = TOKENIZER.tokenize(texts)
    alone = [TOKENIZER.tokenize([text]).values.tolist() for text in texts]
    assert [own.tolist() for own in np.split(found.values, found.offsets[1:-1])] == alone


def test_known_words_stay_whole_and_others_are_cut_at_shared_parts():
    assert cut("RED, rocket") == ["▁red", "▁rocket"]
    assert cut("docket")[-1] == "cket"
    assert cut("足球") == ["▁", "足", "球"]
    parts = spelling(PIECES)[[PIECES.index("▁rocket")]].indices
    assert {PIECES[number] for number in parts} == {"▁rocket", "▁rock", "cket"}


def test_features_against_a_written_out_count():
    features = Features.of(PIECES).with_pairs(TOKENIZER.tokenize(TEXTS))
    names = [*PIECES, ("▁red", "▁rocket")]
    texts = ["red rocket tv red", "", "rocket red", "red", "rocket"]
    for text, row in zip(texts, features.read(TOKENIZER.tokenize(texts)).toarray(), strict=True):
        counts = collections.Counter([*cut(text), *itertools.pairwise(cut(text))])
        np.testing.assert_allclose(row, [counts[n] / max(len(cut(text)), 1) ** 0.5 for n in names])


@pytest.mark.parametrize(
    ("text", "readable"),
    [("tv", True), ("tvxe", False), ("docket", True), ("赛", True), ("! $", False), ("", False)],
)
def test_a_text_is_read_by_a_whole_word_or_a_long_piece(text, readable):
    tokens = TOKENIZER.tokenize([text, "xe", ""])
    assert Features.of(PIECES).readable(tokens).tolist() == [readable, False, False]
