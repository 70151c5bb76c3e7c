"""Files in the shapes that people publish."""

import datetime
import decimal
import gzip
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shorttext_jax.data import sources
from shorttext_jax.data.assemble import assemble
from shorttext_jax.data.load import load_dataset, load_query, read_data, read_training_files
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.write import write_table
from shorttext_jax.util.errors import InputError, InputWarning

TEXTS, LABELS = ["red kite, large", "no 5 spanner", "blue kite"], ["no", "tool", "no"]
PAIRS = list(zip(TEXTS, LABELS, strict=True))


def lines(pattern):
    return "".join(pattern.format(text=text, label=label) + "\n" for text, label in PAIRS)


def task(text, *annotations):
    answers = [
        {"was_cancelled": cancelled, "result": [{"value": {"choices": [label]}}]}
        for label, cancelled in annotations
    ]
    return {"data": {"text": text}, "annotations": answers}


RASA = """nlu:
- intent: no
  examples: |
    - [red](colour) [kite]{"entity": "toy"}, large
- synonym: kite
  examples: |
    - glider
- intent: tool
  examples:
  - text: no 5 spanner
- intent: no
  examples: |
    - blue kite
"""
LAYOUTS = {
    "plain.tsv": (lines("{label}\t{text}"), {"columns": "label,text"}),
    "spare.tsv": (lines("{label}\t{text}\t"), {"columns": "label,text"}),
    "quoted.csv": (lines('"{label}",x,"{text}"'), {"columns": "label,,text"}),
    "at.txt": (lines("{text}@{label}"), {"columns": "text,label", "separator": "@"}),
    "bars.txt": (lines("{text}::{label}"), {"columns": "text,label", "separator": "::"}),
    "first.label": (lines("{label}  {text}"), {"columns": "label,text", "separator": "space"}),
    "last.txt": (lines("{text} {label}"), {"columns": "text,label", "separator": "space"}),
    "lists.json": (json.dumps(PAIRS), {"columns": "text,label"}),
    "lists.jsonl": (lines('["{text}", "{label}"]'), {"columns": "text,label"}),
    "nested.jsonl": (
        lines('{{"a": {{"b": {{"c": "{text}"}}}}, "label": "{label}"}}'),
        {"text_column": "a.b.c"},
    ),
    "intents.json": (
        json.dumps({"intents": [{"label": label, "all": [text]} for text, label in PAIRS]}),
        {"text_column": "all"},
    ),
    "studio.json": (
        json.dumps([task(text, (label, False), ("wrong", True)) for text, label in PAIRS]),
        {"format": "label_studio"},
    ),
    "nlu.yml": (RASA, {}),
}


@pytest.fixture
def pairs(label_names):
    return lambda data: list(zip(data.texts, map("".join, label_names(data)), strict=True))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_rows_and_its_flags_are_offered(name, load, pairs):
    content, options = LAYOUTS[name]
    assert pairs(load(content, name, **options)[0]) == PAIRS
    for flag in options:
        with pytest.raises(InputError, match=f"--{flag}"):
            load(content, name)


def test_a_header_is_no_row_though_columns_are_named(load, pairs):
    assert pairs(load("label\ttext\n" + lines("{label}\t{text}"), columns="label,text")[0]) == PAIRS


def test_a_cancelled_annotation_is_no_label_and_most_annotations_prevail(load, label_names):
    votes = ("a", False), ("a", False), ("b", False)
    tasks = [task("one", *votes), task("two", ("b", False)), task("three", ("b", True))]
    dataset, _ = load(json.dumps(tasks), "rows.json", format="label_studio")
    assert label_names(dataset) == [["a"], ["b"], []]


def test_lists_of_tokens_are_not_taken_for_lists_of_texts(load):
    with pytest.raises(InputError, match="lists of single words"):
        load('{"text": ["red", "kite"], "label": "a"}\n' * 2, "rows.jsonl")


def test_keys_that_name_splits(load):
    parts = {"oos_val": PAIRS[2:], "train": PAIRS[:2], "test": PAIRS[:1]}
    assert load(json.dumps(parts), "r.json", columns="text,label")[0].split.tolist() == [1, 0, 0, 2]


def test_folders(tmp_path, pairs):
    for number, (text, label) in enumerate(PAIRS):
        (tmp_path / "classes" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "classes" / label / f"{number}.txt").write_text(text + "\n")
    (tmp_path / "classes/no/.DS_Store").write_bytes(b"\xff")
    assert sorted(pairs(load_dataset(f"{tmp_path}/classes", DataOptions())[0])) == sorted(PAIRS)

    for part in ("train", "valid"):
        (tmp_path / "paired" / part).mkdir(parents=True)
        (tmp_path / "paired" / part / "seq.in").write_text(lines("{text}"))
        (tmp_path / "paired" / part / "label").write_text(lines("{label}"))
    dataset, _ = load_dataset(f"{tmp_path}/paired", DataOptions())
    assert (pairs(dataset), dataset.split.tolist()) == (PAIRS * 2, [0, 0, 0, 1, 1, 1])
    (tmp_path / "paired/train/label").write_text("no\n")
    with pytest.raises(InputError, match=r"seq\.in has 3 lines and label has 1"):
        load_dataset(f"{tmp_path}/paired/train", DataOptions())


def test_held_out_rows_in_files_of_their_own(save):
    files = {
        "data": save("train.csv", "text,label,context\none,a,x\ntwo,b,y\n"),
        "validation_data": save("valid.jsonl", '{"text": "three", "label": "a"}'),
        "test_data": save("test.csv", "text,label,split\nfour,b,train\n"),
    }
    table, _ = read_training_files(options=DataOptions(), **files)
    dataset, _ = assemble(table, DataOptions(), None)
    assert (dataset.split.tolist(), dataset.contexts) == ([0, 0, 1, 2], ["x", "y", "", ""])
    assert table.where(3).endswith("test.csv, data row 1")


def test_cells_under_no_name_are_counted(load):
    with pytest.warns(InputWarning, match="1 row with cells under no name, after 'text'"):
        assert load("label,text,,\na,one, more,\nb,two,,\n")[0].texts == ["one", "two"]


def test_thousands_of_columns(load):
    others = "".join(f",c{number}" for number in range(5000))
    assert load(f"text,label{others}\none,a{others}\ntwo,b{others}\n")[0].texts == ["one", "two"]


@pytest.mark.parametrize("name", ["long.jsonl.gz", "long.json.gz", "long.txt.gz"])
def test_an_endless_line_is_refused_before_it_is_read(name, tmp_path):
    start = gzip.compress(b'{"text": "' if "json" in name else b"")
    (tmp_path / name).write_bytes(start + gzip.compress(b'say \\"so\\" ' * 100_000) * 300)
    tracemalloc.start()
    with pytest.raises(InputError, match=r"line 1: .* longer than 16,000,000 bytes"):
        load_query(str(tmp_path / name), DataOptions())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * sources.MAX_LINE_BYTES


def test_a_json_document_may_be_one_long_line(load, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 400_000)
    rows = [{"text": f"text {row}", "label": row % 2} for row in range(20_000)]
    assert len(load(json.dumps(rows), "rows.json")[0].texts) == 20_000


@pytest.mark.parametrize("pattern", ["", "/**/*.parquet"])
def test_partitions_are_columns(pattern, tmp_path, pairs):
    root = tmp_path / "set [old]"
    table = {"text": TEXTS, "label": ["a/b c", None, "d"], "split": ["train", "test", "train"]}
    pq.write_to_dataset(pa.table(table), root, partition_cols=["split", "label"])
    (root / "_SUCCESS").touch()
    dataset, _ = load_dataset(f"{root}{pattern}", DataOptions())
    assert pairs(dataset) == [(TEXTS[1], ""), (TEXTS[0], "a/b c"), (TEXTS[2], "d")]
    assert dataset.split.tolist() == [3, 0, 0]


def test_parquets_class_names_decimals_and_fields(tmp_path, label_names):
    names = {"names": ["z", "y"], "_type": "ClassLabel"}
    features = {"label": names, "tags": {"feature": names, "_type": "List"}}
    columns = {
        "id": pa.array(map(decimal.Decimal, ["7", "0", "100.5"]), pa.decimal128(38, 9)),
        "item": [{"title": text} for text in TEXTS],
        "label": [0, 1, -1],
        "tags": [[0, 1], [1], None],
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), path := str(tmp_path / "rows.parquet"))
    dataset, _ = load_dataset(path, DataOptions(text_column="item.title"))
    assert (dataset.ids, dataset.texts) == (["7", "0", "100.5"], TEXTS)
    assert label_names(dataset) == [["z"], ["y"], []]
    dataset, _ = load_dataset(path, DataOptions(text_column="item.title", label_column="tags"))
    assert label_names(dataset) == [["y", "z"], ["y"], []]


def test_a_sheet_reads_as_it_is_shown(tmp_path, label_names):
    with xlsxwriter.Workbook(path := str(tmp_path / "rows.xlsx")) as book:
        hidden, sheet = book.add_worksheet("old"), book.add_worksheet("new")
        hidden.write_column(0, 0, ["text", "stale", "staler"])
        hidden.write_column(0, 1, ["label", "x", "y"])
        sheet.activate()
        hidden.hide()
        sheet.write_row(0, 0, ["id", "text", "label", "time"])
        sheet.write_column(1, 0, [7, 1234], book.add_format({"num_format": "000"}))
        sheet.write_column(3, 0, [8, 9], book.add_format({"num_format": "00\\-0"}))
        sheet.write_column(1, 1, ["one\rmore", "two", "three"])
        sheet.write(4, 1, datetime.date(2020, 1, 2), book.add_format({"num_format": "d/m/yy"}))
        sheet.merge_range(1, 2, 2, 2, "a")
        sheet.write_formula(3, 2, "=NA()", None, "#N/A")
        sheet.write(4, 2, "b")
        sheet.write(1, 3, 1e12, book.add_format({"num_format": "[h]:mm:ss"}))
    with pytest.warns(InputWarning, match="'label' has a formula's error in 1 row.*#N/A in row 4"):
        dataset, _ = load_dataset(path, DataOptions())
    assert dataset.ids == ["007", "1234", "00-8", "00-9"]
    assert dataset.texts == ["one\nmore", "two", "three", "2020-01-02"]
    assert label_names(dataset) == [["a"], ["a"], [], ["b"]]
    assert load_dataset(path, DataOptions(sheet="old"))[0].texts == ["stale", "staler"]


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx"])
@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(texts=st.lists(st.text("a5 '\"=-@,\t\n", max_size=5), min_size=1, max_size=4))
def test_what_was_written_reads_back_the_same(extension, tmp_path, texts):
    texts, path = [*texts, "-5% off", "'=1", "<r>a&b</r>"], str(tmp_path / f"out.{extension}")
    write_table(pa.table({"id": range(len(texts)), "text": texts, "label": texts}), path)
    assert read_data(path, DataOptions(), ["text"]).strings("text") == texts


def test_a_list_of_labels_that_hold_a_bar_reads_back(tmp_path, label_names):
    labels, path = [["a|b", "c"], ["-5% off"]], str(tmp_path / "out.csv")
    write_table(pa.table({"text": ["one", "two"], "label": labels}), path)
    assert label_names(load_dataset(path, DataOptions())[0]) == labels
