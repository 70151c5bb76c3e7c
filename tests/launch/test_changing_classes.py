import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from shorttext_jax.data.dataset import Query
from shorttext_jax.estimator import estimator_class
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.comparison import worse_classes
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.training.warm_start import with_new_classes

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


@pytest.fixture(scope="module")
def topics(rows):
    return sorted(set(rows.label))


@pytest.fixture
def saved(tmp_path):
    def save(name, table):
        if isinstance(table, dict):
            table = pd.DataFrame(table.items(), columns=["from", "to"])
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def train(launch, tmp_path):
    def run(workdir, *flags):
        status, printed, messages = launch("train", f"--workdir={tmp_path / workdir}", *flags)
        assert status == 0, messages
        metrics = json.loads((tmp_path / workdir / "metrics.json").read_text())
        return load_model(tmp_path / workdir), metrics, printed + messages

    return run


def later(rows, month):
    """New rows on the same topics, none of which is a near-copy of an old one."""
    rng = np.random.default_rng(month)
    words = {label: " ".join(texts).split() for label, texts in rows.groupby("label").text}
    texts = [" ".join(rng.choice(words[label], 9)) for label in rows.label[:60]]
    return pd.DataFrame({"id": f"{month}-" + rows.id[:60], "text": texts, "label": rows.label[:60]})


def answers(model, table):
    return [model.classes[c] for c in model.rank(Query(list(table.text))).classes[:, 0]]


@pytest.mark.parametrize("name", ["pacs_plus", "gr_gcn_plus"])
def test_a_continued_model_has_only_the_mapped_classes(
    name, trained, train, saved, rows, topics, launch, tmp_path
):
    new, (first, second, third) = later(rows, 1), topics
    changes = saved("changes.csv", {first: "zoo", third: None})
    flags = f"--init_from={trained(name)}", f"--data={saved('new.csv', new)}"
    model, metrics, printed = train("second", *flags, f"--class_map={changes}")
    assert model.classes == [second, "zoo"] and "Classes: 2;" in printed
    kept = later(rows, 2).query("label != @third")
    assert np.mean(answers(model, kept) == kept.label.replace({first: "zoo"})) > 0.9
    found = metrics["comparison"]
    assert min(found["earlier_accuracy"], found["accuracy"]) > 0.8 and not found["worse_classes"]
    assert f"On {found['rows']} rows that neither had learnt" in printed

    holdout = f"--data={saved('holdout.csv', later(rows, 2))}"
    scores = json.loads(launch("evaluate", f"--workdir={tmp_path / 'second/model'}", holdout)[1])
    rows_scored = scores["rows"] + scores.get("near_copies", {"rows": 0})["rows"]
    assert rows_scored == len(kept) and scores["accuracy"] > 0.9


def test_a_run_keeps_its_map(train, train_flags, saved, rows, topics, launch, tmp_path):
    first, second, third = topics
    changes, run = saved("changes.csv", {first: "zoo"}), tmp_path / "run"
    flags = [flag for flag in train_flags("pacs_plus", run) if "workdir" not in flag]
    assert train("run", *flags, f"--class_map={changes}")[0].classes == [second, third, "zoo"]
    changes.unlink()
    assert "Resuming" in train("run", f"--flagfile={run / 'config.flags'}")[2]

    wrong = rows.assign(label=[third, *rows.label[1:]], split="train")
    sheet, data = tmp_path / "review.csv", f"--data={saved('wrong.csv', wrong)}"
    assert launch("review", f"--workdir={run}", data, f"--output={sheet}")[0] == 0
    assert pd.read_csv(sheet).suggested_label[0] == "zoo"

    merge = f"--class_map={saved('merge.csv', {'zoo': second})}"
    assert train("merged", f"--init_from={run}", merge)[0].classes == [second, third]
    month = f"--data={saved('month.csv', later(rows, 1))}"
    assert train("month", f"--init_from={tmp_path / 'merged'}", month)[0].classes == [second, third]

    model, _, printed = train("run", *flags, f"--class_map={saved('other.csv', {third: 'x'})}")
    assert model.classes == [first, second, "x"] and f"also changed '{first}'" in printed


def test_a_review_of_marks_keeps_the_old_columns(
    train, small, saved, rows, topics, launch, tmp_path
):
    first, second, third = topics
    marks = pd.get_dummies(rows.label, dtype=int).assign(text=rows.text)
    marks.loc[0, third] = 1
    marks.loc[1, [first, second]] = 1, 0
    settings = [f"--{name}={value}" for name, value in small["pacs_plus"].items()]
    data, sheet = f"--data={saved('marks.csv', marks)}", tmp_path / "review.csv"
    flags = data, f"--label_columns={','.join(topics)}", *settings
    model = train("run", *flags, f"--class_map={saved('changes.csv', {first: 'zoo'})}")[0]
    assert model.multi_label and model.classes == [second, third, "zoo"]
    assert launch("review", f"--workdir={tmp_path / 'run'}", data, f"--output={sheet}")[0] == 0
    assert pd.read_csv(sheet).set_index("text").loc[rows.text[1], topics].tolist() == [1, 0, 0]
    assert "0 labels changed" in train("run", *flags, f"--corrections={sheet}")[2]


def test_a_model_without_its_rows_is_mapped_as_an_expert(
    trained, train, saved, rows, topics, tmp_path
):
    first, second, third = topics
    shutil.copytree(trained("pacs_plus") / "model", tmp_path / "shipped")
    new = later(rows, 1).query("label == @third")
    flags = f"--init_from={tmp_path / 'shipped'}", f"--data={saved('new.csv', new)}"
    merge = f"--class_map={saved('merge.csv', {first: 'both', second: 'both'})}"
    model, holdout = train("merged", *flags, merge)[0], later(rows, 2)
    assert answers(model, holdout) == [x if x == third else "both" for x in holdout.label]
    retire = f"--class_map={saved('retire.csv', {first: None})}"
    model = train("retired", *flags, retire)[0]
    kept = holdout.query("label != @first")
    assert model.classes == [second, third] and answers(model, kept) == list(kept.label)
    month = f"--data={saved('month.csv', later(rows, 3))}"
    model = train("month", f"--init_from={tmp_path / 'retired'}", month)[0]
    assert model.classes == [second, third] and answers(model, kept) == list(kept.label)


def test_a_network_starts_a_merged_class_from_the_mean_of_its_parts():
    output = {"kernel": np.array([[1.0, 3.0, 8.0, 4.0]]), "bias": np.array([2.0, 4.0, 6.0, 8.0])}
    grown = with_new_classes(output, np.array([2, 2, -1, 0]), 3)
    assert grown["kernel"].tolist() == [[4, 4, 2]] and grown["bias"].tolist() == [8, 5, 3]


def test_a_class_that_a_new_one_swamps_is_named(trained, train, saved, rows, topics):
    first = topics[0]
    new = pd.concat([later(rows, month) for month in range(1, 9)]).query("label == @first")
    flags = (
        f"--init_from={trained('pacs_plus')}",
        f"--data={saved('new.csv', new.assign(label='x'))}",
    )
    # With no class map, the old name and the new one compete for the same texts.
    old = later(rows, 9).assign(text=lambda table: table.text + " again")
    _, metrics, printed = train("run", *flags, f"--test_data={saved('test.csv', old)}")
    found = metrics["comparison"]
    assert [each["label"] for each in found["worse_classes"]] == [first]
    assert found["rows_of_new_classes"] > 100 and f"got worse:\n  {first}, " in printed


def test_the_summary_counts_the_classes_that_a_list_lacks(trained, train, saved, rows, topics):
    first, second, third = topics
    classes = saved("classes.csv", pd.DataFrame({"label": ["zoo", second]}))
    new = saved("new.csv", later(rows, 1).query("label != @third").replace({first: "zoo"}))
    flags = f"--init_from={trained('pacs_plus')}", f"--data={new}", f"--classes={classes}"
    model, _, printed = train("run", *flags)
    assert len(model.classes) == 4 and "Classes: 4;" in printed
    assert f"--classes lacks '{first}', '{third}'" in printed and "--class_map" in printed


def test_with_no_row_held_out_from_both_the_run_says_so(trained, train, saved, rows, tmp_path):
    shutil.copytree(trained("pacs_plus") / "model", tmp_path / "shipped")
    same = saved("same.csv", rows[:99].drop(columns="split"))
    _, metrics, printed = train("run", f"--init_from={tmp_path / 'shipped'}", f"--data={same}")
    assert metrics["comparison"] == {"rows": 0} and "cannot be compared" in printed


def test_worse_classes_are_those_of_a_sign_test_and_chance_seldom_names_one(trained):
    model, rng = load_model(trained("pacs_plus")), np.random.default_rng(0)
    truth = np.arange(1200) % 30

    def worse(was_right, is_right):
        ranking = Ranking(np.where(is_right, truth, (truth + 1) % 30)[:, None], np.ones((1200, 1)))
        labels = sparse.eye_array(30, dtype=bool, format="csr")[truth]
        names = [*map(str, range(30))]
        return worse_classes(
            Outcome("", model, Query([""] * 1200), ranking, labels, names), was_right
        )

    assert sum(bool(worse(*rng.random((2, 1200)) < 0.7)) for _ in range(100)) <= 5
    for lost in range(3, 12):
        was_right, is_right = np.ones((2, 1200), bool)
        is_right[7 : 30 * lost : 30], was_right[1177] = False, False
        is_worse = stats.binomtest(lost, lost + 1, alternative="greater").pvalue <= 0.05
        figures = {"rows": 40, "earlier_accuracy": 39 / 40, "accuracy": (40 - lost) / 40}
        assert worse(was_right, is_right) == [{"label": "7"} | figures] * bool(is_worse)


def test_an_estimator_takes_a_dict_and_keeps_the_labels_type_if_it_can(rows, small, topics):
    numbers = rows.label.map(topics.index)
    model = estimator_class("pacs_plus")(**small["pacs_plus"])
    assert model.fit(rows.text, numbers, class_map={2: 1}).classes_.tolist() == [0, 1]
    assert model.score(rows.text, numbers) > 0.95
    assert model.fit(rows.text, numbers, class_map={2: "x"}).classes_.tolist() == ["0", "1", "x"]
