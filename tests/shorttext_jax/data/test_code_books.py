import dataclasses

import pandas as pd
import pytest

from shorttext_jax import InputError, InputWarning
from shorttext_jax.data.aliases import Aliases
from shorttext_jax.data.class_list import read_classes
from shorttext_jax.data.dataset import Split
from shorttext_jax.data.memory import table_of_columns
from shorttext_jax.data.options import DataOptions
from shorttext_jax.runs.building import InMemory, read_inputs
from shorttext_jax.runs.record import fingerprints

pytestmark = pytest.mark.filterwarnings("ignore:There are no validation rows")
OPTIONS = DataOptions(validation_share=0, test_share=0)
BOOK = """Kind,Code,Title,Above
A,01,Fruit,ALL
A,011,"Apples, pears",01
A,019,Other,01
B,02,Bread,ALL
B,021,Loaves >500 g,02
B,029,Other,02
"""
COLUMNS = "label=code,name=Title,parent=Above"


@pytest.fixture
def written(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode())
        return str(tmp_path / name)

    return write


def read(labels=(), **inputs):
    rows = [[label] if label else None for label in labels]
    table = table_of_columns([f"text {'x' * n}" for n in range(len(rows))], rows)
    return read_inputs(InMemory(table, **inputs), OPTIONS, (), False, None).data


def test_a_plain_list_skips_comments_but_not_classes_with_a_hash(written):
    source = written("c.txt", "# Version: 3\n#Updated: May\n##\n#1 seller\nC#\n#travel\n")
    assert list(read_classes(source, OPTIONS).descriptions) == ["#1 seller", "C#", "#travel"]


@pytest.mark.parametrize("sign", [" - ", "   : ", "\t", "\xa0-\xa0"])
def test_ids_before_paths_are_codes_and_rows_may_use_either(written, sign):
    lines = ["# Version 2", f"7{sign}Food", f"12{sign}Food > Tea", f"90{sign}Food > Rye - dark"]
    rows = ["food>tea", "90", "Food", "Tea", "12 - Food > Tea"]
    data = read(rows, classes=written("c.txt", "\n".join(lines)))
    assert data.names == {"7": "Food", "12": "Food > Tea", "90": "Food > Rye - dark"}
    assert [data.classes[column] for column in data.labels.indices] == ["12", "90", "7", "12", "12"]
    assert data.taxonomy == [("Food", "Tea"), ("Food",), ("Food", "Rye - dark")]
    assert data.nodes == {"7": ("Food",)}


def test_a_line_that_lacks_its_code_is_named(written):
    lines = [f"{code} - Food > Kind {code}" for code in range(9)]
    with pytest.raises(InputError, match="line 3: 'Food' has no code"):
        read_classes(written("c.txt", "\n".join([*lines[:2], "Food", *lines[2:]])), OPTIONS)


@pytest.mark.parametrize("lines", [["1 - Poor", "2 - Fair"], ["1 - A > B", "1 - A > C"]])
def test_other_numbered_classes_stay_whole(written, lines):
    found = read_classes(written("c.txt", "\n".join(lines)), OPTIONS)
    assert (list(found.descriptions), found.names) == (lines, {})


def test_parents_make_a_tree_whose_leaves_are_the_classes(written):
    rows = ["apples, PEARS", "029", "Bread > Other", "01", "Bread"]
    data = read(rows, classes=written("book.csv", BOOK), class_columns=COLUMNS)
    assert data.classes == ["011", "019", "021", "029"] and data.names["021"] == "Loaves >500 g"
    assert [(path[0], len(path)) for path in data.paths] == [("Fruit", 2)] * 2 + [("Bread", 2)] * 2
    assert data.nodes == {"01": ("Fruit",), "02": ("Bread",)}
    assert data.labels.indices.tolist() == [0, 3, 3]
    assert data.partial_labels[3:] == [("fruit",), ("bread",)]


def test_parents_need_not_be_listed_and_may_be_named():
    table = pd.DataFrame({"label": ["Tea", "Rye", "Oats"], "parent": ["Drink", "Food", "food"]})
    paths = read_classes(table, OPTIONS).paths
    assert paths == {"Tea": ("Drink", "Tea"), "Rye": ("Food", "Rye"), "Oats": ("Food", "Oats")}
    table = pd.DataFrame({"label": [1, 2, 3], "name": [*"FRO"], "parent": [None, "F", 1]})
    assert read_classes(table, OPTIONS).paths == {"2": ("F", "R"), "3": ("F", "O")}


@pytest.mark.parametrize(
    ("book", "columns", "labels", "cause"),
    [
        (BOOK, "", [], r"no column 'label'.*--class_columns=label=Code,name=Title.*file\.$"),
        (BOOK, "label=Code,name=Titel", [], "Did you mean 'Title'"),
        (BOOK, "Code,Title", [], "cannot take 'code,title'"),
        (BOOK, "label=Code,title=Title", [], "cannot take 'title=Title'"),
        (BOOK.replace("Fruit,ALL", "Fruit,011"), COLUMNS, [], "its own ancestor"),
        (BOOK, COLUMNS, ["Other"], "name of 2 classes: '019', '029'"),
        (BOOK, "label=Code", [""], "No row is labelled, and classes such as '01'"),
        ("label\nA01.1\nB2\n", "", [], "say nothing"),
    ],
)
def test_an_unclear_book_is_refused_with_its_cause(written, book, columns, labels, cause):
    with pytest.raises(InputError, match=cause):
        read(labels, classes=written("book.csv", book), class_columns=columns)


def test_bare_codes_will_do_with_a_labelled_row_or_a_synonym():
    assert read(["1", "2"], classes=[1, 2, 3]).classes == ["1", "2", "3"]
    assert read(classes=[1, 2], synonyms={1: "tea"}).synonyms == {"1": ["tea"]}


def test_synonyms_name_a_class_in_any_way_and_are_not_rows(written):
    index = 'Text,Code\nCox,011\n cox ,011\nCox,"apples, pears"\nbun,029\n,021\nkale,03\nfig,\n'
    book = {"classes": written("book.csv", BOOK), "class_columns": COLUMNS}
    with pytest.warns(InputWarning, match="left out 1 synonym of '03'"):
        data = read(["011", ""], synonyms=written("index.csv", index), **book)
    assert data.synonyms == {"011": ["Cox", "cox"], "029": ["bun"]}
    assert data.split.tolist() == [Split.TRAIN, Split.UNLABELLED]
    assert fingerprints(data).keys() - fingerprints(read(["011", ""], **book)) == {"synonyms"}
    with pytest.raises(InputError, match="no synonym of a listed class"):
        read(synonyms={"03": ["kale"]}, **book)


def test_without_a_list_the_synonyms_labels_are_classes():
    assert read(["rye", "rye"], synonyms={"tea": ["oolong", "chai"]}).classes == ["rye", "tea"]


def test_aliases_stay_with_the_options_but_are_not_among_their_settings():
    aliases = Aliases(["1"], {"1": "Tea"})
    options = dataclasses.replace(DataOptions(aliases=aliases), multi_label=True)
    assert options.aliases is aliases and "aliases" not in dataclasses.asdict(options)
