"""A stand-in for a language model's server, on loopback, for the benchmark and the tests."""

import contextlib
import dataclasses
import http.server
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]


@dataclasses.dataclass
class Failure:
    """An answer with this status, in the form in which OpenAI's API reports errors."""

    status: int
    message: str = ""
    code: str | None = None
    headers: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class ChatServer:
    """`answer` takes a request's body, and gives the content, a whole choice, or a `Failure`."""

    answer: Callable[[Json], str | Json | Failure]
    url: str = ""
    requests: list[Json] = dataclasses.field(default_factory=list)
    keys: set[str] = dataclasses.field(default_factory=set)


def row_of(request: Json) -> Json:
    """Returns the row that a request is about."""
    return json.loads(request["messages"][-1]["content"])


@contextlib.contextmanager
def chat_server(answer: Callable[[Json], str | Json | Failure]) -> Iterator[ChatServer]:
    chat = ChatServer(answer)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            chat.requests.append(request)
            chat.keys.add(self.headers.get("Authorization", ""))
            is_chat = self.path == "/v1/chat/completions"
            status, headers, body = _response(chat.answer(request) if is_chat else Failure(404))
            with contextlib.suppress(ConnectionError):  # The client may have given up.
                self.send_response(status)
                for name, value in (headers | {"Content-Type": "application/json"}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        chat.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield chat
        finally:
            server.shutdown()


def _response(answer: str | Json | Failure) -> tuple[int, dict[str, str], Json]:
    if isinstance(answer, Failure):
        error = {"message": answer.message, "code": answer.code}
        return answer.status, answer.headers, {"error": error}
    if isinstance(answer, str):
        answer = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
    return 200, {}, {"object": "chat.completion", "choices": [{"index": 0} | answer]}
