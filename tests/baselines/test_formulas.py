"""The baselines' own parts, against their formulas written another way or against a library."""

import itertools

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.polynomial import chebyshev
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import shorttext_jax
from gcn_jax import laplacian
from gcn_jax.baselines.config import SWEMConfig
from gcn_jax.baselines.graph_cnn import chebyshev_terms, scaled_laplacian
from gcn_jax.baselines.swem import SWEM
from gcn_jax.baselines.text_gcn import positive_pmi
from pacs_jax.baselines.concepts import derive_concepts, read_concepts
from shorttext_jax.data.options import DataOptions
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.layers.convolution import windows
from shorttext_jax.text.vocabulary import Vocabulary
from tests.in_memory import dataset_from_columns
from tests.small_baselines import small_settings
from tests.tiny_bert import WORDS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.mark.parametrize("classes", [["food", "sport"], ["food", "space", "sport"]])
def test_tfidf_lr_is_scikit_learns_pipeline(classes, rows):
    rows = rows[rows.label.isin(classes)]
    ours = shorttext_jax.create("tfidf_lr", min_count=1, inverse_penalty=3)
    ours.fit(rows.text, rows.label, split=rows.split)
    training = rows[rows.split == "train"]
    theirs = make_pipeline(TfidfVectorizer(), LogisticRegression(C=3))
    margins = theirs.fit(training.text, training.label).decision_function(rows.text)
    found = ours.transform(rows.text)
    np.testing.assert_allclose(found if len(classes) > 2 else found[:, 1], margins, atol=0.02)


def test_lda_finds_the_topics_that_short_texts_were_drawn_from():
    rng, labels = np.random.default_rng(0), np.arange(600) % 20
    texts = [
        " ".join(
            f"t{label}w{own} any{common}" for own, common in rng.integers((15, 60), size=(4, 2))
        )
        for label in labels
    ]
    model = shorttext_jax.create("lda", topics=20, epochs=10, learning_rate=0.02).fit(texts, labels)
    # A lone word tells its class only if its topic is that class's alone.
    words = [f"t{label}w{own}" for label in range(20) for own in range(15)]
    assert model.score(words, np.arange(300) // 15) > 0.9


def test_a_product_with_windows_is_a_convolution():
    inputs = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    layer = nn.Conv(4, (3,), padding=[(0, 2)], use_bias=False)
    expected, variables = layer.init_with_output(jax.random.key(0), inputs)
    found = windows(inputs, 3) @ variables["params"]["kernel"].reshape(9, 4)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_chebyshev_terms_filter_the_laplacians_spectrum():
    rng = np.random.default_rng(0)
    scaled, signals = scaled_laplacian(rng.normal(size=(40, 5))), rng.normal(size=(40, 2))
    values, vectors = np.linalg.eigh(scaled.toarray().astype(float))
    assert values[0] == pytest.approx(-1, abs=1e-5) and values[-1] <= 1
    spectra = chebyshev.chebvander(values, 4)
    expected = np.einsum("we,ek,ve,vr->rwk", vectors, spectra, vectors, signals)
    np.testing.assert_allclose(chebyshev_terms(scaled, signals), expected, atol=1e-4)


def test_pmi_counts_sliding_windows():
    found = positive_pmi(Vocabulary(list("abcd")), ["a b", "a c", "c " + "d " * 19 + "b"])
    # The windows are ab, ac, cd and db, so each word is in half of them.
    assert found.nnz == 0
    found = positive_pmi(Vocabulary(list("abcd")), ["a b a", "a b", "c", "c d"]).toarray()
    np.testing.assert_allclose(found, np.log(2) * np.eye(4)[[1, 0, 3, 2]])


def test_swem_gr_outs_penalty_is_the_sum_over_label_edges():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((5, 5)) < 0.5, 1)
    inputs = rng.normal(size=(3, 4)), None, laplacian(upper | upper.T)
    output, _ = SWEM(SWEMConfig(hidden_size=4), 5).init_with_output(jax.random.key(0), *inputs)
    expected = sum((output.logits[:, i] - output.logits[:, j]) ** 2 for i, j in np.argwhere(upper))
    np.testing.assert_allclose(output.losses["output_graph"], expected, rtol=1e-4)


def test_a_context_follows_its_text_as_berts_second_sentence(bert):
    found = BertEncoder.fetch(bert).tokenize(["red", "toy"], ["car", ""])
    assert " ".join(WORDS[n] for n in found.values) == "[CLS] red [SEP] car [SEP] [CLS] toy [SEP]"


def test_derived_concepts_are_context_words_of_that_word_in_training_rows():
    texts, contexts = ["apple", "ford"] * 6, ["a fruit", "a car"] * 4 + ["leak", "a"] * 2
    split = ["train"] * 8 + ["validation"] * 4
    labels = [[text] for text in texts]
    data, _ = dataset_from_columns(texts, labels, DataOptions(), contexts=contexts, split=split)
    found = derive_concepts(data, Vocabulary.fit(itertools.chain(texts, contexts)))
    assert found == {"apple": ["fruit"], "ford": ["car"]}


def test_a_users_concepts_classify_words_that_training_never_saw(rows, tmp_path):
    pairs = {
        (word, label)
        for text, label in rows[["text", "label"]].values
        for word in text.split()[:-1]
    }
    lines = [
        "Word;Concept",
        "Zucchini;FOOD",
        "quasar;space",
        "new york;city",
        *map(";".join, sorted(pairs)),
    ]
    (path := tmp_path / "concepts.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    with pytest.warns(shorttext_jax.InputWarning, match="not a single word: 'new york'"):
        assert read_concepts(str(path))["zucchini"] == ["food"]
    model = shorttext_jax.create("stcka", concepts=str(path), **small_settings("stcka", "", ""))
    model.fit(rows.text, rows.label, split=rows.split)
    path.unlink()
    chances = model.predict_proba(["zucchini", "quasar"])
    assert chances[0, 0] > chances[1, 0] and chances[1, 1] > chances[0, 1]
