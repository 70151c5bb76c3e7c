"""Reviews as people treat them: sorted, split, saved again, replaced and lost."""

import itertools

import pandas as pd
import pytest

from shorttext_jax import InputError, InputWarning
from shorttext_jax.data.corrections import EarlierCorrections, corrected
from shorttext_jax.data.formats import ROLES
from shorttext_jax.data.kept_corrections import KEPT_FILE, last_round, read_kept, write_kept
from shorttext_jax.data.load import read_data
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.review_format import ReviewKey, labels_digest, text_digest
from shorttext_jax.data.rows import merge_rows


class Project:
    """Some data, and a run that takes the files in one folder."""

    def __init__(self, folder, labels=("a", "a", "b", "c", "", ""), **options):
        texts = ["red kettle", "blue spoon", "oak table", "wool scarf", "tin whistle", "clay pot"]
        ids = ["01", "02", "03", "04", "05", "1"]
        self.data = pd.DataFrame({"id": ids, "text": texts, "label": labels})
        self.folder, self.options, self.kept = folder, DataOptions(**options), ()

    def apply(self, pattern=None):
        table = read_data(self.data, self.options, ROLES)
        source = pattern and self.folder / pattern
        return corrected(table, source, self.options, (), EarlierCorrections(self.kept))

    def labels(self, result):
        return merge_rows(result.table, self.options, []).label_lists(self.options.multi_label)

    def train(self, pattern="*.csv"):
        self.result = self.apply(pattern)
        write_kept(self.result.kept, self.folder / KEPT_FILE)
        self.kept = read_kept(self.folder / KEPT_FILE)
        return " ".join("-" if row is None else "|".join(row) for row in self.labels(self.result))

    def review(self, keys=True):
        result = self.apply()
        labels = self.labels(result)
        reasons = ["informative" if row is None else "likely wrong" for row in labels]
        shown = ["|".join(row or ()) for row in labels]
        sheet = self.data.assign(label=shown, reason=reasons, suggested_label="z")
        cells = [
            ReviewKey(
                last_round(self.kept),
                reasons[line],
                True,
                text_digest(text),
                labels_digest(labels[line]),
                result.reader.data_digest(line),
            )
            for line, text in enumerate(self.data.text)
        ]
        return sheet.assign(checked="", review_key=[*map(str, cells)]) if keys else sheet

    def save(self, name, sheet, edits=None, marks=(), **how):
        sheet = sheet.copy()
        for row, label in (edits or {}).items():
            sheet.loc[row, "label"] = label
        for row in marks:
            sheet.loc[row, "checked"] = "x"
        sheet.to_csv(self.folder / f"{name}.csv", index=False, **how)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


with_and_without_keys = pytest.mark.parametrize("keys", [True, False])


@with_and_without_keys
@pytest.mark.parametrize("names", list(itertools.permutations("pqr")))
def test_copies_add_up_in_any_order(names, keys, project):
    sheet = project.review(keys)
    for name, edits in zip(names, [{0: "b", 4: "c"}, {2: "a", 4: "C"}, {}], strict=True):
        project.save(name, sheet, edits)
    assert project.train() == "b a a c c -"
    assert sorted(project.result.checked) == [0, 2, 4]


@pytest.mark.parametrize(
    "treat",
    [
        lambda sheet: sheet[::-1],
        lambda sheet: sheet[2:],
        lambda sheet: sheet[sheet.columns[::-1]],
        lambda sheet: sheet.rename(columns=str.upper).map(str.upper),
        lambda sheet: sheet.drop(columns="id"),
        lambda sheet: sheet.drop(columns="text"),
        lambda sheet: sheet.drop(columns="review_key"),
        lambda sheet: sheet.drop(columns=["reason", "suggested_label"]),
        lambda sheet: sheet[["text", "label", "checked"]],
        lambda sheet: sheet.assign(id=sheet.id.str.lstrip("0"), comment="seen"),
        lambda sheet: sheet.assign(text=sheet.text + " (sic)"),
        lambda sheet: pd.concat([sheet.assign(checked="")[:3], sheet]),
    ],
)
def test_only_edits_and_marks_count_however_the_sheet_is_treated(treat, project):
    sheet = project.review().assign(label=["a", "a", "a", "c", "b", ""])
    sheet.loc[3, "checked"] = "x"
    project.save("review", treat(sheet), sep=";", lineterminator="\r\n")
    assert project.train() == "a a a c b -"
    assert sorted(project.result.checked) == [2, 3, 4]


def test_marks_and_what_only_looks_like_one(project):
    sheet = project.review()
    for marks, confirmed in [
        (["x", "Yes", "TRUE", "1", "✔️", " X ", "1.0", "☑"], [0]),
        (["", "FALSE", "0", "no", "0.0", "-", "☐"], []),
    ]:
        for mark in marks:
            project.save("review", sheet[:1].assign(checked=mark))
            assert list(project.apply("review.csv").checked) == confirmed, mark
    project.save("review", sheet.assign(checked="?"))
    with pytest.raises(InputError, match=r"row 1 has '\?' in `checked`"):
        project.train()
    project.save("review", sheet, marks=[4])
    with pytest.warns(InputWarning, match="a mark and no label"):
        assert (project.train(), project.result.checked) == ("a a b c - -", {})


def test_a_column_checked_that_came_from_the_data_confirms_nothing(project):
    project.data["checked"] = "2019"
    project.save("review", project.review(keys=False), {0: "b"})
    assert (project.train(), list(project.result.checked)) == ("b a b c - -", [0])


@pytest.mark.parametrize("second", [{"edits": {0: "c"}}, {"marks": [0]}])
@pytest.mark.parametrize("first_is_taken", [True, False])
def test_two_people_who_disagree_are_an_error_that_names_both(second, first_is_taken, project):
    sheet = project.review()
    project.save("ann", sheet, {0: "b"})
    if first_is_taken:
        project.train()
        (project.folder / "ann.csv").unlink()
    project.save("bob", sheet, **second)
    with pytest.raises(
        InputError, match=r"'b' in .*ann\.csv, data row 1, but .*bob\.csv, data row 1"
    ):
        project.train()


@pytest.mark.parametrize("how", ["edited", "typed over another row", "typed below", "pasted"])
def test_a_later_review_prevails_in_this_run_and_in_a_new_one(how, project):
    first = project.review()
    project.save("z_first", first, {0: "b"})
    project.train()
    sheet, typed = project.review(), {"id": "01", "text": "red kettle", "label": "c"}
    second = {
        "edited": sheet.assign(label=["c", *sheet.label[1:]]),
        "typed over another row": sheet[4:5].assign(**typed),
        "typed below": pd.concat([sheet[1:], pd.DataFrame([typed])]),
        "pasted": pd.concat([sheet[1:], first[:1].assign(label="c")]),
    }
    project.save("a_second", second[how])
    assert project.train() == project.train() == "c a b c - -"
    project.kept = ()
    assert project.train() == "c a b c - -"


def test_a_copy_that_comes_late_does_not_lose_to_a_review_that_never_saw_it(project):
    first = project.review()
    project.save("ann", first, {0: "b"})
    project.train()
    project.save("second", project.review(), {4: "a"})
    project.save("bob", first, {4: "b"})
    with pytest.raises(InputError, match=r"bob\.csv.*second\.csv"):
        project.train()


def test_all_rounds_may_be_pasted_into_one_sheet(project):
    sheets = []
    for label in "bca":
        sheets.append(project.review()[:1].assign(label=label))
        project.save("review", pd.concat(sheets))
        assert project.train()[0] == label


@with_and_without_keys
def test_a_replaced_or_lost_file_loses_nothing(keys, project):
    project.save("review", project.review(keys), {0: "b", 4: "a"})
    project.train("review.csv")
    project.save("review", project.review(keys)[1:4], {2: "c"})
    assert project.train("review.csv") == "b a c c a -"
    (project.folder / "review.csv").unlink()
    with pytest.warns(InputWarning, match="is gone"):
        assert project.train("review*.csv") == "b a c c a -"
    assert [(kept.reason, kept.suggestion_shown) for kept in project.result.checked.values()] == [
        ("likely wrong", True),
        ("informative", True),
        ("likely wrong", True),
    ]


def test_a_person_may_change_an_answer_and_change_it_back(project):
    sheet = project.review()
    project.save("review", sheet, {0: "b"})
    project.train()
    for label in "cb":
        project.save("review", sheet, {0: label})
        with pytest.warns(InputWarning, match="a new answer for 1 row"):
            assert project.train()[0] == label
    project.save("review", sheet)
    with pytest.warns(InputWarning, match="Kept the earlier answer"):
        assert project.train()[0] == "b"
    project.save("review", sheet, marks=[0])
    with pytest.warns(InputWarning, match="a new answer"):
        assert project.train()[0] == "a"


@pytest.mark.parametrize(("keys", "taken"), [(True, True), (True, False), (False, True)])
def test_labels_that_were_since_fixed_in_the_data_prevail(keys, taken, project):
    project.save("review", project.review(keys), {0: "b", 3: "a", 4: "a"})
    if taken:
        project.train()
    project.data["label"] = ["c", "b", "b", "a", "b", "c"]
    with pytest.warns(InputWarning, match="Kept the data's label for 2 reviewed rows"):
        assert project.train() == "c b b a b c"


def test_a_review_with_no_keys_leaves_a_row_that_has_since_taken_its_suggestion(project):
    project.save("review", project.review(keys=False))
    project.data.loc[0, "label"] = "z"
    with pytest.warns(InputWarning, match="Kept the data's label"):
        assert project.train() == "z a b c - -"


@with_and_without_keys
def test_a_cleared_label_is_given_in_the_next_round(keys, project):
    project.save("review", project.review(keys), {0: ""})
    assert project.train() == "- a b c - -"
    project.save("review2", project.review(keys), {0: "c"})
    assert project.train() == project.train() == "c a b c - -"
    project.kept = ()
    assert project.train() == "c a b c - -"


def test_rows_may_leave_the_data_and_come_back(project):
    whole = project.data
    project.save("review", project.review(), {0: "b"})
    project.train()
    project.data = whole[2:]
    assert (project.train(), project.result.unmatched) == ("b c - -", 1)
    project.data = whole.assign(text=whole.text.replace("red kettle", "garden hose"))
    assert project.train(None) == "a a b c - -"
    project.data = whole.assign(text=whole.text.replace("red kettle", "red kettles"))
    assert project.train(None) == "b a b c - -"


def test_codes_that_a_spreadsheet_has_shortened_are_not_edits(tmp_path):
    project = Project(tmp_path, ["007", "007", "1.10", "020", "", ""])
    project.save("review", project.review().assign(label=["7", "20", "1.1", "20", "", ""]))
    assert (project.train(), list(project.result.checked)) == ("007 020 1.10 020 - -", [1])


def test_a_change_of_case_is_an_edit_where_labels_are_exact(tmp_path):
    project = Project(tmp_path, ["a", "A", "b", "c", "", ""], exact_labels=True)
    project.save("review", project.review(), {1: "a"})
    assert (project.train(), list(project.result.checked)) == ("a a b c - -", [1])


@with_and_without_keys
def test_several_labels_a_row_in_any_order_and_with_any_sign(keys, tmp_path):
    labels = ["a;b", "b;c", "[]", "a", "", ""]
    project = Project(tmp_path, labels, multi_label=True, label_separator=";")
    project.save("review", project.review(keys), {1: "C|b", 3: "a, c", 4: "[]", 5: "c;a"})
    assert project.train() == "a|b b|c  a|c  a|c"
    assert sorted(project.result.checked) == [3, 4, 5]


def test_a_damaged_line_of_the_kept_file_is_named(tmp_path):
    (tmp_path / KEPT_FILE).write_text('\n{"text": "cut sh')
    with pytest.raises(InputError, match="line 2 is damaged"):
        read_kept(tmp_path / KEPT_FILE)
