import json
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

import shorttext_jax
from shorttext_jax.encoders.bert_encoder import BertEncoder
from shorttext_jax.inference.informative import RowPicker, covering
from shorttext_jax.util.vectors import unit_length
from tests.catalogue import SHELVES, catalogue
from tests.tiny_bert import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

WRONG = ["003", "040", "077"]


@pytest.fixture(scope="module")
def noisy(rows):
    """Three wrong labels, and forty rows with none."""
    labels = rows.label.where(~rows.id.isin(WRONG), rows.label.shift())[:110]
    table = rows[["id", "text"]].assign(label=labels, note="=1+1", reason="kept")
    return table.assign(text=table.text + " " + table.id)


@pytest.fixture
def run(noisy, edges, launch, tmp_path, monkeypatch):
    """Runs a command on that file, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    noisy.to_csv("rows.csv", index=False)
    edges.to_csv("edges.csv", index=False)

    def command(name, *flags, status=0):
        flags = ["--encoder=none", "--embedding_size=12"] * (name == "train") + [*flags]
        found, _, messages = launch(name, "--data=rows.csv", "--workdir=run", *flags)
        assert found == status, messages
        return messages

    return command


@pytest.mark.parametrize("graph", [[], ["--edges=edges.csv"]])
def test_a_review_goes_to_a_spreadsheet_and_back(graph, run, rows, noisy, tmp_path):
    run("train", *graph)
    run("review", "--output=review.xlsx", "--rows=10")
    found, truth = (
        pd.read_excel("review.xlsx", dtype=str, engine="openpyxl"),
        rows.set_index("id").label,
    )
    added = ["reason", "suggested_label", "probability", "checked", "review_key"]
    assert list(found) == ["id", "text", "label", "note", "input_reason", *added]
    assert found.reason.tolist() == ["likely wrong"] * 3 + ["informative"] * 3 + ["audit"] * 4
    assert sorted(found.id[:3]) == WRONG
    assert found.suggested_label[:3].tolist() == truth[found.id[:3]].tolist()
    assert set(found.id[3:]) <= set(noisy.id[noisy.label.isna()])

    book = openpyxl.load_workbook("review.xlsx")
    sheet, before = book.active, (tmp_path / "rows.csv").read_bytes()
    (rule,) = sheet.data_validations.dataValidation
    name, cells = rule.formula1.split("!")
    assert (str(rule.sqref), sheet["D2"].data_type) == ("C2:C11", "s")
    assert [cell.value for (cell,) in book[name][cells.replace("$", "")]] == sorted(TOPICS)
    for row in range(2, 9):
        sheet.cell(row, 3, truth[sheet.cell(row, 1).value])
    book.save("review.xlsx")
    assert "7 labels changed or added" in run("train", *graph, "--corrections=review.xlsx")
    assert (tmp_path / "rows.csv").read_bytes() == before

    assert "input of the run" in run("review", "--output=review.xlsx", "--overwrite", status=2)
    run("review", "--output=review2.csv")
    again = pd.read_csv("review2.csv", dtype=str)
    assert set(again.reason) == {"informative", "audit"}
    assert not set(again.id) & set(found.id[:7])
    again.assign(label=truth[again.id].to_numpy()).to_csv("review2.csv", index=False)
    assert "has not taken" in run("review", "--output=review2.csv", "--overwrite", status=2)
    (tmp_path / "review.xlsx").unlink()
    assert f"{7 + len(again)} labels changed" in run("train", *graph, "--corrections=review2.csv")


def test_an_unedited_review_confirms_nothing_and_is_never_replaced(run, tmp_path):
    run("train")
    run("review", "--output=review.csv", "--reason=likely wrong")
    assert "may hold someone's edits" in run("review", "--output=review.csv", status=2)
    assert "0 labels changed or added, 0 confirmed" in run("train", "--corrections=review.csv")
    assert "3 likely wrong" in run("review", "--output=second.csv", "--reason=likely_wrong")
    pd.read_csv("second.csv").assign(checked=["", "x", ""]).to_csv("review.csv", index=False)
    assert "0 labels changed or added, 1 confirmed" in run("train", "--corrections=review.csv")
    assert "2 likely wrong" in run("review", "--output=second.csv", "--overwrite")


def test_corrections_outlive_their_file_in_every_command(run, launch, rows, tmp_path):
    rows[rows.id.isin(WRONG)][["id", "label"]].to_csv("review.csv", index=False)
    run("train", "--corrections=review.csv")
    (tmp_path / "review.csv").unlink()
    shutil.move("rows.csv", "moved.csv")
    shutil.copy("moved.csv", "rows.csv")
    assert "no such file" in run("train", "--corrections=reveiw.csv", status=2)
    for flags in (
        ["--corrections=review.csv"],
        ["--overwrite", "--seed=1"],
        ["--flagfile=run/config.flags", "--workdir=repeated"],
        ["--init_from=run", "--workdir=next"],
    ):
        assert "3 labels changed" in run("train", *flags)
    assert "0 likely wrong" in run("review", "--output=again.csv", "--workdir=next")
    flags = "--teacher=run", "--data=moved.csv", "--workdir=small", "--epochs=1"
    assert "3 labels changed" in launch("distill", *flags)[2]


def test_evaluate_scores_against_the_corrected_labels(run, launch, rows):
    wrong = rows.label.where(rows.index < 147, rows.label.shift())
    rows.drop(columns="context").assign(label=wrong).to_csv("rows.csv", index=False)
    rows[147:][["id", "label"]].to_csv("review.csv", index=False)
    run("train", "--corrections=review.csv")
    _, output, _ = launch("evaluate", "--workdir=run", "--data=rows.csv")
    assert json.loads(output)["accuracy"] == 1


def test_a_run_that_kept_only_its_files_names_loses_no_correction(run, rows, tmp_path):
    rows[3:4][["id", "label"]].to_csv("review.csv", index=False)
    run("train", "--corrections=review.csv")
    flags = tmp_path / "run/config.flags"
    flags.write_text(flags.read_text().replace("run/kept_corrections.jsonl", "review.csv"))
    (tmp_path / "run/kept_corrections.jsonl").unlink()
    rows[40:41][["id", "label"]].to_csv("second.csv", index=False)
    assert "2 labels changed" in run("train", "--corrections=second.csv")


def test_a_review_has_the_encoding_of_its_data(run, noisy):
    noisy.assign(label=noisy.label + "é").to_csv("rows.csv", index=False, encoding="utf-16")
    run("train", "--encoding=utf-16")
    run("review", "--output=review.csv")
    assert "0 labels changed" in run("train", "--encoding=utf-16", "--corrections=review.csv")


def test_a_student_learns_the_corrected_labels(run, launch, tmp_path):
    (tmp_path / "review.csv").write_text(f"id,text,label\n003,,{min(TOPICS)}\n")
    run("train", "--corrections=review.csv")
    flags = "--teacher=run", "--data=rows.csv", "--workdir=small", "--epochs=1"
    assert "1 label" in launch("distill", *flags)[2].partition("Corrections:")[2]


def test_it_works_from_a_run_with_no_labels(run, rows, topical, tmp_path):
    rows[["text"]].to_csv("rows.csv", index=False)
    (tmp_path / "classes.txt").write_text("\n".join(TOPICS))
    flags = "--classes=classes.txt", f"--encoder={topical}"
    run("train", *flags)
    run("review", "--output=review.csv", "--rows=6")
    found = pd.read_csv("review.csv")
    labels = rows.drop_duplicates("text").set_index("text").label[found.text]
    assert (list(found)[:2], set(labels)) == (["text", "label"], set(TOPICS))
    found.assign(label=labels.to_numpy()).to_csv("review.csv", index=False)
    assert "labels changed or added" in run("train", *flags, "--corrections=review.csv")


def test_the_encoder_reads_only_new_texts_again(run, noisy, topical, monkeypatch, tmp_path):
    flags = f"--encoder={topical}", "--corrections=review.csv"
    noisy[110:115].assign(label=min(TOPICS)).to_csv("review.csv", index=False)
    run("train", flags[0])
    read, embed = [], BertEncoder.embed
    monkeypatch.setattr(
        BertEncoder, "embed", lambda self, texts: read.append(texts) or embed(self, texts)
    )
    run("review", "--output=other.csv")
    run("train", *flags)
    # The report's explanations embed a few rows, each with its words left out in turn.
    assert len({text for texts in read for text in texts} & set(noisy.text[:110])) <= 4
    shutil.move("run", "again")
    run("train", *flags)
    kept, fresh = (shorttext_jax.load(own).predict_proba(noisy.text) for own in ("again", "run"))
    np.testing.assert_allclose(kept, fresh, atol=1e-3)


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
@pytest.mark.parametrize("several", [False, True])
def test_in_python(name, several, noisy, edges, rows):
    side = {"edges": edges} if "gcn" in name else {}
    labels = [[own] if several and own else own for own in noisy.label.fillna("")]
    model = shorttext_jax.create(name, encoder="none", embedding_size=12).fit(noisy, labels, **side)
    found = model.review(noisy, labels, rows=12).to_pandas()
    assert sorted(found.id[found.reason == "likely wrong"]) == WRONG
    assert (len(found), noisy.id[found.row].tolist()) == (12, found.id.tolist())
    found = found.assign(label=rows.label[found.row].to_numpy())
    assert not len(model.fit(noisy, labels, corrections=found, **side).review(rows, rows.label))


@pytest.mark.parametrize("layout", ["marks", "codes", "joined"])
def test_labels_and_texts_that_are_spread_over_columns(layout, run, noisy):
    marks = pd.get_dummies(noisy.label, dtype="Int64").where(noisy.label.notna())
    topic, top = min(TOPICS), noisy.label.where(noisy.label.isna(), "All")
    columns, flags, edit = {
        "marks": (marks, [f"--label_columns={','.join(TOPICS)}"], {topic: "x"}),
        "codes": ({"a": noisy.label, "b": top}, ["--label_columns=a,b"], {"b": topic}),
        "joined": (
            {"a": top, "b": noisy.label, "more": "and"},
            ["--path_columns=a,b", "--text_columns=text,more"],
            {"label": topic},
        ),
    }[layout]
    noisy[["text"]].assign(**columns).to_csv("rows.csv", index=False)
    run("train", *flags)
    run("review", "--output=review.xlsx", "--rows=8")
    found = pd.read_excel("review.xlsx", dtype=str, engine="openpyxl")
    found[-1:].assign(**edit).to_csv("review.csv", index=False)
    assert "1 labels changed or added, 0 confirmed" in run("train", *flags, "--corrections=review*")


def test_rows_are_picked_from_every_cluster_and_never_twice():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(5), [200, 30, 30, 30, 30])
    vectors = unit_length(np.eye(30)[clusters] + 0.12 * rng.normal(size=(320, 30)))
    vectors[1:100] = vectors[0]
    picker = RowPicker(np.arange(320), vectors, vectors, (vectors @ vectors.T).clip(0) ** 3, None)
    picked = covering(picker, np.ones(320), np.zeros(320), np.arange(320), 320)
    assert set(clusters[picked[:6]]) == set(range(5))
    assert np.sum(np.array(picked) < 100) == 1
    labelled = picker.likeness[[0, 150, 210, 240]].max(axis=0)
    assert set(clusters[covering(picker, np.ones(320), labelled, np.arange(320), 2)]) == {3, 4}


def test_what_cannot_be_reviewed(run, trained):
    run("train")
    assert "--reason must be" in run("review", "--output=r.csv", "--reason=odd", status=2)
    assert "--rows must be" in run("review", "--output=r.csv", "--rows=0", status=2)
    assert "also an input" in run("review", "--output=rows.csv", "--overwrite", status=2)
    assert "_plus" in run("review", "--output=r.csv", f"--workdir={trained('student')}", status=2)


def test_a_suggestion_lies_below_the_rows_partial_label():
    shop = catalogue()
    shop.loc[:19, "label"] = [min(set(SHELVES) - {own.split()[0]}) for own in shop.label[:20]]
    model = shorttext_jax.create("pacs_plus", encoder="none", embedding_size=12)
    found = model.fit(shop, shop.label).review(shop, shop.label, reason="informative").to_pandas()
    assert len(found) > 5
    assert found.suggested_label.str.partition(" > ")[0].tolist() == found.label.tolist()
