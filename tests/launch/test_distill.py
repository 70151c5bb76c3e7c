import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import shorttext_jax
from launch import distill
from shorttext_jax.data.load import load_dataset
from shorttext_jax.data.options import DataOptions
from shorttext_jax.student.config import StudentConfig
from shorttext_jax.student.targets import soft_targets
from shorttext_jax.student.teacher import Teacher
from shorttext_jax.training.workspace import Workspace
from tests.tiny_bert import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


def held_out(folder):
    return pd.read_parquet(folder / "predictions.parquet").set_index("id").split.to_dict()


@pytest.fixture(scope="module")
def grown(rows, tmp_path_factory):
    """The teacher's rows in another order, without their split, and with unlabelled ones."""
    # Three rows have each new word, since a student keeps no rarer one.
    texts = 3 * ["quasar rocket orbit", "risotto soup bread"]
    more = pd.DataFrame({"id": [f"u{number}" for number in range(6)], "text": texts})
    table = pd.concat([rows.drop(columns="split")[::-1], more])
    table.loc[table.id.isin(["143", "146", "149"]), ["text", "context"]] = (
        "goal heldout",
        "goal heldback",
    )
    table.to_csv(path := tmp_path_factory.mktemp("grown") / "rows.csv", index=False)
    return path


@pytest.fixture(scope="module")
def student(trained, grown, small):
    flags = small["student"] | {"teacher": trained("pacs_plus"), "data": grown}
    flags["workdir"] = folder = grown.with_name("student")
    with pytest.MonkeyPatch.context() as patch:  # as with thousands of rows, none is spliced
        patch.setattr("shorttext_jax.student.targets._ENOUGH_TEXTS", 0)
        assert distill.COMMAND.main([f"--{name}={value}" for name, value in flags.items()]) == 0
    return folder


def test_it_keeps_the_teachers_split_and_is_taught_nothing_held_out(student, trained):
    assert held_out(student) == held_out(trained("pacs_plus"))
    assert json.loads((student / "metrics.json").read_text())["test"]["accuracy"] >= 0.9
    assert b'heldout"' not in (saved := (student / "model/arrays.npz").read_bytes())
    assert b'heldback"' not in saved
    assert b'quasar"' in saved


def test_it_learns_the_words_of_unlabelled_rows(student):
    model = shorttext_jax.load(student)
    assert model.predict(["quasar", "risotto"]).tolist() == ["space", "food"]
    assert model.explain("the rocket").words[0].word == "rocket"


def test_it_predicts_without_jax(student, spawn, files):
    script = f"""
import sys
import shorttext_jax
from launch import predict
print(shorttext_jax.load({str(student)!r}).predict(["soup"])[0], flush=True)
sys.exit(predict.COMMAND.main(sys.argv[1:]) or "jax" in sys.modules)
"""
    flags = f"--workdir={student}", f"--data={files / 'rows.csv'}", "--output=-"
    process = spawn("-c", script, *flags)
    output = process.communicate()[0]
    assert (process.returncode, output.splitlines()[:2]) == (
        0,
        ["food", "id,text,label,probability"],
    )


def test_its_flag_file_resumes_it_but_not_under_another_teacher(
    student, launch, trained, monkeypatch
):
    monkeypatch.setattr("shorttext_jax.student.targets._ENOUGH_TEXTS", 0)  # as it began
    flags = f"--flagfile={student / 'config.flags'}", f"--workdir={student}"
    status, _, messages = launch("distill", *flags)
    assert (status, "Resuming" in messages) == (0, True)
    status, _, messages = launch("distill", *flags, f"--teacher={trained('gr_gcn_plus')}")
    assert (status, "--teacher was" in messages) == (2, True)


def test_a_graph_teacher_teaches_from_neighbours_and_targets_are_probabilities(trained, files):
    teacher, config = Teacher.open(trained("gr_gcn_plus"), None), StudentConfig()
    data = teacher.extend(
        config, load_dataset(str(files / "rows.csv"), DataOptions())[0], None, DataOptions()
    )
    data = dataclasses.replace(data.for_training(), texts=["the", *data.texts[1:]])
    targets = soft_targets("targets", config, data, Workspace(), teacher.earlier(data))
    np.testing.assert_allclose(targets.probabilities.sum(axis=1), 1, rtol=1e-5)
    assert len(targets.texts) > 99
    assert (data.classes[targets.classes[0, 0]], targets.probabilities[0, 0] > 0.5) == (
        "food",
        True,
    )


def test_a_class_that_the_teacher_lacks_is_learnt_from_its_labels(trained, rows, tmp_path):
    rows.assign(label=rows.label.replace("food", "cookery")).to_csv(path := tmp_path / "rows.csv")
    teacher, config = Teacher.open(trained("pacs_plus"), None), StudentConfig(context_pieces=0)
    data = teacher.extend(
        config, load_dataset(str(path), DataOptions())[0], None, DataOptions()
    ).for_training()
    targets = soft_targets("targets", config, data, Workspace(), teacher.earlier(data))
    assert (targets.label_shares[0], data.classes[targets.labels[0, 0]]) == (1, "cookery")


def test_a_student_is_not_continued(student, fit):
    with pytest.raises(shorttext_jax.InputError, match="the model that taught it"):
        fit("student", init_from=student)


def test_it_ends_with_both_scores_on_the_same_rows(launch, trained, files, tmp_path):
    teacher = trained("pacs_plus")
    flags = f"--teacher={teacher}", f"--data={files / 'rows.csv'}", f"--workdir={tmp_path}"
    _, output, _ = launch("distill", *flags, "--epochs=1", "--learning_rate=1e-6")
    own, theirs = (
        pd.read_parquet(run / "predictions.parquet")[-30:] for run in (tmp_path, teacher)
    )
    scores = [np.mean(table.label == table.true_label) for table in (own, theirs)]
    assert output.splitlines()[-4] == (
        f"On 30 test rows: accuracy of the student {scores[0]:.1%}, teacher {scores[1]:.1%}; "
        f"they agree on {np.mean(own.label == theirs.label):.1%}"
    )
    assert "well behind" in output.splitlines()[-3]


def test_with_no_labels_it_is_compared_on_rows_that_it_was_not_taught(trained, rows, small):
    texts = [f"{text} word{number // 3}" for number, text in enumerate(rows.text)]
    student = shorttext_jax.create("student", **small["student"]).distill(
        trained("pacs_plus"), texts
    )
    assert student.metrics_["teacher"] == {"unlabelled": {"rows": 7, "agreement": 1}}
    words = student._model.scorer.known_words().index
    # Three rows have each of these words, so one that an unseen row has is too rare to keep.
    assert 3 <= sum(f"word{number}" not in words for number in range(50)) <= 7


@pytest.fixture(scope="module")
def few(topical, small, tmp_path_factory):
    """A teacher with an encoder, and its rows, which have two of each topic's eight words."""
    pairs = [(words.split()[:2], topic) for topic, words in TOPICS.items()]
    texts = [f"{a} {b} {c}" for own, _ in pairs for a in own for b in own for c in ("red", "toy")]
    labels, folder = np.repeat(list(TOPICS), 8), tmp_path_factory.mktemp("few")
    settings = small["pacs_plus"] | {"encoder": topical}
    shorttext_jax.create("pacs_plus", **settings).fit(texts, labels).save(folder)
    return folder, texts


@pytest.mark.parametrize("encoder", ["none", "teacher", "by name"])
def test_it_knows_the_encoders_words_that_its_rows_lack(encoder, few, topical, tmp_path, spawn):
    encoder = topical if encoder == "by name" else encoder
    shorttext_jax.create("student", epochs=2, encoder=encoder).distill(*few).save(tmp_path)
    unseen = {word: topic for topic, words in TOPICS.items() for word in words.split()[2:]}
    student = shorttext_jax.load(tmp_path)
    assert student.predict(list(unseen)).tolist() == list(unseen.values())
    np.testing.assert_allclose(student.predict_proba(["", "?!", "qzxv"]), 1 / 3, atol=0.01)
    script = "import sys, shorttext_jax as s; "
    script += "print(s.load(sys.argv[1]).predict(['probe']), 'jax' in sys.modules)"
    if encoder == "teacher":
        assert spawn("-c", script, tmp_path).communicate()[0] == "['space'] False\n"


def test_a_teacher_with_no_transformer_has_none_to_give(launch, trained, files, tmp_path):
    flags = f"--teacher={trained('pacs_plus')}", f"--data={files / 'rows.csv'}", "--encoder=teacher"
    status, _, messages = launch("distill", *flags, f"--workdir={tmp_path / 'run'}")
    assert (status, "Name one" in messages, list(tmp_path.iterdir())) == (2, True, [])
    assert launch("train", *flags[1:], "--model=student", f"--workdir={tmp_path / 'run'}")[0] == 2
