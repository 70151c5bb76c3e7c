"""No saved text model or export shows a word that only one or two rows have."""

import dataclasses
import shutil
import zipfile

import numpy as np
import pytest

import shorttext_jax
from shorttext_jax.models import BASELINES
from shorttext_jax.serving.onnx_export import run_export
from shorttext_jax.student import pieces
from shorttext_jax.text import rare_words
from shorttext_jax.text.topic_vectors import WordVectors
from shorttext_jax.text.vocabulary import PADDING, Vocabulary
from tests.small_baselines import small_settings

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

# Also the starts and ends that a student would keep, and the forms that JSON gives other scripts.
SECRETS = "4929173", "8806", "okonkw", "de8937", "zwilling", "ллер", "\\u043b", "龘", "\\u9f98"


@pytest.fixture(scope="module")
def private(rows):
    """The rows with secrets in one or two of them, and "thrice" in three."""
    table = rows.copy()
    table.loc[0, "text"] += " 4929173355018806 4929173355028806 Okonkwo Okonkwo Okonkwo Okonkwos"
    table.loc[1, "context"] += " DE89370400440532013000 " * 5
    table.loc[[2, 3], "text"] += " zwilling Мюллер 龘"
    table.loc[[2, 3], "context"] += " zwilling"
    table.loc[[4, 5, 6], "text"] += " thrice"
    return table


def shown(folder, words=SECRETS):
    """Returns the words that stand in any file under the folder, in any case or encoding."""
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    for path in folder.rglob("*.npz"):
        with zipfile.ZipFile(path) as archive:
            contents += map(archive.read, archive.namelist())
    # Three bytes, as of one Chinese character, turn up by chance among weights.
    return {
        word
        for word in words
        for encoding in ("utf-8", "utf-32-le")
        for form in [word.encode(encoding), f'{word}"'.encode(encoding)]
        if len(form) > 3 and any(form in content.lower() for content in contents)
    }


@pytest.mark.parametrize("model", ["pacs_plus", "pacs", "student"])
def test_a_saved_model_shows_only_common_words(model, fit, private, tmp_path):
    fit(model, private).save(tmp_path)
    assert shown(tmp_path, [*SECRETS, "thrice"]) == {"thrice"}


@pytest.mark.slow
@pytest.mark.parametrize("model", sorted(BASELINES.keys() - {"gr_gcn_inp"}))
def test_a_baseline_shows_only_common_words(model, private, bert, tmp_path):
    settings = small_settings(model, bert, tmp_path / "encoder") | {"epochs": 1}
    fitted = shorttext_jax.create(model, **settings)
    fitted.fit(private.text, private.label, context=private.context, split=private.split)
    fitted.save(tmp_path / "saved")
    assert shown(tmp_path / "saved", [*SECRETS, "galaxy"]) == {"galaxy"}


def test_made_up_texts_do_not_make_a_word_common(fit, private, small, bert, tmp_path):
    table = private.copy()
    table.loc[7, "text"] += " cafe"  # which the encoder has
    fit("pacs_plus", table, settings={"encoder": bert}).save(tmp_path / "teacher")
    student = shorttext_jax.create("student", **small["student"])
    student.distill(tmp_path / "teacher", table.text, context=table.context)
    student.save(tmp_path / "out/student")
    shorttext_jax.export(tmp_path / "out/student", tmp_path / "out/exported")
    assert shown(tmp_path / "out", [*SECRETS, "thrice", "▁cafe"]) == {"thrice", "▁cafe"}


def test_a_hidden_word_is_still_read_and_never_shown():
    documents = ["red toy", "red car Müller", "red toy toy toy"]
    vectors = WordVectors.by_lsa(documents, width=2, seed=0)
    words, plain = vectors.vocabulary, Vocabulary.fit(documents)
    texts = [*documents, "muller", "müllér", "miller"]
    assert words.encode(texts).values.tolist() == plain.encode(texts).values.tolist()
    assert words.numbers(["muller", "miller"]).tolist() == [plain.index["müller"], PADDING]
    assert words.shown(np.arange(4)) == ["red"]


def test_hiding_changes_no_prediction(fit, private, monkeypatch):
    hidden = fit("pacs", private)
    monkeypatch.setattr(rare_words, "LEAST_ROWS", 1)
    plain = fit("pacs", private)
    assert "zwilling" in plain._model.scorer.known_words().words
    np.testing.assert_array_equal(*(model.predict_proba(private) for model in (hidden, plain)))


def test_a_continued_model_hides_the_rare_words_of_one_that_showed_them(
    fit, private, rows, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(rare_words, "LEAST_ROWS", 1)
        old = fit("pacs", private)
    scorer = old._model.scorer
    words = Vocabulary(scorer.known_words().words, ignores_accents=None)  # as format 3 opens
    embedding = dataclasses.replace(scorer.embedding, vocabulary=words)
    scorer = dataclasses.replace(scorer, embedding=embedding)
    old._model = dataclasses.replace(old._model, scorer=scorer)
    old.save(tmp_path / "old")
    assert shown(tmp_path / "old")
    fit("pacs", rows.assign(text=rows.text + " more"), init_from=tmp_path / "old").save(
        tmp_path / "new"
    )
    again = fit("pacs", private.assign(text=private.text + " more"), init_from=tmp_path / "new")
    again.save(tmp_path / "again")
    assert shown(tmp_path / "new") == shown(tmp_path / "again") == set()
    known = again._model.scorer.known_words()
    assert known.index["zwilling"] == words.index["zwilling"]
    assert len(known.words) == len(words.words) + 1


def test_the_export_of_an_older_student_leaves_out_its_rare_words(
    launch, private, monkeypatch, tmp_path
):
    private.to_csv(data := tmp_path / "rows.csv")
    with monkeypatch.context() as patch:
        patch.setattr(rare_words, "LEAST_ROWS", 1)
        patch.setattr(
            "shorttext_jax.student.training.fit_pieces",
            lambda *arguments: (pieces.fit_pieces(*arguments).texts, None),
        )
        flags = "--model=student", f"--data={data}", f"--workdir={tmp_path}/run", "--epochs=2"
        assert launch("train", *flags)[0] == 0
    assert shown(tmp_path / "run/model")
    flags = f"--workdir={tmp_path}/run", f"--output={tmp_path}/out"
    status, _, messages = launch("export", *flags)
    assert (status, "rare words" in messages, shown(tmp_path / "out")) == (0, True, set())
    texts = list(private.text[4:])
    expected = shorttext_jax.load(tmp_path / "run").predict_proba(texts)
    np.testing.assert_allclose(run_export(tmp_path / "out", texts), expected, atol=1e-5)

    shutil.rmtree(tmp_path / "out")
    data.rename(tmp_path / "moved.csv")
    private[:9].to_csv(tmp_path / "other.csv")
    for more in ([], [f"--data={tmp_path}/other.csv"]):
        status, _, messages = launch("export", *flags, *more)
        assert (status, "--data" in messages, (tmp_path / "out").exists()) == (2, True, False)
    assert launch("export", *flags, f"--data={tmp_path}/moved.csv")[0] == 0
    assert shown(tmp_path / "out", [*SECRETS, "thrice"]) == {"thrice"}
