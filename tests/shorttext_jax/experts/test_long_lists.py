"""Lists of classes that are too long to score them all: shortlists, the ranker and their uses."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from starlette.testclient import TestClient

import shorttext_jax
from shorttext_jax import InputError
from shorttext_jax.data.dataset import Dataset, Query
from shorttext_jax.experts import plan
from shorttext_jax.models import MODELS
from shorttext_jax.runs.model_folder import load_model
from tests.tiny_bert import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

CLASSES = 120


def _words(count, seed):
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    return list(map("".join, np.random.default_rng(seed).choice(syllables, (count, 4))))


CODES = [f"C{number:03}" for number in range(CLASSES)]
NAMES, SLANG, NOISE, FAMILIES = _words(CLASSES, 0), _words(CLASSES, 1), _words(30, 2), _words(12, 3)
BOOK = pd.DataFrame({"label": CODES, "name": NAMES})
BOOK["label_path"] = [f"{FAMILIES[number // 10]} > {name}" for number, name in enumerate(NAMES)]
_KNOWN = " ".join(TOPICS.values()).split()  # to the tiny encoder
_PAIRS = [f"{first} {second}" for first in _KNOWN for second in _KNOWN if first < second]
PAIRS = np.random.default_rng(0).permutation(_PAIRS)[: 2 * CLASSES].tolist()


def _rows(count, seed, classes=CLASSES, words=(NAMES, SLANG)):
    """Each row has its class's name or its slang, and a word that says nothing."""
    rng = np.random.default_rng(seed)
    truth = (classes * rng.random(count) ** 2).astype(int)
    texts = [
        f"{words[rng.integers(len(words))][label]} {rng.choice(NOISE)} {row}"
        for row, label in enumerate(truth)
    ]
    return pd.DataFrame({"text": texts, "label": np.array(CODES)[truth]})


def _model(**settings):
    return shorttext_jax.create("pacs_plus", **{"encoder": "none", "embedding_size": 8} | settings)


@pytest.fixture(scope="module", autouse=True)
def short_lists_count_as_long():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "CLASSES_FOR_A_SHORTLIST", 100)
        patch.setattr(plan, "GRAPH_CLASSES_FOR_A_SHORTLIST", 100)
        patch.setattr(plan, "ROWS_FOR_A_RANKER", 400)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run in which the last 30 classes have only their names."""
    from launch.train import COMMAND

    folder = tmp_path_factory.mktemp("book")
    rows = _rows(700, 0, classes=90)
    rows.loc[0] = f"{NAMES[0]} {SLANG[0]}", CODES[77]  # a wrong label
    rows.loc[600:, "label"] = None
    rows.to_csv(folder / "rows.csv", index=False)
    BOOK.to_csv(folder / "book.csv", index=False)
    files = {"data": "rows.csv", "classes": "book.csv", "workdir": "run"}
    flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
    assert COMMAND.main([*flags, "--encoder=none", "--embedding_size=8"]) == 0
    return folder


def test_a_ranker_learns_rows_and_still_finds_classes_that_have_only_a_name(folder):
    model = shorttext_jax.load(folder / "run")
    assert load_model(folder / "run").scorer.ranker
    assert model.score(*_rows(200, 1, classes=40).T.to_numpy()) > 0.9
    assert model.score([f"{name} {NOISE[0]}" for name in NAMES[90:]], CODES[90:]) > 0.9
    test = json.loads((folder / "run/metrics.json").read_text())["test"]
    assert test["recall_at_5"] >= test["accuracy"] > 0.8


def test_the_shortlists_ranking_is_that_of_all_the_probabilities(folder):
    model, query = load_model(folder / "run"), Query([*_rows(20, 2).text, "", "qqq"])
    every, ranking = model.probabilities(query), model.rank(query, CLASSES)
    np.testing.assert_allclose(every.sum(axis=1), 1)
    np.testing.assert_array_equal(np.sort(ranking.classes), np.tile(range(CLASSES), (22, 1)))
    np.testing.assert_allclose(ranking.probabilities, -np.sort(-every), rtol=1e-4)
    np.testing.assert_allclose(
        np.take_along_axis(every, ranking.classes, 1), -np.sort(-every), 1e-4
    )
    np.testing.assert_allclose(every[-2:], 1 / CLASSES, rtol=0.01)
    alone = np.vstack([model.probabilities(query.take([row])) for row in range(3)])
    np.testing.assert_allclose(alone, every[:3], rtol=1e-3)


def test_review_explain_distill_and_export_work_on_a_shortlist(folder, launch, tmp_path):
    run = f"--workdir={folder / 'run'}", f"--data={folder / 'rows.csv'}"
    assert launch("review", *run, f"--output={tmp_path / 'review.csv'}")[0] == 0
    review = pd.read_csv(tmp_path / "review.csv")
    assert f"{NAMES[0]} {SLANG[0]}" in set(review.text[review.reason == "likely wrong"])
    assert review.reason.nunique() == 3
    explanation = shorttext_jax.load(folder / "run").explain(f"{NOISE[3]} {SLANG[2]}")
    assert (explanation.label, explanation.words[0].word) == (CODES[2], SLANG[2])
    student = f"--teacher={folder / 'run'}", run[1], f"--workdir={tmp_path / 'student'}"
    assert launch("distill", *student, "--epochs=6")[0] == 0
    assert shorttext_jax.load(tmp_path / "student").predict([SLANG[0]])[0] == CODES[0]
    assert shorttext_jax.export(tmp_path / "student", tmp_path / "onnx")["difference"] < 1e-4


def test_the_server_gives_a_shortlists_codes_with_their_names(folder):
    with TestClient(shorttext_jax.create_app(folder / "run"), "http://127.0.0.1") as client:
        (row,) = client.post("/predict", json={"texts": [SLANG[2]], "top_k": 2}).json()[
            "predictions"
        ]
        explained = client.post("/explain", json={"text": f"{NOISE[3]} {SLANG[2]}"}).json()
    assert (row["label"], row["name"]) == (CODES[2], NAMES[2])
    assert (explained["label"], explained["words"][0]["word"]) == (CODES[2], SLANG[2])


@pytest.mark.parametrize(("model", "classes"), [("student", 45_000), ("pacs", 50_001)])
def test_a_model_that_scores_every_class_refuses_too_many(model, classes):
    names, labels = list(map(str, range(classes))), sparse.csr_array((1, classes), dtype=bool)
    data = Dataset(["text"], labels, names, [], np.zeros(1, np.int8), False)
    MODELS["pacs_plus"].config()().check(data)
    with pytest.raises(InputError, match="scores every class"):
        MODELS[model].config()().check(data)


def test_a_model_without_its_rows_is_not_continued(folder, tmp_path):
    shorttext_jax.load(folder / "run").save(tmp_path / "alone")
    (tmp_path / "alone/training_rows.npz").unlink(missing_ok=True)
    with pytest.raises(InputError, match="only be continued from its rows"):
        _model().fit(*_rows(50, 3).T.to_numpy(), init_from=tmp_path / "alone")


@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("multi_label", [False, True])
def test_a_few_labelled_rows_leave_the_names_in_use(count, multi_label):
    rows = _rows(count, 8, words=[NAMES])
    labels = [[label] for label in rows.label] if multi_label else rows.label
    model = _model().fit(rows.text, labels, classes=BOOK)
    assert model.predict_proba(NAMES).argmax(axis=1).tolist() == list(range(CLASSES))
    assert np.ravel(model.predict(NAMES[100:101])).tolist() == [CODES[100]]


def test_classes_with_only_a_name_hold_their_own_beside_classes_with_five_rows_each():
    texts = [f"{NAMES[label]} {word} {label}" for label in range(60) for word in NOISE[:5]]
    model = _model().fit(texts, np.repeat(CODES[:60], 5), classes=BOOK)
    chances = model.predict_proba([f"{name} {NOISE[0]}" for name in NAMES[60:]])
    assert np.median(chances[:, 60:].diagonal()) > 0.7


def test_threads_give_the_same_answers(folder, monkeypatch):
    model, query = load_model(folder / "run"), Query(list(_rows(1100, 9).text))
    found = []
    for cores in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        found.append(model.rank(query, 3).probabilities)
    np.testing.assert_allclose(*found, rtol=1e-4)


def test_names_alone_give_probabilities_that_a_threshold_and_back_off_can_use():
    model = _model().fit(classes=BOOK)
    texts = [NAMES[5], f"{NAMES[20]} {NAMES[21]} {FAMILIES[2]}", NOISE[0]]
    found = model.predict(texts, threshold=0.6, back_off=True).tolist()
    assert found == [CODES[5], FAMILIES[2], None]


@pytest.mark.parametrize("classes", [CLASSES, 30], ids=["long", "short"])
def test_held_out_synonyms_set_the_scale(classes):
    """A book whose synonyms are filed at random is less sure of the same text."""
    rows, book = _rows(600, 4, classes, words=[NAMES]), BOOK[:classes]
    new = _rows(50, 10, classes, words=[NAMES]).text
    shuffled = rows.assign(label=np.where(rows.index % 2, rows.label, rows.label[::-1]))
    sure, unsure = (
        _model().fit(classes=book, synonyms=synonyms).predict_proba(new).max(axis=1).mean()
        for synonyms in (rows, shuffled)
    )
    assert sure > max(0.9, unsure + 0.15)


@pytest.mark.parametrize("classes", [CLASSES, 30], ids=["long", "short"])
def test_an_old_category_pools_the_evidence_of_its_unlabelled_rows(classes):
    rows = _rows(300, 5, classes, words=[NAMES])
    rows["old"] = [f"shelf{int(code[1:])}" for code in rows.label]
    model = _model(feature_columns="old").fit(rows[["text", "old"]], classes=BOOK[:classes])
    vague = pd.DataFrame({"text": f"{NAMES[1]} {NAMES[3]}", "old": ["shelf1", "shelf3"]})
    assert model.predict(vague).tolist() == [CODES[1], CODES[3]]


def test_unlabelled_rows_show_which_of_two_classes_is_common():
    for common in (1, 3):
        texts = [f"{NAMES[common]} {word} {number}" for word in NOISE for number in range(3)]
        model = _model().fit(texts, classes=BOOK)
        assert model.predict([f"{NAMES[1]} {NAMES[3]}"])[0] == CODES[common]


def test_unlabelled_rows_show_which_directions_of_the_vectors_say_nothing(bert):
    """Every row has the same filler, which pulls it towards some classes' names."""
    names = PAIRS[:CLASSES]
    book, texts = pd.DataFrame({"label": CODES, "name": names}), [f"{n} red toy" for n in names]

    def length_of_filler(*rows):
        stack = _model(encoder=bert).fit(*rows, classes=book)._model.scorer
        filler = np.mean(stack.features.embed(texts) - stack.features.embed(names), axis=0)
        whitening = stack.experts["near_vectors"].whitening
        return np.linalg.norm(filler @ whitening) / np.linalg.norm(whitening)

    assert length_of_filler(texts) < 0.8 * length_of_filler()


def test_contexts_widen_a_rare_classes_words_with_several_labels_a_row():
    rng = np.random.default_rng(6)
    pairs = [rng.choice(CLASSES, 2, replace=False) for _ in range(300)]
    texts = [f"{NAMES[first]} {NAMES[second]}" for first, second in pairs]
    contexts = [f"{SLANG[first]} {SLANG[second]}" for first, second in pairs]
    texts[:CLASSES:2] = [f"{text} {SLANG[n]}" for n, text in enumerate(texts[:CLASSES:2])]
    labels = [[CODES[label] for label in pair] for pair in pairs]
    model = _model().fit(texts, labels, context=contexts, classes=BOOK)
    assert np.mean(model.predict_proba(SLANG[:60]).argmax(axis=1) == np.arange(60)) > 0.8
    assert model.metrics_["validation"]["precision_at_1"] > 0.9
    assert model.metrics_["validation"]["ndcg_at_5"] > 0.9


def test_a_graphs_neighbours_put_their_class_on_the_shortlist():
    rows = _rows(300, 7).assign(id=lambda rows: rows.index.astype(str))
    rows.loc[::3, "text"] = [f"{NOISE[0]} {row}" for row in rows.index[::3]]
    edges = pd.DataFrame({"source": rows.id, "target": rows.groupby("label").id.shift()}).dropna()
    model = shorttext_jax.create("gr_gcn_plus", encoder="none", embedding_size=8)
    model.fit(rows[["id", "text"]], rows.label, edges=edges, classes=BOOK)
    assert model._model.scorer.shortlist
    known = rows[rows.label >= CODES[50]][:20]
    new = pd.DataFrame({"id": "new" + known.id, "text": NOISE[0]})
    links = pd.DataFrame({"source": new.id, "target": known.id})
    assert np.mean(model.predict(new, edges=links) == known.label) > 0.8


@pytest.mark.slow
def test_fine_tuning_draws_a_classes_synonyms_to_its_name(bert):
    book = pd.DataFrame({"label": CODES, "name": PAIRS[:CLASSES]})
    synonyms = pd.DataFrame({"label": CODES, "text": PAIRS[CLASSES:]})

    def lead(**settings):
        model = _model(encoder=bert, **settings).fit(classes=book, synonyms=synonyms)
        vectors = model._model.scorer.features.embed(PAIRS)
        cosines = vectors[:CLASSES] @ vectors[CLASSES:].T
        return (cosines.diagonal().mean() - cosines.mean()) / cosines.std()

    assert lead(fine_tune_layers=2, fine_tune_rate=1e-2, fine_tune_epochs=8) > lead() + 0.3


@pytest.mark.slow
def test_the_rows_that_judge_a_tuned_encoder_are_new_to_it(bert, tmp_path):
    """The labels are random, so only an encoder that had learnt a row could get it right."""
    book = pd.DataFrame({"label": CODES, "name": NAMES})
    labels = np.random.default_rng(0).choice(CODES[:8], len(PAIRS))
    model = _model(encoder=bert, fine_tune_layers=2, fine_tune_rate=1e-2, fine_tune_epochs=12)
    model.fit(PAIRS, labels, classes=book, workdir=tmp_path)
    assert model.metrics_["estimate"]["accuracy"] < 0.2
    stack = load_model(tmp_path).scorer
    by_tuned_vectors = stack.experts["near_vectors"].tuned.nearest(stack.features.embed(PAIRS), 1)
    assert np.mean(np.array(CODES)[by_tuned_vectors.indices] == labels) > 0.3
