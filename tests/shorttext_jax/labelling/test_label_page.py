"""The labelling page in Chromium, by keyboard and at a phone's width."""

import contextlib
import re
from unittest import mock

import pandas as pd
import pytest
from playwright.sync_api import expect

from shorttext_jax.data.page_labels import StoreError
from tests.browser import assert_fits, new_tab
from tests.catalogue import catalogue, joined
from tests.serving import eventually
from tests.tiny_bert import TOPICS
from tests.topical_rows import drawn

pytestmark = pytest.mark.filterwarnings("ignore::shorttext_jax.InputWarning")

MARKUP = "<img src=x onerror=alert(1)> "


@pytest.fixture
def visit(page):
    with contextlib.ExitStack() as stack:

        def start(client, path=""):
            tab = stack.enter_context(new_tab(page, str(client.base_url)))
            tab.goto(f"{client.base_url}{path}")
            return tab

        yield start


def suggested(tab):
    """Waits for a row that has suggestions, and returns its text."""
    expect(tab.locator("#suggestions button").first).to_be_visible()
    return tab.locator("#text").text_content()


def saved(tab, client):
    """Returns the labels that the server has by text, once the page has sent everything."""
    expect(tab.locator("#saving")).to_have_text("All saved")
    pairs = zip(client.desk.project.inputs.merged.texts, client.desk.ledger.labels, strict=True)
    return {text: labels for text, labels in pairs if labels is not None}


def test_from_a_bare_file_to_a_download(open_page, visit):
    rows = drawn(200).assign(text=lambda table: MARKUP + table.text)
    rows[["text"]].to_csv("rows.csv", index=False)
    tab = visit(client := open_page(token="secret"), "?token=secret")
    expect(tab.locator("#take-groups")).to_be_visible()
    assert "token" not in tab.url
    for box in tab.get_by_label("Name of the class").all():
        box.fill(
            next(topic for topic, words in TOPICS.items() if box.input_value().split()[0] in words)
        )
    assert_fits(tab, "nav")
    tab.get_by_role("button", name="Add 3 classes").click()

    truth, first = dict(zip(rows.text, rows.label, strict=True)), suggested(tab)
    assert first.startswith(MARKUP)
    assert_fits(tab, "nav")
    tab.keyboard.press("2")
    assert saved(tab, client)[first] != (truth[first],)
    tab.keyboard.press("ArrowLeft")
    expect(tab.locator("#text")).to_have_text(first)
    assert saved(tab, client) == {}
    tab.keyboard.press("1")
    skipped = suggested(tab)
    tab.keyboard.press("ArrowRight")
    texts, blind = [first], 0
    for _ in range(5):
        saved(tab, client)
        expect(tab.locator("#text")).not_to_have_text(texts[-1])
        texts.append(tab.locator("#text").text_content())
        blind += not tab.locator("#suggestions button").count()
        tab.keyboard.type(f"{truth[texts[-1]][:3]}\n")
        expect(tab.locator("#text")).not_to_have_text(texts[-1])
    assert saved(tab, client) == {text: (truth[text],) for text in texts}
    assert (blind, skipped in texts) == (1, False)

    tab.get_by_role("button", name="Progress and download").click()
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download CSV").click()
    found = pd.read_csv(download.value.path())
    assert (found.label == rows.label).mean() > 0.95
    assert found.label_source.str.startswith("person").sum() == 6
    assert_fits(tab, "nav")


def test_answers_outlast_a_lost_server_and_a_reload(open_page, visit):
    rows = drawn(120)
    rows.assign(label=rows.label[:9]).to_csv("rows.csv", index=False)
    tab = visit(client := open_page())
    first = suggested(tab)
    # The server refuses, since Playwright's `route` can let a request through during a reload.
    client.desk.ledger.answer = mock.Mock(side_effect=StoreError("The disk is full."))
    with tab.expect_response(lambda response: response.status == 503):
        tab.keyboard.press("1")
    expect(tab.locator("#saving")).to_have_text("1 change not saved yet")
    tab.reload()
    expect(tab.locator("#saving")).to_have_text("1 change not saved yet")
    assert suggested(tab) != first

    client.stop()
    tab.keyboard.type("spo")
    expect(tab.locator("#offline")).to_contain_text("cannot be reached")
    client = open_page(port=client.base_url.port)
    assert first in saved(tab, client)
    expect(tab.locator("#offline")).to_be_empty()
    expect(tab.locator("#card-picker input")).to_have_value("spo")
    expect(tab.locator("#card-picker .active")).to_contain_text("sport")


def test_several_labels_a_row_and_many_rows_at_once(open_page, visit):
    rows = drawn(150)
    rows.assign(label=(rows.label + "|news").where(rows.index < 30)).to_csv("rows.csv", index=False)
    tab = visit(client := open_page("--label_separator=|"))
    first = suggested(tab)
    tab.keyboard.press("1")
    tab.keyboard.type("urgent\n")
    expect(tab.locator("#card-picker .active")).to_contain_text("Add the class")
    tab.keyboard.press("Enter")
    expect(tab.locator("#confirm")).to_contain_text("Save 2 labels")
    tab.keyboard.press("Enter")
    assert "urgent" in saved(tab, client)[first]
    second = suggested(tab)
    tab.keyboard.press("0")
    before = saved(tab, client)
    assert before[second] == ()

    tab.get_by_role("button", name="Search", exact=True).first.click()
    tab.keyboard.type("ROCKET\n")
    wanted = [text for text in rows.text if "rocket" in text and text not in before]
    expect(tab.locator("#results li")).to_have_count(len(wanted))
    tab.locator("#results input").first.uncheck()
    tab.locator("#bulk-picker input").press_sequentially("spac\n")
    expect(tab.locator("#bulk-confirm")).to_be_focused()
    assert_fits(tab, "nav")
    tab.keyboard.press("Enter")
    assert saved(tab, client) == before | dict.fromkeys(wanted[1:], ("space",))
    tab.locator("#notices").get_by_text("Labelled").wait_for()
    tab.get_by_role("button", name="Label", exact=True).click()
    tab.keyboard.press("ArrowLeft")
    assert saved(tab, client) == before


def test_a_graph_with_a_tree_and_changes_to_its_classes(open_page, visit):
    shop = catalogue(150).assign(context="a longer account")
    shop.assign(label=shop.label[:60]).to_csv("rows.csv", index=False)
    joined(shop).to_csv("edges.csv", index=False)
    tab = visit(client := open_page("--edges=edges.csv", "--feature_columns=brand"))
    first = suggested(tab)
    expect(tab.locator("#columns")).to_contain_text(re.compile("id.*brand.*price", re.S))
    expect(tab.locator("#context")).to_have_text("a longer account")
    expect(tab.locator("#suggestions small").first).to_contain_text("“")
    tab.keyboard.type("food\n")
    eventually(lambda: saved(tab, client).get(first) == ("food",))

    tab.get_by_role("button", name="Classes", exact=True).click()
    tab.get_by_role("button", name="Rename food > x").click()
    tab.get_by_label("New name").fill("food > y")
    tab.keyboard.press("Enter")
    tab.get_by_role("button", name="Yes, merge").click()
    expect(tab.locator("#class-count")).to_have_text("8 classes")
    tab.get_by_role("button", name="Merge space > x").click()
    tab.keyboard.type("space y")
    expect(tab.locator("#class-list .active")).to_contain_text("space > y")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("button", name="Yes, merge")).to_be_focused()
    before = saved(tab, client)
    assert ("space > x",) in before.values()
    tab.keyboard.press("Enter")
    tab.locator("#notices").get_by_text("Merged “space > x”").wait_for()
    tab.locator("#notices").get_by_role("button", name="Undo").click()
    assert saved(tab, client) == before
    tab.get_by_role("button", name="Retire sport > z").click()
    tab.keyboard.press("Enter")
    expect(tab.locator("#class-count")).to_have_text("7 classes")
    assert_fits(tab, "nav")
    assert not {("food > x",), ("sport > z",)} & set(saved(tab, client).values())
    assert client.post("api/download", json={}).status_code == 200
