"""The page of `serve`, by keyboard and at a phone's width."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import shorttext_jax
from shorttext_jax.serving import watcher
from tests.browser import assert_fits, new_tab
from tests.catalogue import catalogue
from tests.serving import eventually
from tests.tiny_bert import TOPICS

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

STUDENT = Path(__file__).parents[2] / "saved/format_4/student"


@pytest.fixture
def visit(serve, page):
    """Serves a folder, and returns a tab that shows its page. `before` prepares the tab."""
    with contextlib.ExitStack() as stack:

        def start(folder, before=None, **settings):
            url = str(serve(folder, **settings).base_url)
            tab = stack.enter_context(new_tab(page, url))
            if before:
                before(tab)
            tab.goto(url)
            if not before:
                expect(tab.locator("#about")).not_to_be_empty()
            return tab

        yield start


def enter(tab, text):
    """Replaces the text of the field that has the focus, and presses Enter."""
    tab.keyboard.press("ControlOrMeta+a")
    tab.keyboard.insert_text(text)
    tab.keyboard.press("Enter")


def answer(tab, text):
    """Enters the text, and returns the headline of its answer."""
    enter(tab, text)
    expect(tab.locator("#status")).to_be_empty()
    expect(tab.locator("#result")).to_be_visible()
    assert_fits(tab)
    assert not re.search(r"log-odds|-0\.0|NaN|undefined|null", tab.inner_text("main"))
    return tab.inner_text("#headline")


def test_it_names_the_run_and_long_labels_and_markup_stay_readable(fit, rows, visit, tmp_path):
    names = {
        "space": "<img src=x onerror=alert(1)>",
        "food": "balance_not_updated_after_cheque_or_cash_deposit_yesterday",
    }
    fit("student", labels=rows.label.replace(names)).save(tmp_path / "tickets")
    tab = visit(tmp_path / "tickets/model")
    assert tab.inner_text("h1") == "tickets"
    assert answer(tab, "<i>the</i> rocket orbit") == names["space"]
    assert tab.locator("#reasons .chip").first.inner_text() in ("rocket", "orbit")
    assert tab.locator("img, i").count() == 0
    assert answer(tab, "soup bread") == names["food"]
    assert tab.locator("#row-id, #graph:visible").count() == 0


def test_it_says_when_it_is_not_sure_and_what_it_did_not_read(trained, visit):
    tab = visit(trained("student"), threshold=1.0, max_bytes=5000)
    tab.keyboard.press("Enter")
    expect(tab.locator("#status")).to_have_text("Type a text first.")
    assert answer(tab, "soup") == "Not sure."
    assert "The best guess is food" in tab.inner_text("#detail")
    assert tab.locator("#headline b, .given").count() == 0
    assert answer(tab, "🦩") == "Not sure: no word was understood."
    expect(tab.locator("#classes")).to_be_hidden()
    assert tab.inner_text("#warnings") == ""
    answer(tab, "soup " * 500)
    assert "The text is long" in tab.inner_text("#warnings")
    enter(tab, "soup " * 1500)
    expect(tab.locator("#error")).to_contain_text("too long")
    expect(tab.locator("#result")).to_be_hidden()


def test_a_class_shows_its_name_beside_its_code(trained, visit, monkeypatch):
    model = watcher.load_model(trained("student"))
    vars(model)["names"] = ["Things to eat", "space", "Games"]
    monkeypatch.setattr(watcher, "load_model", lambda _: model)
    tab = visit(trained("student"))
    assert answer(tab, "soup bread") == "Things to eat food"
    assert "Games sport" in tab.inner_text("#classes")
    assert answer(tab, "rocket orbit") == "space"


def test_several_labels(fit, rows, visit, tmp_path):
    labels = [[name, "outdoors"] if name == "sport" else [name] for name in rows.label]
    (model := fit("pacs_plus", labels=labels)).save(tmp_path)
    tab, text = visit(tmp_path), TOPICS["sport"]
    assert answer(tab, text).split(", ") == model.predict([text])[0]
    assert tab.locator(".given").count() == 2


def test_a_graph_model_takes_an_id_and_shows_its_neighbours(trained, rows, visit):
    tab = visit(trained("gr_gcn_plus"))
    answer(tab, rows.text[0])
    tab.keyboard.press("Tab")
    assert answer(tab, "000") == rows.label[0]
    assert set(tab.locator("#neighbours small").all_inner_texts()) == {"003", "051", "099", "147"}
    assert tab.inner_text("#warnings") == ""
    answer(tab, "absent")
    assert "no row with the id 'absent'" in tab.inner_text("#warnings")
    expect(tab.locator("#graph")).to_be_hidden()


def test_cells_that_cannot_be_used_get_a_remark(small, visit, tmp_path):
    table, settings = catalogue(), small["pacs_plus"] | {"feature_columns": "brand,price"}
    shorttext_jax.create("pacs_plus", **settings).fit(table, table.label).save(tmp_path)
    tab = visit(tmp_path)
    answer(tab, TOPICS["food"])
    for cell in ("Nobody", "abc"):
        tab.keyboard.press("Tab")
        answer(tab, cell)
    brand, price = tab.locator("#warnings p").all_inner_texts()
    assert ("never seen 'Nobody'" in brand, "'abc' is not a number" in price) == (True, True)
    answer(tab, "7.77")
    tab.keyboard.press("Shift+Tab")
    assert answer(tab, "Acme") == "food > x"
    assert tab.inner_text("#warnings") == ""
    assert "brand: Acme" in tab.inner_text("#reasons")


def test_a_doubtful_text_backs_off_to_a_broader_class(fit, rows, visit, tmp_path):
    paths = {"food": "home > food", "sport": "home > sport", "space": "away > space"}
    (model := fit("student", labels=rows.label.map(paths))).save(tmp_path)
    _, *at_home = model.predict_proba(["soup goal"])[0]
    tab = visit(tmp_path, threshold=float(max(at_home) + min(at_home) / 2), back_off=True)
    assert answer(tab, "soup goal") == "home"
    assert "Not sure which class under it" in tab.inner_text("#detail")


def test_a_run_from_the_classes_names_alone(launch, topical, rows, visit, tmp_path):
    rows[["text"]].to_csv(tmp_path / "texts.csv", index=False)
    (tmp_path / "classes.csv").write_text("label\nsoup\nrocket\ngoal\n")
    files = f"--data={tmp_path}/texts.csv", f"--classes={tmp_path}/classes.csv"
    assert launch("train", *files, f"--workdir={tmp_path}/run", f"--encoder={topical}")[0] == 0
    assert answer(visit(tmp_path / "run"), TOPICS["space"]) == "rocket"


def test_a_slow_server_hides_the_old_answer_and_then_times_out(visit):
    tab, held = visit(STUDENT, before=lambda tab: tab.clock.install()), []
    answer(tab, "soup")
    tab.route("**/explain", lambda route: held.append(route))
    with tab.expect_request("**/explain"):
        enter(tab, "rocket")
    assert tab.get_attribute("#result", "aria-busy") == "true"
    assert tab.inner_text("#status") == "Working…"
    expect(tab.locator("#result")).to_be_hidden()
    with tab.expect_event("requestfailed"):  # The page hangs up, which stops the server's work.
        tab.clock.fast_forward(30_000)
    assert "did not answer within 30 seconds" in tab.inner_text("#error")
    tab.unroute("**/explain")
    answer(tab, "rocket")
    assert tab.inner_text("#error") == ""


def test_it_recovers_from_a_failure_at_load_and_tells_of_a_failed_model(visit, tmp_path):
    def failing(tab):
        tab.clock.install()
        tab.route("**/health", lambda route: route.fulfill(status=502, body="Bad gateway"))

    tab = visit(folder := shutil.copytree(STUDENT, tmp_path / "news"), before=failing)
    expect(tab.locator("#error")).to_contain_text("502")
    tab.unroute("**/health")
    tab.clock.fast_forward(3000)
    expect(tab.locator("h1")).to_have_text("news")
    expect(tab.locator("#error")).to_be_empty()
    next(folder.rglob("arrays.npz")).write_bytes(b"")
    eventually(lambda: answer(tab, "soup") and "damaged" in tab.inner_text("#failed-load"))
