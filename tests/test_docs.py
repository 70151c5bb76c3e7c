"""Runs the examples in the README and the manual, on small files with the names that they use."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

import shorttext_jax
from benchmarks.chat_server import chat_server
from launch import (
    ask,
    discover,
    distill,
    evaluate,
    explain,
    export,
    label,
    predict,
    review,
    serve,
    study,
    train,
)
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.models import MODELS
from tests.catalogue import SHELVES, catalogue
from tests.tiny_bert import TOPICS
from tests.topical_rows import drawn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
STORY = ROOT / "docs/over_time.md"
LAUNCHERS = train, predict, evaluate, explain, review, distill, export, serve, study, discover
LAUNCHERS += ask, label
COMMANDS = {module.COMMAND.name: module.COMMAND for module in LAUNCHERS}
OTHER_FLAGS = {
    "flagfile",
    "help",
    "only",
    "seeds",
    "formats",
    "logdir",
    "flag",
    "released",
    "peers",
}
OTHER_FLAGS |= {"xla_gpu_deterministic_ops"}

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")


def examples(page):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.S | re.M)
    return [(kind, code) for kind, code in blocks if kind == "python" or "shorttext " in code]


@pytest.fixture
def workplace(rows, edges, small, tmp_path, monkeypatch):
    """The models are made small and offline, whatever an example asks for."""
    check = PlusConfig.__post_init__

    def shrink(config):
        for setting, value in small[config.name].items():
            object.__setattr__(config, setting, value)
        check(config)

    monkeypatch.setattr(PlusConfig, "__post_init__", shrink)
    monkeypatch.chdir(tmp_path)
    table = rows.drop(columns="split").assign(url="page", label_path="All > " + rows.label)
    new = table[:9].assign(id="new" + table.id[:9])
    views = table.assign(sku=table.id, visit=table.label)[["visit", "sku"]]
    tables = dict.fromkeys(["news", "products"], table)
    tables |= dict.fromkeys(["holdout", "february"], table.assign(text=table.text + " today"))
    tables |= {"new": new, "new_products": new, "coviews": edges, "views": views}
    tables["new_views"] = new.assign(sku=new.id, visit=new.label)[["visit", "sku"]]
    tables["new_coviews"] = edges[:9].assign(source=new.id)
    tables["tickets"] = table.assign(label=table.label[:60])
    tables["classes"] = table[["label", "context"]][1:4].rename(columns={"context": "description"})
    shop = catalogue()
    tables["catalogue"] = shop.assign(label=[*shop.label[:280], *[SHELVES[0]] * 10, *[None] * 70])
    tables |= {"arrivals": catalogue(9, 1), "next_month": catalogue(90, 2)}
    Path("moves.csv").write_text(f"from,to\n{SHELVES[0]},Shop > {SHELVES[0]}\n{SHELVES[1]},\n")
    codes = {label: f"J{number}" for number, label in enumerate(sorted(set(table.label)))}
    tables["occupations"] = pd.DataFrame({"Code": codes.values(), "Title": codes.keys()})
    coded = table[["text"]].assign(label=table.label.map(codes))
    tables |= {"index": coded[:30], "titles": coded[30:][["text"]], "coded_titles": coded[30:]}
    for name, content in tables.items():
        content.to_csv(f"{name}.csv", index=False)
    published = {"text": "headline", "label": "category", "context": "short_description"}
    table.rename(columns=published).to_json(
        "News_Category_Dataset_v3.json", orient="records", lines=True
    )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))


def commands(code):
    """Yields the name and the flags of each command in a block of shell code."""
    for line in code.replace("\\\n", "").splitlines():
        if line.startswith("shorttext "):
            _, command, *flags = shlex.split(line, comments=True)
            yield command, flags


def first_class(request):
    schema = request["response_format"]["json_schema"]["schema"]
    return json.dumps({"label": schema["properties"]["label"]["enum"][0]})


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != STORY], ids=lambda p: p.name
)
def test_the_examples_run(page, workplace, capsys):
    names = {}
    with chat_server(first_class) as server:
        for kind, example in examples(page):
            code = example.replace("http://localhost:11434/v1", server.url)
            if kind == "python":
                exec(code, names)
                continue
            # So few validation rows cannot assure 95%.
            for command, flags in commands(code.replace("precision=0.95", "precision=0.8")):
                flags += ["--encoder=none"] * (command == "discover")
                assert COMMANDS[command].main(flags) == 0, capsys.readouterr().err


def test_a_classifier_is_followed_to_its_third_month(launch, topical, tmp_path, monkeypatch):
    """Between the page's commands, the test edits the files as the page tells its reader to."""
    monkeypatch.chdir(tmp_path)
    classes = {"food": "billing", "space": "fax", "sport": "delivery"}
    months = {"january": drawn(200, topics=("food", "space")), "february": drawn(240, 1)}
    for name, rows in (months | {"march": drawn(150, 2)}).items():
        rows[["text"]].to_csv(f"{name}.csv", index=False)
    Path("changes.csv").write_text(re.search(r"```text\n(.*?)```", STORY.read_text(), re.S)[1])

    def edit(path, column):
        topic_of = {word: topic for topic, words in TOPICS.items() for word in words.split()}
        table = pd.read_csv(path, dtype=str)
        labels = [classes[topic_of[text.split()[0]]] for text in table[column]]
        table.assign(label=labels).to_csv(path, index=False)

    said = []
    for command, flags in commands("".join(code for _, code in examples(STORY))):
        is_first = command in ("discover", "train") and "february" not in str(flags)
        status, output, messages = launch(command, *flags, *[f"--encoder={topical}"] * is_first)
        assert status == 0, messages
        said.append(output)
        if command in ("discover", "review"):
            written = next(flag for flag in flags if "--output" in flag).partition("=")[2]
            edit(
                *((written, "text") if command == "review" else (f"{written}/classes.csv", "label"))
            )
    assert "Estimated accuracy" in said[3]
    assert json.loads(said[4])["drift"]
    assert set(pd.read_csv("new/classes.csv").label) == {"delivery"}
    assert "that neither had learnt" in said[6]
    assert json.loads(Path("runs/february/metrics.json").read_text())["estimate"]["low"] < 0.7
    model = shorttext_jax.load("runs/march")
    assert model.classes_.tolist() == ["delivery", "payments"]
    assert model.predict(["cheese soup", "goal referee"]).tolist() == ["payments", "delivery"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_flags_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target
    groups = [group for command in COMMANDS.values() for group in command.groups.values()]
    flags = {flag.name for group in groups for flag in group} | OTHER_FLAGS
    mentioned = set(re.findall(r"(?<![\w-])--([a-z]\w*)", text))
    assert {flag for flag in mentioned if not {flag, flag.removeprefix("no")} & flags} == set()


def test_the_manual_names_every_setting():
    manual = "".join(page.read_text() for page in PAGES)
    settings = {
        field.name for model in MODELS.values() for field in dataclasses.fields(model.config())
    }
    assert {name for name in settings if not re.search(f"--(no)?{name}", manual)} == set()
