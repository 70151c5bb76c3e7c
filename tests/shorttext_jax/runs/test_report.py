import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from shorttext_jax.data.dataset import Query
from shorttext_jax.evaluation.ranking import Ranking
from shorttext_jax.inference.outcome import Outcome
from shorttext_jax.runs.model_folder import load_model
from shorttext_jax.runs.report.findings import Findings

MARKUP = "<script>document.title='ran'</script><img src=x> {{ 7*7 }}"


@pytest.fixture
def report(launch, trained, rows, tmp_path):
    """Of rows in which markup is a text, an id and a label."""
    table = rows[120:].assign(text=rows.text + MARKUP, id=rows.id + MARKUP)
    table.loc[120, "label"] = MARKUP
    table.loc[121, "label"] = "sport"
    table.to_csv(tmp_path / "odd.csv", index=False)
    flags = f"--workdir={trained('pacs_plus')}", f"--data={tmp_path}/odd.csv"
    status, output, _ = launch("evaluate", *flags, f"--output={tmp_path}/report.html")
    assert status == 0
    return tmp_path / "report.html", json.loads(output)


def test_every_run_writes_one_file_with_its_score(name, trained):
    page = (trained(name) / "report.html").read_text()
    accuracy = json.loads((trained(name) / "metrics.json").read_text())["estimate"]["accuracy"]
    assert f'<b id="headline">{min(100 * accuracy, 99):.0f}</b>' in page
    assert re.search(rf"<h1><bdi>{name}</bdi>.*rows\.csv.*Date: \d{{4}}-", page, re.S)
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"] * (2 if "plus" in name else 4)
    assert ("Neighbour," in page, "Generated context" in page) == (
        "gcn" in name,
        name not in ("gr_gcn", "student"),
    )


def test_in_a_browser_it_shows_its_charts_and_markup_stays_text(report, page):
    path, metrics = report
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.inner_text("#headline") == f"{100 * metrics['estimate']['accuracy']:.0f}"
    assert page.inner_text("#errors").count(MARKUP) == 2
    assert MARKUP in page.inner_text("#classes")
    assert page.locator("script").count() == 0
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 2
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_right_to_left_names_keep_their_own_order(page, fit, rows, tmp_path):
    names = {"food": "طعام!", "space": "太空", "sport": "ספורט (2)"}
    fit("pacs_plus", labels=rows.label.map(names), workdir=tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    # Whether each name's last character stands to the left of its first.
    reversed_names = page.evaluate(
        """[...document.querySelectorAll("#classes bdi")].map(cell => {
            const range = new Range(), text = cell.firstChild;
            const left = at => (range.setStart(text, at), range.setEnd(text, at + 1),
                range.getBoundingClientRect().left);
            return [text.data, left(text.length - 1) < left(0)];
        })"""
    )
    assert dict(reversed_names) == {name: name != "太空" for name in names.values()}


def test_markup_is_escaped(report):
    page = report[0].read_text()
    assert "<script" not in page
    assert "&lt;img src=x&gt; {{ 7*7 }}" in page


def test_the_tables_agree_with_scikit_learn(trained):
    model, rng = load_model(trained("pacs_plus")), np.random.default_rng(0)
    true, given = rng.integers(3, size=(2, 200))
    ranking = Ranking(given[:, None], rng.random((200, 1)))
    truth, query = sparse.csr_array(np.eye(3, dtype=bool)[true]), Query(list(map(str, range(200))))
    findings = Findings(Outcome("test", model, query, ranking, truth, model.classes))

    by_name = sorted(findings.classes(), key=lambda row: row["name"])
    hits, rows, answers = pd.DataFrame(by_name)[["hits", "rows", "given"]].to_numpy().T
    precision, recall, _, support = precision_recall_fscore_support(true, given)
    np.testing.assert_allclose([hits / answers, hits / rows, rows], [precision, recall, support])
    assert findings.weakest()[0]["name"] == model.classes[recall.argmin()]
    matrix, place = confusion_matrix(true, given), model.classes.index
    pairs = [(place(p["true"]), place(p["given"]), p["rows"]) for p in findings.confusions()]
    assert sorted(pairs) == [(a, b, matrix[a, b]) for a in range(3) for b in range(3) if a != b]


def test_it_advises_the_threshold_that_target_precision_chooses(trained):
    page, model = (
        (trained("pacs_plus") / "report.html").read_text(),
        load_model(trained("pacs_plus")),
    )
    shown, target = re.search(r"threshold of ([\d.]+), .*?precision=([\d.]+)", page).groups()
    assert 0 <= float(shown) - model.least_probability(None, float(target)) < 1e-4
