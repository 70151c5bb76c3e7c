"""Texts that differ only in styling, or in the accents of unknown words, are read alike."""

import numpy as np
import pytest

import shorttext_jax
from shorttext_jax.serving.onnx_export import run_export
from shorttext_jax.text.ngrams import Ngrams
from shorttext_jax.text.tokens import word_pieces
from shorttext_jax.text.vocabulary import PADDING, Vocabulary
from shorttext_jax.util.characters import plain_letters

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

PLAIN = "(Rocket orbit, first soup 4?!)"
STYLED = [
    "".join("\u3000" if letter == " " else chr(ord(letter) + 0xFEE0) for letter in PLAIN),
    "\ufeff(Roc\u00adket or\u200bbit, ﬁrst so\u2060up 4?!)",
    "(𝐑𝐨𝐜𝐤𝐞𝐭 𝘰𝘳𝘣𝘪𝘵, 𝓯𝓲𝓻𝓼𝓽 ⓢⓞⓤⓟ 𝟜?!)",
]


def probabilities(model, texts, folder):
    """Returns the model's probabilities and, for a student, also its export's."""
    found = [model.predict_proba(texts)]
    if model._model.config.name == "student":
        model.save(folder / "student")
        shorttext_jax.export(folder / "student", folder / "exported")
        found.append(run_export(folder / "exported", texts))
    return found


@pytest.mark.parametrize("has_encoder", [False, True], ids=["words", "encoder"])
@pytest.mark.parametrize("model", ["pacs_plus", "student"])
def test_styled_letters_are_read_as_plain_ones(model, has_encoder, fit, bert, tmp_path):
    fitted = fit(model, settings={"encoder": bert} if has_encoder else {})
    for plain, *styled in probabilities(fitted, [PLAIN, *STYLED], tmp_path):
        np.testing.assert_allclose(styled, [plain] * len(STYLED), atol=1e-5)


def test_an_encoder_still_gets_the_characters_of_ordinary_texts():
    for text in ("Wait… ½ m² Acme™ café", "你好，世界！（①）\u3000iPhone，好"):
        assert plain_letters(text) == text
        assert plain_letters(f"\u00ad{text}") == text
    assert plain_letters("Ａ＼Ｂ") == "A\\B"


def test_an_explanation_keeps_a_word_with_a_soft_hyphen_whole():
    assert word_pieces("a pass\u00adword\u00ad", {})[1::2] == ["a", "pass\u00adword"]


@pytest.mark.parametrize("model", ["pacs_plus", "pacs", "student"])
def test_an_unknown_word_is_read_as_the_one_that_differs_by_accents(model, fit, rows, tmp_path):
    words = rows.label.map({"food": "pâté côte", "space": "fusée coté", "sport": "velo"})
    fitted = fit(model, rows.assign(text=words + " " + rows.text))
    known = ["pâté soup", "pâté", "the Fusée!", "fusée", "velo goal"]
    unknown = ["pate soup", "paté", "the Fusee!", "fusèe", "vélo goal"]
    for found in probabilities(fitted, [*known, *unknown, "côte", "coté"], tmp_path):
        np.testing.assert_allclose(found[:5], found[5:10], atol=1e-5)
        assert abs(found[10] - found[11]).max() > 1e-3


def test_ngrams_put_back_the_accents_of_the_commonest_word_without_storing_it():
    ngrams = Ngrams.fit(["żółty", "thé", "thé", "thè", "καφές"])
    found, expected = map(
        ngrams.transform, (["zolty", "(the)", "καφες"], ["żółty", "(thé)", "καφές"])
    )
    assert found.toarray().tolist() == expected.toarray().tolist()
    assert not any(map(str.isalpha, "".join(ngrams.accents)))


def test_vowel_signs_are_not_accents():
    assert Vocabulary(["कम", "か"]).numbers(["काम", "が"]).tolist() == [PADDING] * 2
