"""Trying a page in Chromium. The `page` fixture of `conftest.py` starts the browser."""

import contextlib

from playwright.sync_api import expect

PHONE = {"width": 360, "height": 700}
_PATIENCE_MS = 90_000  # A page may wait for a model to train, on a busy machine.

expect.set_options(timeout=_PATIENCE_MS)

# The words of the elements that a selector finds, which stand on more than one line.
_BROKEN_WORDS = r"""selector => [...document.querySelectorAll(selector)].flatMap(element => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) {
        for (const word of walker.currentNode.data.matchAll(/[A-Za-z]+/g)) {
            const range = new Range();
            range.setStart(walker.currentNode, word.index);
            range.setEnd(walker.currentNode, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) {
                broken.push(word[0]);
            }
        }
    }
    return broken;
})"""


@contextlib.contextmanager
def new_tab(page, origin, **options):
    """Yields a blank tab with no history, routes or cookies, at a phone's width by default.

    Afterwards it asserts that no script failed, and that nothing was asked of another origin.
    `options` are those of Playwright's `new_context`, such as `color_scheme`.
    """
    faults = []

    def note_request(request):
        if not request.url.startswith((str(origin), "data:", "blob:")):
            faults.append(request.url)

    def note_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with page.context.browser.new_context(**{"viewport": PHONE} | options) as context:
        tab = context.new_page()
        tab.set_default_timeout(_PATIENCE_MS)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", note_request)
        tab.on("console", note_message)
        yield tab
    assert faults == []


def assert_fits(tab, selector="body"):
    """Asserts that the page does not scroll sideways, and that no word is cut at a line's end."""
    assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
    assert tab.evaluate(_BROKEN_WORDS, selector) == []
