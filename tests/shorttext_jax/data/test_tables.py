"""The readers: every way of saving a table gives the same rows, and bad files say what is wrong."""

import contextlib
import csv
import gzip
import io
import json
import re

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shorttext_jax.data import sources
from shorttext_jax.data.cells import MAX_CELL_LENGTH
from shorttext_jax.data.load import load_dataset, load_query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)

HEADER = ["id", "text", "label", "context"]
ROWS = [
    ["007", "Café opens, at last", "NA", "a; b"],
    ["#2", 'He said "go"', "None", ""],
    ["3", "two\nlines", "1.0", "it's here"],
    ["4", "'東京' の天気", "NA", "tab\there"],
    ["5", "=1+1", "1.0", "back\\slash\\"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def as_parquet(columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


def as_excel(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


CLEAN = as_csv([HEADER, *ROWS])
FRAME = pd.DataFrame(RECORDS)
SAVED = {
    "semicolons.csv": as_csv([HEADER, *ROWS], delimiter=";"),
    "excel_hint.csv": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "all_quoted.csv": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "spaced.csv": "\n".join(", ".join(as_csv([[c, ""]])[:-2] for c in r) for r in [HEADER, *ROWS]),
    "mark.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no_last_break.csv": CLEAN.rstrip("\n"),
    "title.csv": "Headlines, as exported\nText,,,\n\n" + CLEAN,
    "blank_rows.csv": as_csv([HEADER, [], ROWS[0], [""] * 4, ["  "], *ROWS[1:], [""] * 7]),
    "joined.csv": as_csv([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "headers.csv": as_csv([["ID", " Text ", "LABEL", "Context "], *ROWS]),
    "spare_columns.csv": as_csv([["", *HEADER, "x", "x"], *(["1", *row, "", ""] for row in ROWS)]),
    'it\'s "[odd]" *.CSV': CLEAN,
    "zipped.csv.gz": CLEAN,
    "tabs.tsv": as_csv([HEADER, *ROWS], delimiter="\t"),
    "tabs.txt": as_csv([HEADER, *ROWS], delimiter="\t"),
    "lines.jsonl": as_jsonl(RECORDS),
    "lines.json.gz": "\ufeff" + as_jsonl(RECORDS).replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "pandas.json": FRAME.to_json(),
    "columns.json": json.dumps(FRAME.to_dict("list")),
    "it's [odd].parquet": as_parquet(FRAME),
    "crlf.parquet": as_parquet(FRAME.replace("\n", "\r\n", regex=True)),
    "categories.parquet.gz": as_parquet(FRAME.astype("category")),
    "sheet.xlsx": as_excel(rows=[HEADER, *ROWS]),
    "title.xlsx": as_excel(notes=[["Read me"]], rows=[["Report"], [], HEADER, [], *ROWS]),
}


def test_cells_are_text(load, label_names):
    dataset, _ = load(CLEAN)
    columns = (dataset.ids, dataset.texts, label_names(dataset), dataset.contexts)
    assert [
        [key, text, *names, context] for key, text, names, context in zip(*columns, strict=True)
    ] == ROWS


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_clean_dataset(name, load, plain):
    assert plain(load(SAVED[name], name)[0]) == plain(load(CLEAN)[0])


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("title.csv", "2 lines above the header"),
        ("blank_rows.csv", "blank row"),
        ("joined.csv", "1 repeated header"),
        ("title.xlsx", "1 row above the header"),
    ],
)
def test_the_summary_says_what_was_left_out(name, note, load):
    assert note in load(SAVED[name], name)[1].lines()[-1 - (name == "title.xlsx")]


def test_a_glob_joins_files_of_any_format_in_name_order(save, load, plain, tmp_path):
    save("part-2.jsonl", as_jsonl(RECORDS[2:]))
    save("part-1.csv", as_csv([["text", "label", "id"], [ROWS[1][1], "None", "#2"]]))
    save("part-0.csv", as_csv([HEADER, ROWS[0]]))
    assert plain(load_dataset(f"{tmp_path}/part-*", DataOptions())[0]) == plain(load(CLEAN)[0])


def test_a_column_name_is_never_part_of_a_query(load):
    name = "a\"; DROP 'x' --"
    dataset, _ = load(as_csv([[name, "label"], ["one", "a"], ["two", "b"]]), text_column=name)
    assert dataset.texts == ["one", "two"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(encoding, load):
    content = "text,label\nplain,a\ncafé,b\n".encode(encoding)
    with pytest.raises(InputError, match=r"rows\.csv, line [13], is not utf-8.*--encoding"):
        load(content)
    assert load(content, encoding=encoding)[0].texts == ["plain", "café"]


def test_lone_quotes_in_a_tsv_do_not_swallow_rows(load):
    dataset, _ = load('text\tlabel\n"open\ta\nmiddle\tb\n12"\ta\n"said ""hi"""\tb\n', "rows.tsv")
    assert dataset.texts == ['"open', "middle", '12"', 'said "hi"']


def test_json_numbers_stay_as_written_but_whole_ids_lose_their_point(load):
    lines = '{"id": 7.0, "text": 1e3, "label": 1.10}\n{"id": 8, "text": NaN, "label": 1.0}\n'
    dataset, _ = load(lines + '{"Text": "cut \\ud83d", "label": true}', "rows.jsonl")
    assert dataset.ids == ["7", "8", ""]
    assert dataset.texts == ["1e3", "", "cut \ufffd"]
    assert dataset.classes == ["1.0", "1.10", "true"]


def test_typed_numbers_become_the_text_that_their_tool_shows(load):
    columns = {"id": [7.0, None, 1234567890123.0], "text": [1, 2, 3], "label": [1.0, 2.5, None]}
    dataset, _ = load(as_parquet(columns), "rows.parquet")
    assert (dataset.ids, dataset.classes) == (["7", "", "1234567890123"], ["1.0", "2.5"])
    dataset, _ = load(as_excel(rows=[HEADER[:3], [7, "a", 1], [8, "b", 2.5]]), "rows.xlsx")
    assert (dataset.ids, dataset.classes) == (["7", "8"], ["1", "2.5"])


def test_sheet_chooses_among_several(load):
    book = as_excel(old=[HEADER, *ROWS], new=[HEADER, *ROWS[:2]])
    assert "'new'" in load(book, "rows.xlsx")[1].lines()[-1]
    assert len(load(book, "rows.xlsx", sheet="New")[0].texts) == 2
    with pytest.raises(InputError, match=r"no sheet 'other'.*'old', 'new'"):
        load(book, "rows.xlsx", sheet="other")


@pytest.mark.parametrize("name", ["rows.txt", "cooking.train", "rows.txt.gz"])
def test_fasttext_lines(name, load, label_names):
    dataset, _ = load("__label__a one, two\n\nthree __label__b\nno label\n", name)
    assert dataset.texts == ["one, two", "three", "no label"]
    assert (label_names(dataset), dataset.multi_label) == ([["a"], ["b"], []], False)
    assert load("__label__a __label__b one\n__label__b two\n", name)[0].multi_label


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.txt", "one, two\n\ntext\n"),
        ("new.csv", 'text\n"one, two"\n\ntext\n'),
        ("new.csv", 'text\n"one, two"\n""\ntext\n'),
        ("new.xlsx", as_excel(rows=[["text"], ["one, two"], [], ["text"]])),
        ("new.jsonl", '{"text": "one, two"}\n{}\n{"text": "text"}\n'),
    ],
)
def test_an_empty_text_keeps_its_place(name, content, save):
    assert load_query(save(name, content), DataOptions()).texts == ["one, two", "", "text"]


GOOD = 'text,label\n"one\ntwo",a\n\n'
RECORD = '{"text": "one", "label": "a"}\n'
BAD = {
    "empty.csv": ("\n \n", "is empty"),
    "header.csv": ("text,label\n", "has no rows"),
    "misspelt.csv": ("txt;label\na;b\n", "no column 'text'. Did you mean 'txt'.*--text_column"),
    "matching_cell.csv": ("a,b\n1,2\n3,4\ntext,label\n5,6\n", "no column 'text'"),
    "twice.csv": ("text,text,label\na,b,c\n", "2 columns named 'text'"),
    "open.tsv": ('text\tlabel\n"one\ntwo\ta\nthree\tb\n', "line 2: a quote is not closed"),
    "long.csv": ("Title\n" + GOOD + "three,b,c\n", "line 6: the row has more cells"),
    "long.tsv": ("text\tlabel\na\tb\nc\td\te\n", "line 3: the row has more cells"),
    "open_first.csv": (GOOD + '"three,b\nfour,b\n', "line 5: a quote is not closed"),
    "open_last.csv": (GOOD + 'three,"b\nfour,b\n', "line 5: a quote is not closed"),
    "open_end.csv": (GOOD + 'three,"b', "line 5: a quote is not closed"),
    "open_header.csv": ('text,label,"x\na,b,c\nd,e,f\n', "has no rows"),
    "huge.csv": (GOOD + "x" * (MAX_CELL_LENGTH + 1) + ",b\n", "row 2: 'text' is longer than"),
    "junk.csv": (bytes(range(256)), "is not utf-8 text"),
    "no_mark.csv": (GOOD.encode("utf-16-le"), "--encoding=utf-16"),
    "parquet.csv": (as_parquet(FRAME), "needs its own extension"),
    "csv.parquet": (CLEAN, "not a whole Parquet file"),
    "cut.parquet": (as_parquet(FRAME)[:-20], "not a whole Parquet file"),
    "struct.parquet": (as_parquet({"text": [{"a": 1}], "label": ["a"]}), "row 1: 'text' holds a"),
    "cut.xlsx": (SAVED["sheet.xlsx"][:-99], "not a whole Excel file"),
    "blank.xlsx": (as_excel(rows=[]), "is empty"),
    "other.xlsx": (as_excel(rows=[["Report"], ["texts", "label"]]), "Did you mean 'texts'"),
    "rows.docx": (CLEAN, "no known extension"),
    "cut.jsonl": (RECORD * 2 + RECORD[:9], "line 3 is not valid JSON"),
    "cut_first.jsonl": (RECORD[:-2] + "\n" + RECORD, "line 1 is not valid JSON"),
    "comma.json": ('[\n{"text": "a"},,\n{}]', "line 2 is not valid JSON"),
    "scalar.jsonl": (RECORD + "[1]\n", "line 2 is not an object"),
    "keys.jsonl": (RECORD.replace("label", "labels") * 2, "Did you mean 'labels'"),
    "nested.jsonl": (RECORD + '{"text": "a", "label": ["b", ["c"]]}', "line 2: 'label' holds a"),
    "deep.jsonl": (RECORD + '{"x": ' + "[" * 99 + "]" * 99 + "}", "line 2 is nested more than"),
    "deeper.json": ("[" * 200_000, "nested more than"),
    "none.json": ("[]", "has no rows"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_by_name(name, load):
    content, message = BAD[name]
    with pytest.raises(InputError, match=f"{re.escape(name)}.*{message}"):
        load(content, name)


def test_a_stray_nul_does_not_make_a_file_binary(load):
    assert load("text,label\npadded\0,a\ntwo,b\n")[0].texts == ["padded\0", "two"]


def test_an_endless_line_is_refused(load):
    with pytest.raises(InputError, match="line 5: the row is longer than"):
        load(GOOD + "x" * (3 * sources.MAX_LINE_BYTES) + ",b\n", "rows.csv.gz")


def test_a_cut_gzip_is_refused(tmp_path):
    lines = "text,label\n" + "".join(f"text {number},{number % 2}\n" for number in range(50_000))
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(lines.encode())[:-30])
    with pytest.raises(InputError, match=r"cut\.csv\.gz is not a whole gzip file"):
        load_dataset(str(tmp_path / "cut.csv.gz"), DataOptions())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("{}/absent.csv", "no such file"),
        ("{}/*.csv", "no such file"),
        ("{}/" + "x" * 300, "no such file"),
        ("{}", "is a folder"),
        ("", "--data"),
        ("https://data.invalid/rows.csv", "is a URL"),
    ],
)
def test_a_path_that_is_no_file_is_refused(data, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_dataset(data.format(tmp_path), DataOptions())


awkward = st.text(st.sampled_from("ab1 ,;|\t\n\"'#\\é字"), max_size=8)


@seeded
@given(st.lists(awkward, min_size=1, max_size=6))
def test_any_texts_survive_any_format(save, texts):
    rows = [["id", "text"], *([str(number), text] for number, text in enumerate(texts))]
    files = {
        "comma.csv": as_csv(rows),
        "semicolon.csv": as_csv(rows, delimiter=";", lineterminator="\r\n"),
        "tab.tsv": as_csv(rows, delimiter="\t"),
        "lines.json": as_jsonl({"text": text} for text in texts),
        "rows.parquet": as_parquet({"text": texts}),
    }
    for name, content in files.items():
        assert load_query(save(name, content), DataOptions()).texts == texts, name


@pytest.mark.parametrize("name", ["crlf.csv", "lines.jsonl", "crlf.parquet", "sheet.xlsx"])
@seeded
@given(place=st.integers(0, 10_000), junk=st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_rows_or_an_input_error(load, name, place, junk):
    content = SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name]
    place %= len(content)
    with contextlib.suppress(InputError):
        dataset, _ = load(content[:place] + junk + content[place + len(junk) :], name)
        assert dataset.labels.shape[0] == len(dataset.texts) > 0
