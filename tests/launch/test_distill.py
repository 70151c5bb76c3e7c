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
from shorttext_jax.student.features import Features
from shorttext_jax.student.targets import soft_targets
from shorttext_jax.student.teacher import Teacher
from shorttext_jax.training.workspace import Workspace


def held_out(folder):
    return pd.read_parquet(folder / "predictions.parquet").set_index("id").split.to_dict()


@pytest.fixture(scope="module")
def grown(rows, tmp_path_factory):
    """The teacher's rows in another order, without their split, and with unlabelled ones."""
    more = pd.DataFrame({"id": ["u1", "u2"], "text": ["quasar rocket orbit", "risotto soup bread"]})
    table = pd.concat([rows.drop(columns="split")[::-1], more])
    table.loc[table.id == "149", ["text", "context"]] = "goal heldout", "goal heldback"
    table.to_csv(path := tmp_path_factory.mktemp("grown") / "rows.csv", index=False)
    return path


@pytest.fixture(scope="module")
def student(trained, grown, small):
    flags = small["student"] | {"teacher": trained("pacs_plus"), "data": grown}
    flags["workdir"] = folder = grown.with_name("student")
    assert distill.COMMAND.main([f"--{name}={value}" for name, value in flags.items()]) == 0
    return folder


def test_it_keeps_the_teachers_split_and_is_taught_nothing_held_out(student, trained):
    assert held_out(student) == held_out(trained("pacs_plus"))
    assert json.loads((student / "metrics.json").read_text())["test"]["accuracy"] > 0.9
    assert b'"heldout"' not in (saved := (student / "model/arrays.npz").read_bytes())
    assert b'"heldback"' not in saved
    assert b'"quasar"' in saved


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


def test_its_flag_file_resumes_it_but_not_under_another_teacher(student, launch, trained):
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
    assert targets.probabilities[0].max() == 1
    assert data.classes[targets.classes[0, targets.probabilities[0].argmax()]] == "cookery"


def test_a_student_is_not_continued(student, fit):
    with pytest.raises(shorttext_jax.InputError, match="the model that taught it"):
        fit("student", init_from=student)


def test_features_against_a_written_out_count():
    features = Features.fit(["red rocket", "red rocket", "rocky pocket"])
    names = [*features.words.words, *features.affixes.words, "red rocket"]
    found = features.read(["Red rocket socket red", "", "red"]).toarray()
    counts = [
        {name: value for name, value in zip(names, row, strict=True) if value} for row in found
    ]
    assert counts == [{"red": 1, "rocket": 0.5, ".cket": 0.5, "red rocket": 0.5}, {}, {"red": 1}]
    spelt = features.spelling()[[names.index("rocket")]].indices
    assert {names[number] for number in spelt} == {"rocket", "rock..", ".cket"}
