import csv
import errno
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from shorttext_jax.data.delimited_lines import delimited_lines
from shorttext_jax.data.load import load_query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.write import EXCEL_CELL_LENGTH, check_output, write_table
from shorttext_jax.util.errors import InputError

TABLE = pa.table(
    {
        "text": ["=1+1", "@home\rnow", "-1"],
        "label": [["a", "b"], ["+x"], []],
        "probability": pa.array([[0.9, 0.6], [0.7], []], pa.list_(pa.float32())),
    }
)


@pytest.mark.parametrize("extension", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "csv.gz"])
def test_what_is_written_reads_back(extension, tmp_path):
    columns = {"id": ["007", "2", "3"], "text": ['say "é", 字', "a\tb\nc", ""]}
    output = str(tmp_path / "new" / f"out.{extension}")
    check_output(output, [""])
    write_table(pa.table(columns), output)
    query = load_query(output, DataOptions())
    assert {"id": query.ids, "text": query.texts} == columns


def test_csv_joins_lists_and_keeps_formulas_as_text(tmp_path):
    write_table(TABLE, str(tmp_path / "out.csv"))
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [
            ["'=1+1", "a|b", "0.9|0.6"],
            ["'@home\rnow", "'+x", "0.7"],
            ["-1", "", ""],
        ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text('a é,"\n\r\t=', max_size=4), min_size=1), st.sampled_from(",\t"))
def test_pythons_csv_reader_gets_back_each_cell(texts, delimiter):
    numbers = pa.array([0.1, None, float("nan")] * len(texts), pa.float32())[: len(texts)]
    lines = delimited_lines([pa.array(texts), numbers], delimiter).decode()
    found = list(csv.reader(io.StringIO(lines, newline=""), delimiter=delimiter))
    risky = [text.lstrip().startswith("=") or text.startswith(("\t", "\r")) for text in texts]
    assert [text for text, _ in found] == ["'" * r + t for r, t in zip(risky, texts, strict=True)]
    assert [number for _, number in found] == (["0.1", "", ""] * len(texts))[: len(texts)]


def test_excel_stores_formulas_as_text_cells(tmp_path):
    write_table(TABLE, str(tmp_path / "out.xlsx"))
    rows = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0).to_python()
    assert rows[1] == ["=1+1", "a|b", "0.9|0.6"]


def test_json_and_parquet_are_untouched(tmp_path):
    write_table(TABLE, str(tmp_path / "out.parquet"))
    write_table(TABLE, str(tmp_path / "out.json.gz"))
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == TABLE.to_pylist()
    records = json.loads(gzip.decompress((tmp_path / "out.json.gz").read_bytes()))
    assert records[0] == {"text": "=1+1", "label": ["a", "b"], "probability": [0.9, 0.6]}


def test_a_full_disk_leaves_the_earlier_output(tmp_path, monkeypatch):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    output = tmp_path / "out.parquet"
    output.write_text("earlier")
    monkeypatch.setattr(pq.ParquetWriter, "write_table", fill)
    with pytest.raises(InputError, match=r"out\.parquet: No space left"):
        write_table(TABLE, str(output))
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "earlier")


@pytest.mark.parametrize(
    "text",
    ["x" * EXCEL_CELL_LENGTH, "x" + "😀" * (EXCEL_CELL_LENGTH // 2)],
    ids=["letters", "emoji"],
)
def test_excel_never_cuts_a_text_short(text, tmp_path):
    with pytest.raises(InputError, match="row 2: an Excel cell holds at most"):
        write_table(pa.table({"text": [text + "x"]}), str(tmp_path / "out.xlsx"))
    assert not list(tmp_path.iterdir())
    write_table(pa.table({"text": [text]}), str(tmp_path / "out.xlsx"))
    sheet = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0)
    assert sheet.to_python()[1] == [text]


def test_excel_never_drops_a_column(tmp_path):
    table = pa.table({f"c{number}": ["x"] for number in range(16_385)})
    with pytest.raises(InputError, match="at most 16,384 columns"):
        write_table(table, str(tmp_path / "out.xlsx"))
    assert not list(tmp_path.iterdir())
    write_table(table.drop("c0"), str(tmp_path / "out.xlsx"))
    sheet = CalamineWorkbook.from_path(tmp_path / "out.xlsx").get_sheet_by_index(0)
    assert sheet.to_python()[0][-1] == "c16384"


@pytest.mark.parametrize(
    ("output", "data", "message"),
    [
        (".", "in.csv", "is a folder"),
        ("in.csv/out.csv", "in.csv", "not a folder"),
        ("in.csv", "in.csv", "also an input"),
        ("in.csv", "i*.csv", "also an input"),
        ("link.csv", "in.csv", "also an input"),
    ],
)
def test_a_bad_output_is_refused(output, data, message, tmp_path):
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    with pytest.raises(InputError, match=message):
        check_output(str(tmp_path / output), [str(tmp_path / data)])
