"""Files as trackers, surveys, banks and annotation tools export them."""

import csv
import io
import json

import openpyxl
import pytest

from shorttext_jax.data.load import load_dataset, load_labelled, load_query
from shorttext_jax.data.options import DataOptions
from shorttext_jax.util.errors import InputError

STYLES = {"comma": (",", "\n"), "semicolon": (";", "\r\n"), "tab": ("\t", "\r"), "xlsx": None}


@pytest.fixture(params=STYLES)
def sheet(request, save, tmp_path):
    """Saves rows, whose cells are parted by `~`, in each of several ways. Returns the path."""

    def write(*lines):
        rows = [line.split("~") for line in lines]
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(tmp_path / "rows.xlsx")
            return str(tmp_path / "rows.xlsx")
        delimiter, line_end = STYLES[request.param]
        content = io.StringIO()
        quoting = csv.QUOTE_ALL if any("\n" in line for line in lines) else csv.QUOTE_MINIMAL
        writer = csv.writer(content, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
        writer.writerows(rows)
        return save("rows.csv", content.getvalue())

    return write


def labels_of(path, classes=(), **options):
    return load_labelled(path, DataOptions(**options), classes)[1]


def test_text_columns_are_joined_in_the_order_given(sheet):
    path = sheet("BODY~Subject~label", "It is late~Parcel ~a", "~Refund~b", "No subject~~b")
    options = DataOptions(text_columns="subject,body")
    expected = ["Parcel It is late", "Refund", "No subject"]
    assert load_dataset(path, options)[0].texts == load_query(path, options).texts == expected


def test_new_rows_may_have_the_joined_text_but_not_a_part_of_it(save):
    options = DataOptions(text_columns="subject,body")
    for name, content in {"a.csv": "text\nlate parcel\n", "a.txt": "late parcel\n"}.items():
        assert load_query(save(name, content), options).texts == ["late parcel"]
    with pytest.raises(InputError, match=r"no column 'body'.*--text_columns"):
        load_query(save("part.csv", "subject\nlate\n"), options)
    with pytest.raises(InputError, match="no column 'subject' or 'body'"):
        load_dataset(save("train.csv", "text,label\none,a\ntwo,b\n"), options)
    with pytest.raises(InputError, match="no column 'title'"):
        load_query(save("b.csv", "text\none\n"), DataOptions(text_columns="title,text"))


def test_a_record_may_lack_one_of_the_text_columns(save):
    path = save("a.jsonl", '{"mail": {"body": "late"}}\n{"subject": "Hi", "mail": {"body": "x"}}')
    assert load_query(path, DataOptions(text_columns="subject,mail.body")).texts == ["late", "Hi x"]


def test_path_columns_give_a_tree(sheet):
    rows = "text~L1~L2~L3", "a~Home~Bath~Mats", "b~Home~Lamps~", "c~Toys~~Kites", "d~Home~~", "e~~~"
    data, _ = load_dataset(sheet(*rows), DataOptions(path_columns="l1,l2,l3"))
    assert data.taxonomy == [("Home", "Bath", "Mats"), ("Home", "Lamps"), ("Toys", "Kites")]
    assert data.partial_labels[3:] == [("home",), ()]
    with pytest.raises(InputError, match="'Towels' under an empty top level"):
        load_dataset(sheet(*rows, "f~~~Towels"), DataOptions(path_columns="l1,l2,l3"))


@pytest.mark.parametrize(
    "options",
    [
        {"text_columns": "a,A"},
        {"text_columns": "a,label"},
        {"path_columns": "a,b", "feature_columns": "a"},
        {"path_columns": "a,b", "label_columns": "c,d"},
    ],
)
def test_columns_that_contradict_each_other_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options)) + "|holds the labels"):
        DataOptions(**options)


def test_a_label_column_that_is_repeated_gives_several_labels(sheet):
    path = sheet("Summary~Tags~Key~Tags", "one~ui~1~slow", "two~~2~ui", "three~~3~")
    found = labels_of(path, text_column="summary", label_column="tags")
    assert found == [["slow", "ui"], ["ui"], None]


@pytest.mark.parametrize("unused", ["", "0"])
def test_label_columns_may_hold_codes(unused, sheet):
    path = sheet("text~c1~c2", f"a~1~{unused}", "b~1~7", f"c~5~{unused}", "d~~")
    assert labels_of(path, label_columns="c1,c2") == [["1"], ["1", "7"], ["5"], None]


def test_a_models_classes_tell_the_code_1_from_a_mark(save):
    path = save("a.csv", "text,c1,c2\na,1,\n")
    assert labels_of(path, ["1", "2"], label_columns="c1,c2") == [["1"]]
    assert labels_of(path, ["c1", "c2"], label_columns="c1,c2") == [["c1"]]


@pytest.mark.parametrize("rows", [["On,On", "On,Off", "Off,On"], ["2,2", "3,1", "2,0", "3,3"]])
def test_unknown_marks_and_ratings_are_not_taken_for_labels(rows, load):
    with pytest.raises(InputError, match="Write 1 or 0"):
        load("text,a,b\n" + "".join(f"t,{row}\n" for row in rows), label_columns="a,b")


def test_only_an_accepted_label_counts(sheet):
    path = sheet("text~label~Answer", "a~x~accept", "b~x~REJECT", "c~y~skipped", "d~y~Accept")
    assert labels_of(path) == [["x"], None, None, ["y"]]
    assert "2 labels whose answer" in load_dataset(path, DataOptions())[1].left_out[0]
    assert labels_of(path, label_column="answer")[1] == ["REJECT"]
    assert labels_of(sheet("text~label~answer", "a~x~reject", "b~y~Paris")) == [["x"], ["y"]]


def shop(*rows):
    lines = (f"{label}~{path}" for label, path, count in rows for _ in range(count))
    return "text~label~label_path", *(f"item {n}~{line}" for n, line in enumerate(lines))


@pytest.mark.parametrize("with_leaf", [True, False])
def test_one_name_under_two_parents_is_two_classes(with_leaf, sheet):
    rows = [("Misc", "Toys", 9), ("MISC", "home", 1), ("Misc", "Home", 4), ("Misc", "Tyos", 1)]
    rows += [("Kites", "Toys", 12), ("Kites", "Home", 2), ("Lamps", "Home", 3)]
    path = sheet(*shop(*((name, top + f" > {name}" * with_leaf, n) for name, top, n in rows)))
    data, _ = load_dataset(path, DataOptions())
    sizes = dict(zip(data.classes, data.labels.sum(axis=0), strict=True))
    assert sizes == {"Home > Misc": 5, "Kites": 14, "Lamps": 3, "Toys > Misc": 10}


def test_new_rows_find_their_namesake_and_a_model_that_merged_them_keeps_its_class(save):
    path = save("a.csv", "text,label,label_path\na,Misc,toys>misc\nb,Misc,Pets > Misc\n")
    assert labels_of(path, ["Home > Misc", "Toys > Misc"]) == [["Toys > Misc"], ["Pets > Misc"]]
    assert labels_of(path, ["Kites", "Misc"]) == [["Misc"], ["Misc"]]


def test_a_label_above_its_rows_paths_stays_one_class(load):
    rows = shop(
        ("Toys", "Toys > Kites", 3), ("Toys", "Toys > Dolls", 3), ("Home", "Home > Bath", 3)
    )
    assert load("\n".join(rows), separator="~")[0].classes == ["Home", "Toys"]


@pytest.mark.parametrize(
    ("sign", "typed"), [(" ", "space"), ("\n", "newline"), ("^", "'^'"), (" - ", "' - '")]
)
def test_any_sign_that_joins_labels_is_offered(sign, typed, sheet):
    single = ["<t:a-1>", "<t:b-1>", "<t:c-1>", "<t:hot>"]
    labels = single + [f"{name}{sign}<t:hot>" for name in single[:3]]
    path = sheet("text~label", *(f"t {n}~{label}" for n, label in enumerate(labels)))
    with pytest.raises(InputError) as error:
        load_dataset(path, DataOptions())
    assert f"--label_separator={typed} " in str(error.value)
    assert load_dataset(path, DataOptions(label_separator=typed.strip("'")))[0].classes == single


def test_a_few_joined_labels_get_a_note_and_numbered_sections_do_not(load):
    def notes(*labels):
        return load("text\tlabel\n" + "".join(f"t\t{name}\n" for name in labels), "a.tsv")[1].notes

    assert "--label_separator=';'" in notes("a", "b", "c", "a;hot", "b;hot")[0]
    assert notes("1", "2", "1.2", "2.1") == notes("good", "very good", "bad", "very bad") == []


def test_a_sign_in_every_row_is_not_taken_for_the_separator(sheet):
    path = sheet("Title~Rank~Note", "a~0|x~", "b~0|y~see\n[a|b]\n[c|d]", "c~0|z~")
    with pytest.raises(InputError, match="columns are 'Title', 'Rank', 'Note'"):
        load_dataset(path, DataOptions())


@pytest.mark.parametrize(
    "further",
    [
        ["Id~Why?~Theme", '{"ImportId":"_recordId"}~{"ImportId":"QID2"}~{"ImportId":"QID3"}'],
        ["~~", "~~", "Response ID~Why?~Theme"],
        ["~Open-Ended Response~Response"],
    ],
)
def test_a_surveys_further_header_rows_are_no_data(further, sheet):
    path = sheet("ResponseId~Q2~Q3", *further, "R1~too dear~price", "R2~too slow~speed")
    query, labels, _ = load_labelled(path, DataOptions(text_column="Q2", label_column="Q3"))
    assert (query.texts, labels) == (["too dear", "too slow"], [["price"], ["speed"]])


def test_cells_that_are_left_off_a_rows_end_are_empty(sheet):
    path = sheet("Day~Payee~Out", 'Mon~"Oak" Ltd~4', '~5" nails', "Tue")
    query = load_query(path, DataOptions(text_column="payee", feature_columns="out"))
    assert (query.texts, query.columns) == (['"Oak" Ltd', '5" nails', ""], {"out": ["4", "", ""]})


def test_short_rows_need_one_whole_row_where_there_is_no_header(load):
    assert load("a,x\nb\nc,y\n", columns="text,label")[0].texts == ["a", "b", "c"]
    with pytest.raises(InputError, match=r"line 1: the row has fewer cells.*--separator"):
        load("a@x\nb@y\n", columns="text,label")


@pytest.mark.parametrize("nested", [False, True])
def test_the_one_list_that_has_the_columns_is_the_table(nested, load):
    rows = [{"Text": "hello", "intent": "greet"}, {"Text": "bye", "intent": "leave"}]
    lists = {"intents": [{"name": "greet"}], "patterns": [{"intent": "greet"}], "examples": rows}

    def read(lists, label_column="intent"):
        document = {"version": "1", **({"assets": lists} if nested else lists)}
        return load(json.dumps(document, indent=1), "app.json", label_column=label_column)[0]

    assert read(lists).texts == ["hello", "bye"]
    with pytest.raises(InputError, match="columns are 'Text', 'intent'"):
        read(lists, "label")
    with pytest.raises(InputError, match=r"several lists of rows: .*examples', .*drafts'"):
        read(lists | {"drafts": rows})
