"""`--text_columns`, `--path_columns` and signed amounts, from `train` to the other commands."""

import json

import pandas as pd
import pytest

from pacs_jax import PACSPlusClassifier
from tests.catalogue import catalogue


@pytest.fixture
def run(launch, tmp_path, monkeypatch):
    """Runs a command that must succeed, in an empty folder, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def command(name, *flags):
        small = ["--encoder=none", "--embedding_size=12"] * (name == "train")
        status, output, messages = launch(name, "--workdir=run", *small, *flags)
        assert status == 0, messages
        return output

    return command


def save_in_columns(rows, name):
    """Saves each text as two columns, and each path as a column for each depth."""
    parts = rows.text.str.split(n=1, expand=True).set_axis(["subject", "body"], axis=1)
    levels = rows.label.str.split(" > ", expand=True).add_prefix("level")
    pd.concat([parts, levels], axis=1).to_csv(name, index=False)
    return ",".join(levels)


def test_every_command_reads_the_columns_as_training_did(run):
    rows, new = catalogue(150), catalogue(30, 1)
    for table in (rows, new):  # so that the text alone tells the class
        table["label"] = "Shop > " + table.label.str.partition(" > ")[0]
    levels = save_in_columns(rows.assign(label=rows.label[:130]), "rows.csv")
    save_in_columns(new, "new.csv")
    new[["text", "label"]].to_csv("plain.csv", index=False)
    flags = "--data=rows.csv", "--text_columns=subject,body", f"--path_columns={levels}"
    run("train", *flags)

    predicted = run("predict", "--data=new.csv", "--output=-")
    assert predicted == run("predict", "--data=plain.csv", "--output=-")
    assert new.text[0] in predicted
    scores = run("evaluate", "--data=new.csv")
    assert scores == run(
        "evaluate", "--data=plain.csv", "--text_column=text", "--label_column=label"
    )
    assert json.loads(scores)["accuracy"] > 0.9

    run("review", "--data=rows.csv", "--output=review.csv", "--reason=informative", "--rows=4")
    review = pd.read_csv("review.csv")
    assert list(review)[:3] == ["text", "label", "reason"]
    review.assign(label="Toys > Kites").to_csv("review.csv", index=False)
    run("train", *flags, "--corrections=review.csv")
    run("distill", "--teacher=run", "--data=rows.csv", "--workdir=student", "--epochs=1")
    ranked = run("predict", "--workdir=student", "--data=new.csv", "--output=-", "--top_k=99")
    assert "Toys > Kites" in ranked


def test_a_minus_after_an_amount_decides_the_label(run):
    signs = {"": "in", "-": "out"}
    rows = [(f"Transfer {n}", f"{n}9.50{sign}", signs[sign]) for n in range(20) for sign in signs]
    pd.DataFrame(rows, columns=["text", "amount", "label"]).to_csv("rows.csv", index=False)
    amounts = ["77.00", "77.00-", "-77.00", "77.00 CR", "77.00 DR"]
    pd.DataFrame({"text": "Transfer", "amount": amounts}).to_csv("new.csv", index=False)
    run("train", "--data=rows.csv", "--feature_columns=amount")
    run("predict", "--data=new.csv", "--output=out.csv")
    assert pd.read_csv("out.csv").label.tolist() == ["in", "out", "out", "in", "out"]


def test_a_credit_mark_tells_amounts_apart_where_none_has_a_minus():
    rows = [(f"Card {n}", f"{n}9.50{mark}", mark or "-") for n in range(20) for mark in ("", " CR")]
    table = pd.DataFrame(rows, columns=["text", "amount", "label"])
    model = PACSPlusClassifier(encoder="none", embedding_size=12, feature_columns="amount")
    new = pd.DataFrame({"text": "Card", "amount": ["77.00", "77.00 CR"]})
    assert model.fit(table, table.label).predict(new).tolist() == ["-", "CR"]


def test_an_estimator_joins_its_text_columns():
    rows = catalogue(60)
    parts = rows.text.str.split(n=1, expand=True).set_axis(["subject", "body"], axis=1)
    model = PACSPlusClassifier(encoder="none", embedding_size=12, text_columns=["subject", "body"])
    model.fit(parts, rows.label)
    assert (model.predict_proba(parts) == model.predict_proba(rows.text.tolist())).all()
