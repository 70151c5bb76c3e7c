import io
import json

import pandas as pd
import pytest

from shorttext_jax.data import stream
from shorttext_jax.data.readers import delimited


@pytest.fixture
def predict(launch, trained):
    return lambda *flags, model="pacs_plus": launch(
        "predict", f"--workdir={trained(model)}", *flags
    )


@pytest.fixture
def pipe(monkeypatch):
    return lambda text: monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode()))
    )


@pytest.mark.parametrize("extension", ["csv", "json", "jsonl", "parquet"])
def test_small_parts_give_the_file_that_one_part_gives(
    predict, files, tmp_path, monkeypatch, extension
):
    flags = f"--data={files}/rows.csv", "--keep_columns=split"
    predict(*flags, f"--output={tmp_path}/whole.parquet")
    monkeypatch.setattr(delimited, "_BATCH_CELLS", 100)
    monkeypatch.setattr(stream, "_PART_ROWS", 40)
    predict(*flags, f"--output={tmp_path}/parts.{extension}")
    read = {
        "csv": lambda path: pd.read_csv(path, dtype={"id": str}),
        "json": lambda path: pd.read_json(path, dtype=False),
        "jsonl": lambda path: pd.read_json(path, dtype=False, lines=True),
        "parquet": pd.read_parquet,
    }[extension]
    expected = pd.read_parquet(tmp_path / "whole.parquet")
    pd.testing.assert_frame_equal(read(tmp_path / f"parts.{extension}"), expected, atol=1e-5)


def test_standard_input_and_output(predict, pipe):
    pipe("soup, bread\n\n=rocket orbit\n")
    status, output, _ = predict("--data=-", "--output=-", "--threshold=0.5")
    table = pd.read_csv(io.StringIO(output), keep_default_na=False)
    assert status == 0
    assert table.text.tolist() == ["soup, bread", "", "'=rocket orbit"]
    assert table.label.tolist() == ["food", "", "space"]

    pipe('{"text": "=rocket orbit"}\n')
    output = predict("--data=-", "--output=-", "--input_format=jsonl", "--output_format=jsonl")[1]
    assert json.loads(output)["text"] == "=rocket orbit"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,n\nsoup,1\nrocket,1,2\n", "error: standard input, line 3: the row has more"),
        ('{"text": "soup"}\n', "--input_format=jsonl"),
        ("", "standard input is empty"),
    ],
)
def test_a_fault_in_standard_input_writes_nothing(predict, pipe, text, message):
    pipe(text)
    status, output, messages = predict("--data=-", "--output=-")
    assert (status, output) == (2, "")
    assert message in messages


@pytest.mark.parametrize("model", ["pacs_plus", "gr_gcn_plus"])
def test_kept_columns_follow_their_rows(predict, files, rows, tmp_path, model):
    flags = f"--data={files}/rows.csv", f"--output={tmp_path}/out.parquet"
    predict(*flags, "--keep_columns=label, context", model=model)
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert list(found) == ["id", "text", "label", "probability", "input_label", "context"]
    assert found.input_label.tolist() == rows.label.tolist()
    assert found.context.tolist() == rows.context.tolist()
    status, _, messages = predict(*flags, "--keep_columns=contxt", model=model)
    assert (status, "'context'" in messages) == (2, True)


def test_ids_that_only_a_later_file_has_are_kept(predict, tmp_path):
    (tmp_path / "a.csv").write_text("text\nsoup\n")
    (tmp_path / "b.csv").write_text("id,text\n07,rocket\n")
    output = predict(f"--data={tmp_path}/*.csv", "--output=-")[1]
    assert [line.split(",")[0] for line in output.splitlines()] == ["id", "", "07"]


def test_a_target_precision_reports_the_share_covered(predict, launch, trained, rows, tmp_path):
    table = rows[120:].assign(text=rows.text.where(rows.index < 140, "zzz"))
    table.to_csv(tmp_path / "new.csv", index=False)
    flags = f"--data={tmp_path}/new.csv", "--target_precision=0.8"
    _, output, messages = predict(*flags, "--output=-")
    labels = pd.read_csv(io.StringIO(output)).label
    assert labels[20:].isna().all()
    assert f"{labels.count()} of 30 rows ({labels.count() / 30:.1%}) reached" in messages
    metrics = json.loads(launch("evaluate", f"--workdir={trained('pacs_plus')}", *flags)[1])
    # One of the labelled rows is a near-copy of a training row, and is scored apart.
    assert (metrics["coverage"], metrics["precision"]) == ((labels.count() - 1) / 29, 1)
    assert labels.count() > 15


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target_precision=95"], "between 0 and 1"),
        (["--threshold=nan"], "between 0 and 1"),
        (["--threshold=0.5", "--target_precision=0.9"], "only one"),
        (["--target_precision=0.999"], "Ask for less"),
        (["--output_format=xml"], "must be one of"),
        (["--input_format=csv"], "is for --data=-"),
    ],
)
def test_mistakes(predict, files, flags, message):
    status, output, messages = predict(f"--data={files}/rows.csv", "--output=-", *flags)
    assert (status, output, message in messages) == (2, "", True)


def test_a_graph_model_counts_the_rows_that_have_neighbours(predict, tmp_path):
    (tmp_path / "new.csv").write_text("id,text\na,soup\nb,rocket\nc,goal\n")
    (tmp_path / "edges.csv").write_text("source,target\na,000\nb,001\n")
    flags = f"--data={tmp_path}/new.csv", "--output=-"
    assert "\n0 rows have neighbours" in predict(*flags, model="gr_gcn")[2]
    joined = predict(*flags, f"--edges={tmp_path}/edges.csv", model="gr_gcn")
    assert "\n2 rows have neighbours" in joined[2]


def test_explain_is_not_troubled_by_other_new_rows(launch, trained, tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\na,000\nb,001\n")
    flags = "--text=soup", "--id=a", f"--edges={tmp_path}/edges.csv"
    status, output, messages = launch("explain", f"--workdir={trained('gr_gcn')}", *flags)
    assert (status, messages) == (0, "")
    assert "000" in output


@pytest.mark.parametrize(("model", "count"), [("student", 5), ("gr_gcn_plus", 5), ("student", 2)])
def test_shards_add_up_to_the_whole(model, count, launch, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_PART_ROWS", 2)
    rows = pd.DataFrame({"id": list("abcde"), "text": ["soup", "the", "goal", "new", "orbit"]})
    rows[:count].to_csv(tmp_path / "new.csv", index=False)
    flags = [f"--workdir={trained(model)}", f"--data={tmp_path / 'new.csv'}", "--output=-"]
    if "gcn" in model:  # these edges join rows of different shards
        (tmp_path / "edges.csv").write_text("source,target\nb,e\nd,a\n")
        flags.append(f"--edges={tmp_path / 'edges.csv'}")
    shards = ("1/1", "1/3", "2/3", "3/3")
    outputs = (launch("predict", *flags, "--top_k=2", f"--shard={shard}")[1] for shard in shards)
    whole, *parts = (pd.read_csv(io.StringIO(output)) for output in outputs)
    assert max(map(len, parts)) - min(map(len, parts)) == 1
    joined = pd.concat([part for part in parts if len(part)], ignore_index=True)
    pd.testing.assert_frame_equal(joined, whole, atol=1e-5)


@pytest.mark.parametrize("flag", ["--shard=0/2", "--shard=3/2", "--shard=2", "--threshold=95"])
def test_a_mistyped_share_is_refused_before_the_model_is_opened(flag, launch, files):
    flags = "--workdir=nowhere", f"--data={files / 'rows.csv'}", "--output=-"
    status, _, messages = launch("predict", *flags, flag)
    assert (status, f"{flag.partition('=')[0]} must be" in messages) == (2, True)
