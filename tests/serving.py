"""What the tests of a server share."""

import time

from prometheus_client.parser import text_string_to_metric_families


def figures(client):
    """The server's metrics, by a tuple of each series' name and its labels' values."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for own in families for s in own.samples}


def eventually(check, seconds=120):
    """Returns the first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never became true"
        time.sleep(0.02)
    return found
