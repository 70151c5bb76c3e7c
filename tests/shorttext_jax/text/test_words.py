import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shorttext_jax.text import word_vectors
from shorttext_jax.text.coverage import readable
from shorttext_jax.text.tokens import tokenize, tokenize_all
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.util.errors import InputError


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Who's FIRST? (4K_video)", "who s first ? 4k video"),
        ("Who’s “FIRST”—now…", "who s first now"),
        ("Straße, cafe\u0301 ＡＢＣ", "strasse café abc"),
        ("Новости дня", "новости дня"),
        ("हिन्दी समाचार", "हिन्दी समाचार"),
        ("iPhone手机壳", "iphone 手 手机 机 机壳 壳"),
        ("ｹｰｷ。猫", "ケ ケー ー ーキ キ 猫"),
        ("ข่าว", "ข่ ข่า า าว ว"),
        ("$5 🍕", "$ 5 🍕"),
        (" -- ", ""),
    ],
)
def test_tokens_in_any_script(text, tokens):
    assert tokenize(text) == tokens.split()


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(st.characters(max_codepoint=127)) | st.text("aÉİ¶ 猫?’\0\x85") | st.text()))
def test_the_bulk_paths_agree_with_one_text_at_a_time(texts):
    distinct, places, rows = tokenize_all(texts)
    tokens = [distinct[place] for place in places]
    expected = [(token, row) for row, text in enumerate(texts) for token in tokenize(text)]
    assert list(zip(tokens, rows, strict=True)) == expected


def test_a_text_is_readable_by_a_word_an_emoji_or_four_letters_but_not_by_punctuation():
    known = Vocabulary.fit(["Refund ab12 😀 !!! $ 猫"])
    texts = ["my REFUND.", "😀", "小猫", "refnud", "ab99", "!!!", "! $", "xqzt!", "redo", ""]
    assert readable(texts, known.index).tolist() == [True] * 3 + [False] * 7
    assert readable(texts, known.index, known.spells).tolist() == [True] * 5 + [False] * 5


def test_encoding_leaves_out_unknown_words_and_pads_or_cuts():
    vocabulary = Vocabulary.fit(["b a b", "c a b"], min_count=2)
    assert vocabulary.words == ["b", "a"]
    tokens = vocabulary.encode(["a c b b", "", "zzz", "b"])
    assert tokens.padded(np.arange(4), 2).tolist() == [[1, 0], [-1, -1], [-1, -1], [0, -1]]
    assert tokens.counts(2).toarray().tolist() == [[2, 1], [0, 0], [0, 0], [1, 0]]


def test_fasttext_features_are_the_mean_of_gensims_vectors(rows, monkeypatch):
    models, train = [], word_vectors._train
    monkeypatch.setattr(
        word_vectors, "_train", lambda *a, **k: models.append(train(*a, **k)) or models[0]
    )
    vectors = word_vectors.FastTextVectors.fit(rows.text, width=8, seed=0)
    centre = models[0].vectors.mean(axis=0)
    scale = 0.3 / (models[0].vectors - centre).std()
    mean = models[0][["soup", "rokcet", "soup", "é"]].mean(axis=0)
    expected = [(mean - centre) * scale, np.zeros(8)]
    np.testing.assert_allclose(vectors.embed(["Soup rokcet soup é", ""]), expected, atol=1e-5)


def test_texts_without_words_are_refused():
    with pytest.raises(InputError, match="no words"):
        word_vectors.train_word2vec(["...", ""], width=4, seed=0)


def test_ascii_text_gives_the_same_tokens_beside_another_script():
    text = "".join(f"aB{chr(code)}{chr(code)}7" for code in range(128))
    assert tokenize(f"{text} é") == [*tokenize(text), "é"]
