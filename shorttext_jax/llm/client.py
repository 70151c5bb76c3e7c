"""Sends requests to a language model, and says what became of each."""

import contextlib
import enum
import ipaddress
import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple, TypeVar

import openai

from shorttext_jax.llm.settings import KEY_VARIABLE, LlmSettings
from shorttext_jax.util.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_RETRIES = 4  # The client waits as `Retry-After` says, or else twice as long each time.
_MOST_FAILURES = 10  # With this many in a row, the server is taken to be down.
_LONGEST_MESSAGE = 200
_ABOUT_THE_ROW = "context_length_exceeded", "content_filter", "content_policy_violation"


class Problem(enum.StrEnum):
    """Says why a request gave no label."""

    NONE_FITS = "none of these"
    INVALID = "not one of the classes"
    REFUSED = "refused"
    CUT_OFF = "cut off"
    FAILED = "no answer"  # Only this one is not paid for, and is asked again by the next run.


class Request(NamedTuple):
    messages: list[dict[str, str]]
    schema: dict[str, Any]

    @property
    def tokens(self) -> int:
        """A rough count: four bytes to a token."""
        return sum(len(message["content"].encode()) for message in self.messages) // 4


class LanguageModel:
    """Threads may share it. It learns from a server's errors which fields to leave out."""

    def __init__(self, settings: LlmSettings) -> None:
        self.settings, self._key = settings, os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        # A redirect, or a proxy for a local server, would take the texts somewhere else.
        transport = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=not _is_loopback(settings.host)
        )
        self._client = openai.OpenAI(
            api_key=self._key or "none",
            base_url=settings.base_url,
            timeout=settings.llm_timeout,
            max_retries=_RETRIES,
            http_client=transport,
        )
        self._unsupported: set[str] = set()
        self._has_answered, self._failures = False, 0

    def close(self) -> None:
        self._client.close()

    @property
    def takes_schemas(self) -> bool:
        return "response_format" not in self._unsupported

    def body(self, request: Request, without: set[str] | None = None) -> dict[str, Any]:
        """Returns what is sent for a request."""
        without = self._unsupported if without is None else without
        schema = {"name": "answer", "strict": True, "schema": request.schema}
        limit = "max_completion_tokens" if "max_tokens" in without else "max_tokens"
        fields = {
            "model": self.settings.llm,
            "messages": request.messages,
            "response_format": {"type": "json_schema", "json_schema": schema},
            "temperature": 0,
            limit: self.settings.llm_tokens,
        }
        return {name: value for name, value in fields.items() if name not in without}

    def reply(self, request: Request) -> str | Problem:
        """Returns the answer's text. It raises `InputError` if no request can succeed."""
        without = set(self._unsupported)
        while True:
            try:
                found = self._client.chat.completions.create(**self.body(request, without))
            except openai.APIStatusError as error:
                if field := _field_to_drop(error, without):
                    without.add(field)
                    continue
                return self._after_status(error)
            except openai.APITimeoutError:
                return self._failed("it did not answer within --llm_timeout", is_fatal=False)
            except (openai.APIError, json.JSONDecodeError) as error:
                return self._failed(str(error.__cause__ or error))
            if not (choices := getattr(found, "choices", None)):
                return self._failed("its reply is not a chat completion")
            self._unsupported |= without
            self._has_answered, self._failures = True, 0
            return _content(choices[0])

    def for_each(self, ask: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yields `ask` of each item, as it finishes. The first goes alone, to try the settings."""
        items, stopped = list(items), threading.Event()
        if items and not self._has_answered:
            yield ask(items.pop(0))

        def unless_stopped(item: Item) -> Any:
            try:
                return None if stopped.is_set() else ask(item)
            except InputError as error:
                stopped.set()
                return error

        # Requests that are under way have been paid for, so an error waits for their answers.
        errors = []
        with ThreadPool(self.settings.llm_requests) as pool:
            for found in pool.imap_unordered(unless_stopped, items):
                if isinstance(found, InputError):
                    errors.append(found)
                elif found is not None:
                    yield found
        if errors:
            raise errors[0]

    def _after_status(self, error: openai.APIStatusError) -> Problem:
        status, body = error.status_code, error.body
        said = (body.get("message") or body.get("detail")) if isinstance(body, dict) else body
        said = f"{status}: {said or error.response.reason_phrase}"
        if error.code in _ABOUT_THE_ROW or (status in (400, 413, 422) and self._has_answered):
            return Problem.REFUSED
        if status in (401, 403):  # The server's message may quote a part of the key.
            advice = "Check" if self._key else "Put one in"
            raise self._error(f"it refused the key ({status}). {advice} {KEY_VARIABLE}")
        if error.code == "insufficient_quota" or status == 402:
            raise self._error("the account has no credit left")
        if status in (408, 409, 429) or status >= 500:
            return self._failed(said, is_fatal=False)
        raise self._error(f"{said[:_LONGEST_MESSAGE].rstrip('.')}. Check --llm and --llm_url")

    def _failed(self, reason: str, *, is_fatal: bool = True) -> Problem:
        """A fault that `is_fatal` ends the work at once, unless the server has answered before."""
        self._failures += 1
        if (is_fatal and not self._has_answered) or self._failures >= _MOST_FAILURES:
            raise self._error(reason[:_LONGEST_MESSAGE].rstrip("."))
        return Problem.FAILED

    def _error(self, reason: str) -> InputError:
        reason = "".join(filter(str.isprintable, " ".join(reason.split())))
        reason = reason.replace(self._key, "[key]") if self._key else reason
        return InputError(f"Cannot ask {self.settings.llm} at {self.settings.base_url}: {reason}.")


def _field_to_drop(error: openai.APIStatusError, without: set[str]) -> str | None:
    """Returns an optional field of the request that this error may be about."""
    said = str(error.body).lower()
    if error.status_code not in (400, 422, 500, 501) or error.code in _ABOUT_THE_ROW:
        return None
    fields = "temperature", "max_tokens", "response_format"
    named = [field for field in fields if field in said and field not in without]
    # Servers word a missing schema in many ways, so any bad request is tried once without it.
    may_be_schema = error.status_code < 500 or "schema" in said
    return next(iter(named), "response_format" * (may_be_schema and fields[2] not in without))


def _content(choice: Any) -> str | Problem:
    message, ending = getattr(choice, "message", None), getattr(choice, "finish_reason", None)
    if getattr(message, "refusal", None) or ending == "content_filter":
        return Problem.REFUSED
    if ending == "length":
        return Problem.CUT_OFF
    content = getattr(message, "content", None)
    return content if isinstance(content, str) else Problem.INVALID


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
