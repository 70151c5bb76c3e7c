"""The chat protocol's failures, against a stand-in server, and reading an answer."""

import contextlib
import socket
import threading

import pytest

from benchmarks.chat_server import Failure, chat_server
from shorttext_jax import InputError
from shorttext_jax.llm import client
from shorttext_jax.llm.client import LanguageModel, Problem, Request
from shorttext_jax.llm.journal import Journal
from shorttext_jax.llm.prompts import Prompts
from shorttext_jax.llm.settings import KEY_VARIABLE, LlmSettings

KEY = "sk-not-a-real-key"
REQUEST = Request([{"role": "user", "content": "{}"}], {"type": "object"})
SOON = {"Retry-After": "0.01"}


@pytest.fixture
def connect(monkeypatch):
    """Returns a model whose server gives these answers in turn, and then repeats the last."""
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with contextlib.ExitStack() as stack:

        def start(*answers, **settings):
            waiting = list(answers)

            def answer(request):
                found = waiting.pop(0) if len(waiting) > 1 else waiting[0]
                return found(request) if callable(found) else found

            server = stack.enter_context(chat_server(answer))
            llm = LanguageModel(LlmSettings("stand-in", server.url, **settings))
            return stack.enter_context(contextlib.closing(llm)), server

        yield start


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_passing_fault_is_tried_again(connect, status):
    llm, server = connect(*[Failure(status, headers=SOON)] * 2, "fine")
    assert llm.reply(REQUEST) == "fine"
    assert (len(server.requests), server.keys) == (3, {f"Bearer {KEY}"})


def test_a_timeout_is_tried_again(connect):
    release = threading.Event()
    llm, _ = connect(lambda _: str(release.wait(30)), "fine", llm_timeout=1.0)
    assert llm.reply(REQUEST) == "fine"
    release.set()


def test_a_server_that_stays_down_gives_no_answer_and_then_ends_the_work(connect):
    llm, _ = connect("fine", Failure(503, "overloaded", headers=SOON))
    assert [llm.reply(REQUEST) for _ in range(3)] == ["fine", Problem.FAILED, Problem.FAILED]
    with pytest.raises(InputError, match="503: overloaded"):
        list(llm.for_each(llm.reply, [REQUEST] * 100))


@pytest.mark.parametrize(
    ("failure", "said", "requests"),
    [
        (Failure(401, f"Incorrect key: {KEY[:9]}"), "refused the key", 1),
        (Failure(404, f"no model\nfor {KEY}"), r"no model for \[key\]. Check --llm", 1),
        (Failure(400, "unknown model"), "unknown model", 2),
        (Failure(429, code="insufficient_quota", headers=SOON), "no credit", 5),
        (Failure(307, headers={"Location": "/v1/chat/completions"}), "307", 1),
    ],
)
def test_a_lasting_fault_ends_the_work_in_one_line(connect, failure, said, requests):
    llm, server = connect(failure)
    with pytest.raises(InputError, match=said) as raised:
        list(llm.for_each(llm.reply, [REQUEST] * 50))
    assert "\n" not in str(raised.value)
    assert KEY[:9] not in str(raised.value)
    assert len(server.requests) == requests


def test_a_closed_port_is_named(monkeypatch):
    monkeypatch.setattr(client, "_RETRIES", 0)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        llm = LanguageModel(LlmSettings("any", url))
        with contextlib.closing(llm), pytest.raises(InputError, match=f"Cannot ask any at {url}"):
            llm.reply(REQUEST)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (
            {"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"},
            Problem.REFUSED,
        ),
        ({"message": {"content": "a"}, "finish_reason": "content_filter"}, Problem.REFUSED),
        (Failure(400, code="context_length_exceeded"), Problem.REFUSED),
        ({"message": {"content": "a"}, "finish_reason": "length"}, Problem.CUT_OFF),
        ({"message": {"content": None}, "finish_reason": "stop"}, Problem.INVALID),
    ],
)
def test_a_refused_or_cut_answer_is_no_label(connect, answer, problem):
    assert connect(answer)[0].reply(REQUEST) is problem


@pytest.mark.parametrize("field", ["response_format", "temperature", "max_tokens"])
def test_a_field_that_the_server_lacks_is_left_out_from_then_on(connect, field):
    said = "bad request" if field == "response_format" else f"Unsupported parameter: {field}"
    llm, server = connect(lambda request: Failure(400, said) if field in request else "fine")
    assert [llm.reply(REQUEST), llm.reply(REQUEST)] == ["fine", "fine"]
    assert [field in request for request in server.requests] == [True, False, False]
    assert ("max_completion_tokens" in server.requests[-1]) == (field == "max_tokens")


def test_requests_run_at_once_after_the_first(connect):
    together = threading.Barrier(4, timeout=30)
    llm, _ = connect("first", lambda _: str(together.wait()), llm_requests=4)
    assert sorted(llm.for_each(llm.reply, [REQUEST] * 5)) == ["0", "1", "2", "3", "first"]


@pytest.mark.parametrize("url", ["", "localhost:11434", "ftp://a/v1", "http://me:secret@a/v1"])
def test_an_address_is_needed_and_holds_no_secret(url):
    with pytest.raises(InputError, match="--llm_url") as raised:
        LlmSettings("any", url)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"label": "1.10"}', ["1.10"]),
        ("1.10", ["1.10"]),
        ('```json\n{"label": "Billing"}\n```', ["billing"]),
        ("<think>refund or billing?</think>\nbilling.", ["billing"]),
        ('{"label": "Lost card"}', ["1.10"]),
        ('{"label": "None of these"}', Problem.NONE_FITS),
        ("It is billing, I think", Problem.INVALID),
        ('{"label": "refund"}', Problem.INVALID),
        ('{"labels": ["billing", "1.10"]}', Problem.INVALID),
        ('{"label": null}', Problem.INVALID),
        ("[" * 9999, Problem.INVALID),
    ],
)
def test_only_an_offered_class_is_a_label(reply, expected):
    prompts = Prompts({"1.10": "Lost card"}, {}, {}, multi_label=False)
    assert prompts.labels(reply, ["1.10", "1.1", "billing"]) == expected


def test_several_labels_may_be_none_but_not_partly_invented():
    prompts = Prompts({}, {}, {}, multi_label=True)
    replies = '{"labels": ["b", "a"]}', '{"labels": []}', '{"labels": ["a", "z"]}'
    assert [prompts.labels(r, ["a", "b"]) for r in replies] == [["a", "b"], [], Problem.INVALID]


def test_a_journal_outlasts_a_line_that_was_cut_short(tmp_path):
    Journal(path := tmp_path / "journal").add("a", ["x"])
    path.write_bytes(path.read_bytes() + b'["b", ["')
    Journal(path).add("c", "refused")
    assert Journal(path).entries == {"a": ["x"], "c": "refused"}
