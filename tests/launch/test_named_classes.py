import json

import pandas as pd
import pytest

from launch import train
from shorttext_jax import load
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.origin import Origin
from tests.conftest import SMALL

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")
SETTINGS = [f"--{name}={value}" for name, value in SMALL["pacs_plus"].items()]


@pytest.fixture(scope="module")
def codes(rows):
    return dict(zip(sorted(set(rows.label)), ["011", "012", "021"], strict=True))


@pytest.fixture(scope="module")
def folder(rows, codes, tmp_path_factory):
    """A run on rows that give their classes by name. The last thirty have no label."""
    folder = tmp_path_factory.mktemp("named")
    book = {"Code": ["01", "02", *codes.values()], "Title": ["Earth", "Sky", *codes]}
    pd.DataFrame(book | {"parent": ["", "", "01", "01", "02"]}).to_csv(folder / "book.csv")
    pd.DataFrame({"text": ["risotto"], "label": ["011"]}).to_csv(folder / "index.csv")
    rows[["id", "text"]].assign(label=rows.label[:120]).to_csv(folder / "rows.csv", index=False)
    files = {"data": "rows.csv", "classes": "book.csv", "synonyms": "index.csv", "workdir": "run"}
    flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
    assert train.COMMAND.main([*flags, *SETTINGS, "--class_columns=label=Code,name=Title"]) == 0
    return folder


@pytest.fixture
def predicted(launch, folder, tmp_path):
    def run(*flags, model=folder / "run", data=folder / "rows.csv"):
        output = tmp_path / "predicted.parquet"
        found = launch(
            "predict", f"--workdir={model}", f"--data={data}", f"--output={output}", *flags
        )
        assert found[0] == 0, found[2]
        return pd.read_parquet(output)

    return run


def test_predictions_show_each_label_with_its_name(predicted, launch, folder, rows, codes):
    assert load_model(folder / "run/model").names == list(codes)
    table = predicted("--top_k=2", "--threshold=0.5")
    assert list(table)[2:8] == [
        "label",
        "name",
        "probability",
        "label_2",
        "name_2",
        "probability_2",
    ]
    assert list(table.best_guess_name) == list(rows.label)
    assert list(table.name_2.map(codes)) == list(table.label_2)
    assert list(table.name.dropna().map(codes)) == list(table.label.dropna())
    printed = launch("explain", f"--workdir={folder / 'run'}", f"--text={rows.text[0]}")[1]
    assert f"011 {rows.label[0]} (" in printed


def test_backing_off_gives_a_node_with_its_code_and_its_name(predicted, folder, rows, codes):
    mixed = [f"{a} {b}" for a, b in zip(rows.text[::3], rows.text[1::3], strict=True)]
    pd.DataFrame({"text": [*mixed, *rows.text]}).to_csv(folder / "mixed.csv")
    table = predicted("--back_off", "--threshold=0.9", data=folder / "mixed.csv").dropna()
    pairs = set(zip(table.name, table.label, strict=True))
    assert {("Earth", "01"), *codes.items()} == pairs
    found = load(folder / "run").predict(mixed, threshold=0.9, back_off=True)
    assert "01" in found


def test_files_to_score_may_use_codes_or_names(launch, folder, rows, codes, tmp_path):
    new = rows.assign(text=rows.text + " " + rows.text.shift(3, fill_value="") + " now")
    new.assign(label=[*new.label[:70], *new.label[70:].map(codes)]).to_csv(tmp_path / "new.csv")
    flags = f"--workdir={folder / 'run/model'}", f"--data={tmp_path / 'new.csv'}"
    assert json.loads(launch("evaluate", *flags)[1])["accuracy"] > 0.95


def test_a_review_shows_names_and_takes_a_name_or_a_code(launch, folder, codes, tmp_path):
    flags, sheet = (
        (f"--workdir={folder / 'run'}", f"--data={folder / 'rows.csv'}"),
        tmp_path / "r.csv",
    )
    assert launch("review", *flags, f"--output={sheet}", "--rows=12")[0] == 0
    table = pd.read_csv(sheet, dtype=str)
    assert list(table)[2:7] == ["label", "name", "reason", "suggested_label", "suggested_name"]
    assert list(table.suggested_name.dropna().map(codes)) == list(table.suggested_label.dropna())
    (first, second, third), blank = codes, table.index[table.label.isna()][:4]
    table.loc[blank[:3], "label"] = [first.upper(), "012", f"021 - {third}"]
    table.loc[blank[3], "name"] = second
    table.to_csv(sheet, index=False)
    again = f"--flagfile={folder / 'run/config.flags'}", f"--workdir={tmp_path / 'run'}"
    assert launch("train", *again, f"--corrections={sheet}")[0] == 0
    kept = (tmp_path / "run/kept_corrections.jsonl").read_text().splitlines()
    assert [json.loads(line)["labels"] for line in kept] == [["011"], ["012"], ["021"], ["012"]]


def test_a_student_and_a_later_run_keep_the_names(launch, predicted, folder, rows, codes, tmp_path):
    data, student = f"--data={folder / 'rows.csv'}", tmp_path / "student"
    small = [f"--{name}={value}" for name, value in SMALL["student"].items()]
    assert (
        launch("train", f"--teacher={folder / 'run'}", data, f"--workdir={student}", *small)[0] == 0
    )
    table = predicted(model=student)
    assert list(table.name.map(codes)) == list(table.label)
    assert (
        launch("train", f"--init_from={folder / 'run'}", data, f"--workdir={tmp_path / 'b'}")[0]
        == 0
    )
    later = Origin.open(tmp_path / "b", None)
    assert (later.model.names, later.rows.synonyms) == (list(codes), {"011": ["risotto"]})


def test_a_model_of_names_takes_the_codes_of_a_later_list(launch, trained, folder, codes, tmp_path):
    flags = f"--classes={folder / 'book.csv'}", "--class_columns=label=Code,name=Title"
    start = f"--init_from={trained('gr_gcn_plus')}", f"--synonyms={folder / 'index.csv'}"
    assert launch("train", *start, *flags, f"--workdir={tmp_path}")[0] == 0
    later = Origin.open(tmp_path, None)
    assert later.model.classes == list(codes.values()) and later.rows.labels.nnz > 100
    assert later.rows.synonyms == {"011": ["risotto"]}
