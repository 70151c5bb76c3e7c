"""Runs the examples in the README and the manual, on small files with the names that they use."""

import dataclasses
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from launch import distill, evaluate, explain, export, predict, review, serve, study, train
from shorttext_jax.experts.config import PlusConfig
from shorttext_jax.models import MODELS
from tests.catalogue import SHELVES, catalogue

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LAUNCHERS = train, predict, evaluate, explain, review, distill, export, serve, study
COMMANDS = {module.COMMAND.name: module.COMMAND for module in LAUNCHERS}
OTHER_FLAGS = {"flagfile", "help", "only", "seeds", "formats", "logdir", "flag", "released"}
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


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_the_examples_run(page, workplace, capsys):
    names = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("shorttext "):
                _, command, *flags = shlex.split(line, comments=True)
                # So few validation rows cannot assure 95%.
                flags = [flag.replace("precision=0.95", "precision=0.8") for flag in flags]
                assert COMMANDS[command].main(flags) == 0, capsys.readouterr().err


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
