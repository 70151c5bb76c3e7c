import json
import shutil

import numpy as np
import pandas as pd
import pytest

import shorttext_jax


@pytest.mark.parametrize("model", ["pacs", "gr_gcn"])
def test_predictions_are_the_models_row_for_row(model, launch, trained, rows, files, tmp_path):
    arguments = f"--workdir={trained(model)}", f"--data={files / 'rows.csv'}"
    assert launch("predict", *arguments, f"--output={tmp_path / 'out.csv'}", "--top_k=9")[0] == 0
    found = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert " ".join(found.columns) == (
        "id text label probability label_2 probability_2 label_3 probability_3"
    )
    assert found[["id", "text"]].equals(rows[["id", "text"]])
    estimator = shorttext_jax.load(trained(model))
    assert found.label.tolist() == estimator.predict(rows).tolist()
    expected = -np.sort(-estimator.predict_proba(rows))
    np.testing.assert_allclose(found.filter(like="probability"), expected)


@pytest.mark.parametrize("model", ["pacs", "gr_gcn"])
def test_evaluate_repeats_the_runs_test_figures(model, launch, trained, rows, tmp_path):
    rows[rows.split == "test"].to_json(tmp_path / "test.jsonl", orient="records", lines=True)
    status, output, _ = launch(
        "evaluate", f"--workdir={trained(model)}", f"--data={tmp_path}/test.jsonl"
    )
    assert status == 0
    found, test = (
        json.loads(output),
        json.loads((trained(model) / "metrics.json").read_text())["test"],
    )
    parts = found, found["near_copies"]
    assert sum(part["rows"] for part in parts) == test["rows"]
    right = sum(part["rows"] * part["accuracy"] for part in parts)
    assert right == pytest.approx(test["rows"] * test["accuracy"])


def test_evaluate_counts_an_unseen_label_as_missed_and_skips_unlabelled_rows(
    launch, trained, tmp_path
):
    (tmp_path / "a.csv").write_text("text,label\nsoup bread,food\ngoal match,chess\nrocket,\n")
    _, output, messages = launch(
        "evaluate", f"--workdir={trained('pacs')}", f"--data={tmp_path}/a.csv"
    )
    assert (json.loads(output)["rows"], json.loads(output)["accuracy"]) == (2, 0.5)
    assert "never seen 'chess'" in messages


def test_a_multi_label_run_remembers_its_columns_and_writes_lists(
    launch, train_flags, rows, tmp_path
):
    table = rows.assign(label=rows.label + ";news").rename(columns={"text": "Title"})
    table.to_csv(tmp_path / "a.csv", index=False)
    reading = {"data": tmp_path / "a.csv", "text_column": "Title", "label_separator": ";"}
    assert launch("train", *train_flags("gr_gcn", tmp_path / "run", **reading))[0] == 0
    (tmp_path / "new.csv").write_text("Title\nsoup bread cheese\n")
    arguments = f"--workdir={tmp_path}/run", f"--data={tmp_path}/new.csv"
    for output in ("out.csv", "out.parquet"):
        assert launch("predict", *arguments, f"--output={tmp_path / output}")[0] == 0
    (row,) = pd.read_parquet(tmp_path / "out.parquet").to_dict("records")
    assert (list(row), set(row["label"])) == (["text", "label", "probability"], {"food", "news"})
    assert pd.read_csv(tmp_path / "out.csv").label[0] == "|".join(row["label"])
    _, output, _ = launch("evaluate", arguments[0], f"--data={tmp_path}/a.csv")
    assert json.loads(output)["micro_f1"] > 0.95


def test_new_ids_are_joined_through_edges(launch, trained, tmp_path):
    (tmp_path / "new.csv").write_text("id,text\na,the\nb,the\n")
    (tmp_path / "edges.csv").write_text("source,target\na,000\na,003\n001,b\n004,b\n")
    files = [f"--data={tmp_path}/new.csv", f"--edges={tmp_path}/edges.csv"]
    launch("predict", f"--workdir={trained('gr_gcn')}", *files, f"--output={tmp_path}/out.csv")
    assert pd.read_csv(tmp_path / "out.csv").label.tolist() == ["food", "space"]


def cut(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def edit(**changes):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "harm", "message"),
    [
        ("arrays.npz", cut, "arrays.npz is damaged"),
        ("arrays.npz", flip, "arrays.npz is damaged"),
        ("arrays.npz", lambda path: path.unlink(), "arrays.npz is damaged"),
        ("model.json", cut, "model.json is damaged"),
        ("model.json", lambda path: path.write_text("[]"), "model.json is damaged"),
        ("model.json", edit(classes=["one"]), "model.json is damaged"),
        ("model.json", edit(format=99), "newer shorttext-jax"),
        ("", shutil.rmtree, "holds no model"),
    ],
)
def test_a_damaged_model_is_named(name, harm, message, launch, trained, files, tmp_path):
    harm(shutil.copytree(trained("gr_gcn") / "model", tmp_path / "model") / name)
    arguments = f"--workdir={tmp_path}", f"--data={files}/rows.csv", f"--output={tmp_path}/out.csv"
    status, _, messages = launch("predict", *arguments)
    assert (status, message in messages) == (2, True), messages
    assert not (tmp_path / "out.csv").exists()


def test_the_input_is_never_the_output(launch, trained, tmp_path):
    (data := tmp_path / "new.csv").write_text("text\nsoup\n")
    status, _, messages = launch(
        "predict", f"--workdir={trained('pacs')}", f"--data={data}", f"--output={data}"
    )
    assert (status, "also an input" in messages, data.read_text()) == (2, True, "text\nsoup\n")
