import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from shorttext_jax.text import skip_gram, word_vectors
from shorttext_jax.text.coverage import readable
from shorttext_jax.text.tokens import tokenize, tokenize_all
from shorttext_jax.text.vocabulary import Vocabulary
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.vectors import unit_length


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
    from gensim.models import FastText

    models, train = [], FastText.train
    monkeypatch.setattr(FastText, "train", lambda m, **k: models.append(m.wv) or train(m, **k))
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


def test_a_skip_gram_update_is_the_sum_of_its_pairs_gradients():
    rng = np.random.default_rng(0)
    vectors, outputs = rng.normal(scale=0.2, size=(2, 5, 4)).astype(np.float32)
    words, noise = np.array([0, 1, 0, 2]), np.array([3, 1, 3])
    pairs = (rng.random((4, 4)) * (1 - np.eye(4))).astype(np.float32)
    expected_vectors, expected_outputs = vectors.copy(), outputs.copy()
    for word, weights in zip(words, pairs, strict=True):
        positives = [(other, 1, weight) for other, weight in zip(words, weights, strict=True)]
        negatives = [(other, 0, weights.sum() * 5 / len(noise)) for other in noise]
        for other, truth, weight in positives + negatives:
            error = 0.1 * weight * (truth - special.expit(vectors[word] @ outputs[other]))
            expected_vectors[word] += error * outputs[other]
            expected_outputs[other] += error * vectors[word]
    skip_gram._update(vectors, outputs, words, noise, pairs, 0.1)
    np.testing.assert_allclose(vectors, expected_vectors, atol=1e-5)
    np.testing.assert_allclose(outputs, expected_outputs, atol=1e-5)


@pytest.mark.parametrize("words_per_topic", [2, 40])
def test_word2vec_repeats_and_puts_each_word_beside_its_topic(words_per_topic):
    rng = np.random.default_rng(0)
    texts = [
        " ".join(f"{topic}{number}" for number in rng.integers(words_per_topic, size=12))
        for topic in "abc" * 60
    ]
    first, again, other = (word_vectors.train_word2vec(texts, 16, seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first["vectors"], again["vectors"])
    assert not np.array_equal(first["vectors"], other["vectors"])
    directions, topics = unit_length(first["vectors"]), np.array([w[0] for w in first["words"]])
    nearest = (directions @ directions.T - 2 * np.eye(len(topics))).argmax(axis=1)
    assert (topics[nearest] == topics).all()


@pytest.mark.parametrize(
    "texts",
    [
        ["one"],
        ["one", "two"],
        ["same " * 5000],
        [
            " ".join(f"w{n}" for n in np.random.default_rng(k).integers(6, size=40) + k % 2 * 6)
            for k in range(200)
        ],
    ],
)
def test_word2vec_gives_finite_vectors_on_a_degenerate_corpus(texts):
    fitted = word_vectors.train_word2vec(texts, 12, 0)
    assert fitted["vectors"].shape == (len(set(" ".join(texts).split())), 12)
    assert np.isfinite(fitted["vectors"]).all()
